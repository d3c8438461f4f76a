/** Decides which pods are left to finish by themselves, and for how long. */
import type { RolloutSettings } from "../../../config/schema/base-pool.ts";
import { parseDuration } from "../../../lib/parse-duration.ts";
import { DRAIN_ANNOTATIONS, type Pod } from "../../model/cluster.ts";
import { hasContainerError } from "../../model/pod-failures.ts";
import { runsOnce } from "../../model/pod-kinds.ts";
import { isRecreated } from "../../model/pods.ts";
import { CAPI_DRAIN_LABEL, drainRuleFor } from "./pod-settings.ts";

/** This is long enough for the kubelet to try a pull or a start again twice, and for a sidecar to stop by itself. */
const STALL_GRACE_MS = 60_000;

export interface CompletionWait {
  /** Completes "it is left to finish, as…". */
  readonly reason: string;
  readonly until?: number;
  /** Only its restart policy says that the pod will end. */
  readonly isInferred?: boolean;
  /** Says why the pod does no work, if it does none. */
  readonly stall?: string;
}

const waitForOneRun = ({ owner, restartPolicy }: Pod): CompletionWait =>
  owner?.kind === "Job"
    ? { reason: `it belongs to ${owner.id}` }
    : { reason: `its restartPolicy is ${restartPolicy}`, isInferred: true };

function requestedWaitOf(settings: RolloutSettings, pod: Pod): CompletionWait | undefined {
  const action = drainRuleFor(settings, pod)?.action;
  if (action) return action === "wait" ? { reason: "a drain rule says to wait" } : undefined;
  const { safeToEvict, doNotDisrupt } = DRAIN_ANNOTATIONS;
  const safe = pod.annotations[safeToEvict];
  const protection = pod.annotations[doNotDisrupt];
  if (safe === "false") return { reason: `it has ${safeToEvict}: false` };
  if (protection === "true") return { reason: `it has ${doNotDisrupt}: true` };
  const span = protection === undefined ? undefined : parseDuration(protection);
  if (span) return { reason: `it has ${doNotDisrupt}: ${protection ?? ""}`, until: pod.createdAt + span };
  if (pod.labels[CAPI_DRAIN_LABEL] === "wait-completed")
    return { reason: `it has ${CAPI_DRAIN_LABEL}: wait-completed` };
  if (!runsOnce(pod) || safe === "true" || (!pod.owner && settings.evictOwnerless)) return undefined;
  return waitForOneRun(pod);
}

/** A pod that is only slow to start gets longer if nothing would make it again, since its eviction fails a build. */
function stallOf({ readyTimeout }: RolloutSettings, pod: Pod): { stall: string; until: number } | undefined {
  if (pod.ready || pod.isWorking) return undefined;
  const until = pod.readyChangedAt + STALL_GRACE_MS;
  if (pod.hasOnlySidecarsLeft) return { stall: "only a sidecar still runs", until };
  if (hasContainerError(pod)) return { stall: pod.notRunningReason ?? "", until };
  if (pod.phase !== "Pending" || pod.hasStarted) return undefined;
  const isMadeAgain = pod.owner?.kind === "Job" || isRecreated(pod);
  return { stall: "not started", until: pod.createdAt + (isMadeAgain ? STALL_GRACE_MS : readyTimeout) };
}

/** Returns why this pod is left to finish by itself, if it is. A pod that does no work is not left for long. */
export function completionWaitOf(settings: RolloutSettings, pod: Pod): CompletionWait | undefined {
  const wait = requestedWaitOf(settings, pod);
  const stall = wait && stallOf(settings, pod);
  return stall ? { ...wait, ...stall, until: Math.min(stall.until, wait.until ?? Infinity) } : wait;
}
