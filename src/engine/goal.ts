import type { FieldError, Problem } from "../lib/errors.ts";
import type { Reason } from "../lib/reasons.ts";
import type { Journal, PoolOwner, Template } from "./journal.ts";
import type { BasePoolSpec } from "../config/schema/base-pool.ts";
import type { DriverRules } from "./model/driver-rules.ts";

/** A goal is what the engine is asked to reach for one pool. */
export interface Goal {
  readonly spec: BasePoolSpec;
  readonly owner: PoolOwner;
  /** Without a template, the pool is deleted in the way that `spec.onDelete` says. */
  readonly template: Template | undefined;
  /** What decisions may ask about the pool's driver. Without them, the default rules apply. */
  readonly driverRules?: DriverRules | undefined;
  /** The Kubernetes version that the image declares, if it does. */
  readonly imageKubernetesVersion?: string | undefined;
  /** Says why no server can boot from the last applied template, for example because its image was deleted. */
  readonly rollbackBlockedReason?: string | undefined;
  /** The owner has applied this pool before, so if it has no journal, that was lost. */
  readonly existed?: boolean | undefined;
  /** Pools that will be replaced after this one, so that pods should not move onto them. */
  readonly avoid?: readonly string[];
  /** With no template, this drains the servers and leaves them cordoned for somebody else to delete. */
  readonly drainOnly?: boolean;
  /** These servers are replaced. `mayStop` is the consent to power off one whose node is unreachable. */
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
  /** Describes the first few things that the rollout waits for, starting with those that need attention. */
  readonly waitingFor: readonly string[];
  /** The code of each entry of `waitingFor`, in the same order. A record from an earlier release has none. */
  readonly waitReasons?: readonly Reason[] | undefined;
}

export interface ProgressObserver {
  /** The engine calls this only when the progress has changed. */
  progress(progress: Progress): void;
  /** Each distinct text comes once. A warning has a reason code. */
  notice(level: "info" | "warning", text: string, reason?: Reason): void;
}

export type Outcome =
  /** The pool is as the goal asks. The journal is absent once the pool is deleted. */
  | {
      readonly kind: "done";
      readonly journal: Journal | undefined;
      readonly nodes: readonly string[];
      /** The agent has accepted the goal and is still working on it, and the caller does not wait for the end. */
      readonly underWay?: true;
    }
  /** Nothing was changed. A field error's path is the config key that would lift the refusal, or is empty. */
  | { readonly kind: "refused"; readonly faults: readonly FieldError[] }
  /** A stopped rollout keeps its progress for the next run. */
  | (Problem & {
      readonly kind: "rolledBack" | "stopped";
      readonly journal: Journal | undefined;
      readonly nodes: readonly string[];
    });

/** A problem that people who are not watching the run should hear of. */
export interface RolloutProblem extends Problem {
  readonly kind: "blocked" | "refused" | "rollback" | "failed";
}
