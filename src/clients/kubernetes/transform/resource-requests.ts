import type { Resources } from "../../../engine/model/cluster.ts";
import type { RawContainer, RawPodSpec, RawPodStatus } from "../api-types.ts";
import { type Quantities, parseQuantities, maxQuantities, resourcesOf, sumQuantities } from "./quantity.ts";

export const isSidecar = (container: RawContainer): boolean => container.restartPolicy === "Always";

/**
 * Returns what the scheduler reserves for a pod: the larger of its peak during initialization and its running total,
 * plus overhead. For example, a sidecar of 100m, then an init container of 500m, then a container of 200m need max(100
 * + 500, 100 + 200) = 600m.
 */
export function requestsOf(spec: Partial<RawPodSpec>, status: RawPodStatus = {}): Resources {
  const statuses = [...(status.containerStatuses ?? []), ...(status.initContainerStatuses ?? [])];
  const amountsFor = ({ name, resources }: RawContainer): Quantities =>
    maxQuantities(
      // A limit stands in for a missing request. The API server fills that in for a pod, but not for a template.
      parseQuantities({ ...resources?.limits, ...resources?.requests }),
      // A container that is being shrunk in place holds its old share until the kubelet is done.
      parseQuantities(statuses.find((each) => each.name === name)?.resources?.requests),
    );

  let sidecars = sumQuantities();
  let initPeak = sumQuantities();
  for (const container of spec.initContainers ?? []) {
    const together = sumQuantities(sidecars, amountsFor(container));
    if (isSidecar(container)) sidecars = together;
    initPeak = maxQuantities(initPeak, together);
  }
  const containers = maxQuantities(initPeak, sumQuantities(sidecars, ...(spec.containers ?? []).map(amountsFor)));
  const pod = new Map([
    ...parseQuantities(spec.resources?.limits),
    ...containers,
    ...parseQuantities(spec.resources?.requests),
  ]);
  const total = [...sumQuantities(pod, parseQuantities(spec.overhead))].filter(([, amount]) => amount > 0n);
  return { ...resourcesOf(new Map(total)), pods: 1 };
}
