/** Reads what the config's drain rules, and a pod's own labels and annotations, ask of a drain. */
import type { RolloutSettings } from "../../../config/schema/base-pool.ts";
import { DRAIN_ANNOTATIONS, type Pod } from "../../model/cluster.ts";
import { isNodeAgent, runsOnce } from "../../model/pod-kinds.ts";
import { isMatchedBy } from "../../model/pods.ts";

export const CAPI_DRAIN_LABEL = "cluster.x-k8s.io/drain";

type DrainRule = RolloutSettings["drainRules"][number];

export const drainRuleFor = ({ drainRules }: RolloutSettings, pod: Pod): DrainRule | undefined =>
  drainRules.find((rule) => isMatchedBy(rule, pod));

/** A skipped pod is never evicted, and stays on its node until the server goes. */
export function isSkipped(settings: RolloutSettings, pod: Pod): boolean {
  const action = drainRuleFor(settings, pod)?.action;
  return action ? action === "skip" : pod.labels[CAPI_DRAIN_LABEL] === "skip";
}

export const drainOrderOf = (settings: RolloutSettings, pod: Pod): number => drainRuleFor(settings, pod)?.order ?? 0;

/** A pod that runs once comes up for eviction only when it is no longer left to finish. */
export const mayEvictOwnerless = (settings: RolloutSettings, pod: Pod): boolean =>
  settings.evictOwnerless ||
  pod.annotations[DRAIN_ANNOTATIONS.safeToEvict] === "true" ||
  runsOnce(pod) ||
  isNodeAgent(pod);
