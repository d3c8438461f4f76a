/** What a pod's setbacks amount to. */
import type { Pod } from "./cluster.ts";
import { workloadIdOf } from "./pods.ts";

/** A spell in which a pod has crashed, failed to start, or stopped being Ready. */
export interface PodFailure {
  readonly firstAt: number;
  /** When it last got worse. */
  readonly lastAt: number;
  /** How often it was Ready, and then not. */
  readonly readinessLosses: number;
  readonly restarts: number;
  /** For how long it was not Ready, over the relapses that have ended. */
  readonly downMs: number;
}

/**
 * How long trouble must last before it counts. The kubelet starts a container again after 10 and 30 seconds, so a
 * program that only has to wait for a sidecar is up by then, and a rollback still begins within a minute.
 */
export const FAILURE_GRACE_MS = 45_000;

/** Reasons that mean a fault, unlike ContainerCreating. */
const ERROR_REASON = /Err|BackOff|OOMKilled|CannotRun/;

export const hasContainerError = ({ notRunningReason = "" }: Pod): boolean => ERROR_REASON.test(notRunningReason);

/** More than a probe that was missed for a moment. */
export const isSerious = ({ restarts, downMs }: PodFailure): boolean => restarts > 0 || downMs >= FAILURE_GRACE_MS;

/** It gets Ready and fails, over and over. Once is an accident. */
export const isRecurring = ({ readinessLosses, restarts, downMs }: PodFailure): boolean =>
  readinessLosses >= 2 && (restarts >= 2 || downMs >= FAILURE_GRACE_MS);

/** The Jobs of one CronJob differ only in the number at the end of their names. */
export const workloadFamilyOf = (pod: Pod): string => workloadIdOf(pod).replace(/-\d+$/, "");
