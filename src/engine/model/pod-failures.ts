/** Judges whether a pod's failures are serious enough to count. */
import type { Pod } from "./cluster.ts";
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

/** These container reasons mean an error, unlike ContainerCreating. */
const ERROR_REASON = /Err|BackOff|OOMKilled|CannotRun/;

export const hasContainerError = ({ notRunningReason = "" }: Pod): boolean => ERROR_REASON.test(notRunningReason);

/** A failure is serious if it is more than a probe that failed for a moment. */
export const isSerious = ({ restarts, downMs }: PodFailure): boolean => restarts > 0 || downMs >= FAILURE_GRACE_MS;

/** A failure recurs if the pod keeps getting Ready and failing again. A single failure may be an accident. */
export const isRecurring = ({ readinessLosses, restarts, downMs }: PodFailure): boolean =>
  readinessLosses >= 2 && (restarts >= 2 || downMs >= FAILURE_GRACE_MS);

/** The Jobs of one CronJob differ only in the number at the end of their names. */
export const workloadFamilyOf = (pod: Pod): string => workloadIdOf(pod).replace(/-\d+$/, "");
