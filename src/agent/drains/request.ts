/** What the agent gives a watcher that drains the servers which others remove. */
import type { DrainSettings } from "../../config/schema/drain-settings.ts";
import type { ProgressObserver } from "../../engine/goal.ts";
import type { ClusterAccess, ProcessEnvironment } from "../../service/index.ts";

export interface WatchRequest extends ProcessEnvironment {
  readonly access: ClusterAccess;
  readonly settings: { readonly drain: DrainSettings; readonly pollInterval: number };
  readonly signal: AbortSignal;
  readonly observer: ProgressObserver;
}
