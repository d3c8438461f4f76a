/** Reads how a pod's containers run, which tells work that will end from a server, and from work that is stuck. */
import type { Pod } from "../../../engine/model/cluster.ts";
import type { RawPodSpec, RawPodStatus } from "../api-types.ts";
import { isSidecar } from "./resource-requests.ts";

/**
 * A sidecar that is declared as a regular container can be told only by its name, such as istio-proxy, linkerd-proxy,
 * cloud-sql-proxy or vault-agent. Any other container may be doing the pod's work. That includes each of Tekton's steps,
 * which end one by one: https://github.com/tektoncd/pipeline/blob/main/pkg/pod/entrypoint.go
 */
const SIDECAR_NAME = /^(?!step-)(.+-)?(proxy|sidecar|envoy|daprd|vault-agent|fluentd|fluent-?bit)$|^sidecar-/;

type Lifecycle = Pick<Pod, "restartPolicy" | "hasStarted" | "isWorking" | "hasOnlySidecarsLeft" | "hasReadinessProbe">;

export function lifecycleOf(spec: Partial<RawPodSpec>, status: RawPodStatus): Lifecycle {
  const { restartPolicy = "Always", containers = [], initContainers = [] } = spec;
  const { initContainerStatuses = [], containerStatuses = [] } = status;
  const statuses = [...initContainerStatuses, ...containerStatuses];
  const isSidecarNamed = (name: string): boolean =>
    initContainers.some((container) => container.name === name && isSidecar(container)) ||
    (containers.length > 1 && SIDECAR_NAME.test(name));
  const hasEnded = ({ name, state }: (typeof statuses)[number]): boolean => {
    if (!state?.terminated) return false;
    // From Kubernetes 1.34, a container can have a restart policy of its own.
    const policy = containers.find((container) => container.name === name)?.restartPolicy ?? restartPolicy;
    return policy === "Never" || (policy === "OnFailure" && state.terminated.exitCode === 0);
  };
  const workers = containerStatuses.filter(({ name }) => !isSidecarNamed(name));
  return {
    restartPolicy: restartPolicy as Pod["restartPolicy"],
    hasStarted:
      status.phase === "Running" ||
      statuses.some(
        ({ state, lastState }) => (state?.running ?? state?.terminated ?? lastState?.terminated) !== undefined,
      ),
    isWorking: statuses.some(({ name, state }) => state?.running !== undefined && !isSidecarNamed(name)),
    hasOnlySidecarsLeft: workers.length > 0 && workers.every(hasEnded) && !containerStatuses.every(hasEnded),
    hasReadinessProbe:
      containers.some(({ name }) => !isSidecarNamed(name)) &&
      containers.every(({ name, readinessProbe }) => readinessProbe !== undefined || isSidecarNamed(name)),
  };
}
