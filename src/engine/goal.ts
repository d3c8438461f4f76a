import type { FieldError, Problem } from "../lib/errors.ts";
import type { Reason } from "../lib/reasons.ts";
import type { Journal, PoolOwner, Template } from "./journal.ts";
import type { PoolSpec } from "../config/schema/pool.ts";

/** What one pool's owner wants of the loop. */
export interface Goal {
  readonly spec: PoolSpec;
  readonly owner: PoolOwner;
  /** Absent to delete the pool, in the way that `spec.onDelete` says. */
  readonly template: Template | undefined;
  /** The Kubernetes version that the image declares, if it does. */
  readonly imageKubernetesVersion?: string | undefined;
  /** Why no server can boot as those of the generation on which the pool last settled, such as a deleted image. */
  readonly rollbackBlockedReason?: string | undefined;
  /** The owner has applied this pool before, so if it has no journal, that was lost. */
  readonly existed?: boolean | undefined;
  /** Pools that will be replaced after this one, so that pods should not move onto them. */
  readonly avoid?: readonly string[];
  /** With no shape: drain the servers and leave them cordoned, for somebody else to delete. */
  readonly drainOnly?: boolean;
  /** Servers to swap for new ones. `mayStop` is the consent to power off one that is cut off from the cluster. */
  readonly replace?: { readonly serverIds: readonly string[]; readonly mayStop: boolean } | undefined;
}

export type Phase =
  | "waiting"
  | "starting"
  | "booting"
  | "canary"
  | "draining"
  | "soaking"
  | "removing"
  | "paused"
  | "finishing"
  | "stopping";

export interface Progress {
  readonly phase: Phase;
  readonly rollingBack: boolean;
  readonly newNodes: { readonly proven: number; readonly total: number };
  readonly oldNodes: { readonly drained: number; readonly removed: number; readonly total: number };
  readonly podsLeft: number;
  /** What it waits for, the most pressing first, at most a few. */
  readonly waitingFor: readonly string[];
  /** The code of each entry of `waitingFor`, in the same order. A record from an earlier release has none. */
  readonly waitReasons?: readonly Reason[] | undefined;
}

export interface ProgressObserver {
  /** Called only when something in it has changed. */
  progress(progress: Progress): void;
  /** Each distinct text comes once. */
  notice(level: "info" | "warning", text: string, reason?: Reason): void;
}

export type Outcome =
  /** The pool is as the goal asks. The journal is absent once the pool is deleted. */
  | {
      readonly kind: "done";
      readonly journal: Journal | undefined;
      readonly nodes: readonly string[];
      /** Not yet: the agent has taken the goal on, and nobody waits for its end. */
      readonly underWay?: true;
    }
  /** Nothing was changed. A fault's path is the key that would lift it, or is empty. */
  | { readonly kind: "refused"; readonly faults: readonly FieldError[] }
  /** "stopped" keeps its progress for the next run. */
  | (Problem & {
      readonly kind: "rolledBack" | "stopped";
      readonly journal: Journal | undefined;
      readonly nodes: readonly string[];
    });

/** A problem that people who are not watching the run should hear of. */
export interface RolloutProblem extends Problem {
  readonly kind: "blocked" | "refused" | "rollback" | "failed";
}
