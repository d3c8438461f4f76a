import type { Labels, Pod } from "./cluster.ts";
import { isNodeAgent, runsOnce } from "./pod-kinds.ts";

export const podId = (pod: Pod): string => `${pod.namespace}/${pod.name}`;

export const isFinished = (pod: Pod): boolean => pod.phase === "Succeeded" || pod.phase === "Failed";

export const isTerminating = (pod: Pod): boolean => pod.deletionDeadline !== undefined;

export const isLive = (pod: Pod): boolean => !isFinished(pod) && !isTerminating(pod);

export const isHealthy = (pod: Pod): boolean => pod.ready && isLive(pod);

/** A mirror or DaemonSet pod belongs to its node, so a drain leaves it alone. */
export const isNodeBound = (pod: Pod): boolean => pod.mirror || pod.owner?.kind === "DaemonSet";

/** A pod with no owner is a workload of its own. */
export const workloadIdOf = (pod: Pod): string => pod.owner?.id ?? `Pod ${podId(pod)}`;

export function isMatchedBy(match: { namespace?: string | undefined; labels: Labels }, pod: Pod): boolean {
  if (match.namespace !== undefined && match.namespace !== pod.namespace) return false;
  return Object.entries(match.labels).every(([key, value]) => pod.labels[key] === value);
}

/** Tells whether the pod's owner will replace it with another pod that is meant to become Ready. */
export const isRecreated = (pod: Pod): boolean =>
  pod.owner !== undefined && !isNodeBound(pod) && !runsOnce(pod) && !isNodeAgent(pod);
