/** What a pod's setbacks amount to. */
import type { Pod } from "./cluster.ts";
import { workloadIdOf } from "./pods.ts";

/** A spell in which a pod has crashed, failed to start, or stopped being Ready. */
export interface Setback {
  readonly firstAt: number;
  /** When it last got worse. */
  readonly lastAt: number;
  /** How often it was Ready, and then not. */
  readonly relapses: number;
  readonly restarts: number;
  /** For how long it was not Ready, over the relapses that have ended. */
  readonly downMs: number;
}

/**
 * How long trouble must last before it counts. The kubelet starts a container again after 10 and 30 seconds, so a
 * program that only has to wait for a sidecar is up by then, and a rollback still begins within a minute.
 */
export const PATIENCE_MS = 45_000;

/** Reasons that mean a fault, unlike ContainerCreating. */
const FAULT = /Err|BackOff|OOMKilled|CannotRun/;

export const hasFault = ({ trouble = "" }: Pod): boolean => FAULT.test(trouble);

/** More than a probe that was missed for a moment. */
export const isSerious = ({ restarts, downMs }: Setback): boolean => restarts > 0 || downMs >= PATIENCE_MS;

/** It gets Ready and fails, over and over. Once is an accident. */
export const isRecurring = ({ relapses, restarts, downMs }: Setback): boolean =>
  relapses >= 2 && (restarts >= 2 || downMs >= PATIENCE_MS);

/** The Jobs of one CronJob differ only in the number at the end of their names. */
export const familyOf = (pod: Pod): string => workloadIdOf(pod).replace(/-\d+$/, "");
