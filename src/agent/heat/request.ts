/** What the agent asks of the Heat watcher, and gets back. */
import type { ProgressObserver } from "../../engine/goal.ts";
import type { HeatSettings } from "../../config/schema/heat.ts";
import type { ClusterAccess, GuardApi, ProcessEnvironment } from "../../service/index.ts";
import type { Reason } from "../../lib/reasons.ts";

export interface HeatState {
  /** The top-level stacks that are watched. */
  readonly stacks: number;
  /** Resources on which Heat waits for a hook to be cleared. */
  readonly paused: number;
  readonly draining: number;
  /** Nodes that were left to Heat and are not yet back. */
  readonly away: number;
  /** This counts from the start of the watcher. */
  readonly hooksCleared: number;
  /** This is the time until the first stack with a paused resource times out. */
  readonly secondsToTimeout: number | undefined;
  /** Why the last poll of the cloud or the cluster failed. */
  readonly error: string | undefined;
  readonly errorReason?: Reason;
}

export interface HeatRequest extends ProcessEnvironment {
  /** `cluster` may be empty if `settings` names stacks. */
  readonly access: ClusterAccess;
  readonly settings: HeatSettings;
  readonly signal: AbortSignal;
  readonly observer: ProgressObserver;
  /** Called after each poll. */
  readonly onState?: ((state: HeatState) => void) | undefined;
  /** A process that also runs pools passes its own guards, so that both share one loop and its lock. */
  readonly guards?: GuardApi | undefined;
}
