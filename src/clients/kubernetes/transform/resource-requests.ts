import type { Resources } from "../../../engine/model/cluster.ts";
import type { RawContainer, RawPodSpec, RawPodStatus } from "../api-types.ts";
import { type Amounts, amountsOf, maxOf, resourcesOf, sumOf } from "./quantity.ts";

export const isSidecar = (container: RawContainer): boolean => container.restartPolicy === "Always";

/** What the scheduler sets aside for a pod. */
export function requestsOf(spec: Partial<RawPodSpec>, status: RawPodStatus = {}): Resources {
  const statuses = [...(status.containerStatuses ?? []), ...(status.initContainerStatuses ?? [])];
  const amountsFor = ({ name, resources }: RawContainer): Amounts =>
    maxOf(
      // A limit stands in for a missing request. The API server fills that in for a pod, but not for a template.
      amountsOf({ ...resources?.limits, ...resources?.requests }),
      // A container that is being shrunk in place holds its old share until the kubelet is done.
      amountsOf(statuses.find((each) => each.name === name)?.resources?.requests),
    );

  let sidecars = sumOf();
  let whileStarting = sumOf();
  for (const container of spec.initContainers ?? []) {
    const together = sumOf(sidecars, amountsFor(container));
    if (isSidecar(container)) sidecars = together;
    whileStarting = maxOf(whileStarting, together);
  }
  const containers = maxOf(whileStarting, sumOf(sidecars, ...(spec.containers ?? []).map(amountsFor)));
  const pod = new Map([...amountsOf(spec.resources?.limits), ...containers, ...amountsOf(spec.resources?.requests)]);
  const total = [...sumOf(pod, amountsOf(spec.overhead))].filter(([, amount]) => amount > 0n);
  return { ...resourcesOf(new Map(total)), pods: 1 };
}
