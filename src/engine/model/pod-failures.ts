/** Judges whether a pod's failures are serious enough to count. */
import type { Node, Pod } from "./cluster.ts";
import { workloadIdOf } from "./pods.ts";

/** A period in which a pod has crashed, failed to start, or stopped being Ready. */
export interface PodFailure {
  readonly firstAt: number;
  /** When the pod last restarted or otherwise got worse. */
  readonly lastAt: number;
  /** How many times the pod went from Ready to not Ready. */
  readonly readinessLosses: number;
  readonly restarts: number;
  /** The total time for which the pod was not Ready, not counting an outage that is still going on. */
  readonly downMs: number;
}

/**
 * A failure counts once it has lasted this long. The kubelet restarts a container after 10 and 30 seconds, so a program
 * that only has to wait for a sidecar is up by then, and a rollback still begins within a minute.
 */
export const FAILURE_GRACE_MS = 45_000;

/** The kubelet first reports a pod as not Ready within this time of its creation, unless it has waited for a node. */
const FIRST_REPORT_MS = 2000;
/** A kubelet that is back has probed its pods again within this time. */
const REPROBE_MS = 120_000;
/** The API stores the times of conditions in whole seconds. */
const CONDITION_TIME_STEP_MS = 1000;

/** These container reasons mean an error, unlike ContainerCreating. */
const ERROR_REASON = /Err|BackOff|OOMKilled|CannotRun/;

export const hasContainerError = ({ notRunningReason = "" }: Pod): boolean => ERROR_REASON.test(notRunningReason);

export const hasLostReadiness = ({ phase, ready, readyChangedAt, createdAt }: Pod): boolean =>
  phase === "Running" && !ready && readyChangedAt > createdAt + FIRST_REPORT_MS;

/** The node controller marks a node's pods as unready with it, and they stay so until its kubelet has probed them. */
export function isDownWithItsNode(pod: Pod, node: Node | undefined, now: number): boolean {
  if (node?.readyChangedAt === undefined || !hasLostReadiness(pod) || hasContainerError(pod)) return false;
  if (!node.ready) return pod.readyChangedAt >= node.readyChangedAt - CONDITION_TIME_STEP_MS;
  return pod.readyChangedAt < node.readyChangedAt && now - node.readyChangedAt < REPROBE_MS;
}

/** A failure is serious if it is more than a probe that failed for a moment. */
export const isSerious = ({ restarts, downMs }: PodFailure): boolean => restarts > 0 || downMs >= FAILURE_GRACE_MS;

/** A failure recurs if the pod keeps getting Ready and failing again. A single failure may be an accident. */
export const isRecurring = ({ readinessLosses, restarts, downMs }: PodFailure): boolean =>
  readinessLosses >= 2 && (restarts >= 2 || downMs >= FAILURE_GRACE_MS);

/** The Jobs of one CronJob differ only in the number at the end of their names. */
export const workloadFamilyOf = (pod: Pod): string => workloadIdOf(pod).replace(/-\d+$/, "");
