// This repeats the journal's summary type. Importing that would make a user's program compile the declarations of zod
// and the engine.

/** How the last finished rollout went. */
export interface RolloutSummary {
  outcome: "completed" | "rolledBack";
  /** In ISO 8601. */
  startedAt: string;
  seconds: number;
  fromGeneration?: string | undefined;
  toGeneration?: string | undefined;
  nodesAdded: number;
  nodesRemoved: number;
  /** By all of its runs. */
  podsMoved: number;
  /** How many runs it took. Release 0.1.0 did not count them. */
  runs?: number | undefined;
  /** Why it was rolled back. */
  cause?: string | undefined;
}

/** What a pool's rollout was waiting for when its last update returned. */
export interface HeldSummary {
  /** The reason code, such as `AwaitingApproval` or `OutsideMaintenanceWindow`. */
  reason: string;
  message: string;
  /** When the wait ends by itself, in ISO 8601. */
  until?: string | undefined;
}
