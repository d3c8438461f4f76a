import type { FieldError, Problem } from "../lib/errors.ts";
import type { Reason } from "../lib/reasons.ts";
import type { Journal, PoolOwner, Template } from "./journal.ts";
import type { BasePoolSpec } from "../config/schema/base-pool.ts";
import type { DriverRules } from "./model/driver-rules.ts";
import type { Promotion } from "./model/promotion.ts";
import type { GoalSpec, PoolOnlyKey } from "./model/goal-spec.ts";

interface GoalBase {
  readonly owner: PoolOwner;
  /**
   * What decisions may ask about the servers' driver. Without them, the default rules apply. A drain needs them too,
   * because they supply fields that the released versions require in its journal.
   */
  readonly driverRules?: DriverRules | undefined;
}

/** Brings a pool to a template, which may create, resize, roll or repair it. */
export interface ApplyGoal extends GoalBase {
  readonly kind: "apply";
  readonly spec: BasePoolSpec;
  readonly template: Template;
  /** The Kubernetes version that the image declares, if it does. */
  readonly imageKubernetesVersion?: string | undefined;
  /** Says why no server can boot from the last applied template, for example because its image was deleted. */
  readonly rollbackBlockedReason?: string | undefined;
  /** Why no server can boot from `template`. They refuse only an operation that needs one. */
  readonly bootErrors?: readonly FieldError[] | undefined;
  /** The hash of the last applied template, if `template` differs from it only in settings that the cloud ignores. */
  readonly equivalentHash?: string | undefined;
  /** The owner has applied this pool before, so if it has no journal, that was lost. */
  readonly existed?: boolean | undefined;
  /** Pools that will be replaced after this one, so that pods should not move onto them. */
  readonly avoid?: readonly string[];
  /** The names of all the pools that wait for this one. */
  readonly dependents?: readonly string[] | undefined;
  /** What the pools of `promoteFrom` say to the template's image, if the service had reason to ask. */
  readonly promotion?: Promotion | undefined;
  /** These servers are replaced. `mayStop` is the consent to power off one whose node is unreachable. */
  readonly replace?: { readonly serverIds: readonly string[]; readonly mayStop: boolean } | undefined;
}

/** Removes what is stored under a name, and treats the servers in the way that `spec.onDelete` says. */
export interface DeleteGoal extends GoalBase {
  readonly kind: "delete";
  readonly spec: GoalSpec & Pick<BasePoolSpec, "onDelete">;
}

/** Drains servers that belong to no pool, and leaves them cordoned for somebody else to delete. */
export interface DrainGoal extends GoalBase {
  readonly kind: "drain";
  readonly spec: GoalSpec & Partial<Record<PoolOnlyKey, never>>;
  /** Whoever asks for the drain has no `onDelete`, so no message may advise it. */
  readonly cannotBeForced?: true | undefined;
}

/**
 * A goal is what the engine is asked to reach under one name. A new kind of goal is one more member of this union and
 * one more row of `GOAL_TRAITS`.
 */
export type Goal = ApplyGoal | DeleteGoal | DrainGoal;

interface GoalTraits {
  /** The engine itself adds and removes the servers, and so has to keep autoscalers and healers out of the way. */
  readonly managesServers: boolean;
  /** A plan can show this kind of goal, so the run gives the same warnings as that plan. */
  readonly isPlanned: boolean;
}

const GOAL_TRAITS: Readonly<Record<Goal["kind"], GoalTraits>> = {
  apply: { managesServers: true, isPlanned: true },
  delete: { managesServers: true, isPlanned: true },
  drain: { managesServers: false, isPlanned: false },
};

export const traitsOf = ({ kind }: Goal): GoalTraits => GOAL_TRAITS[kind];

export const asApplyGoal = (goal: Goal): ApplyGoal | undefined => (goal.kind === "apply" ? goal : undefined);

/** Returns undefined for a goal that leaves no server in service. */
export const templateOf = (goal: Goal): Template | undefined => asApplyGoal(goal)?.template;

/** A delete or a replacement has no later run that would go on with it, so it always waits. */
export const mayReturnHeld = (goal: Goal): boolean => goal.kind === "apply" && !goal.replace;

export const isForcedDelete = (goal: Goal): boolean => goal.kind === "delete" && goal.spec.onDelete === "force";

export const isRetainingDelete = (goal: Goal): boolean => goal.kind === "delete" && goal.spec.onDelete === "retain";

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

export const NOOP_OBSERVER: ProgressObserver = { progress: () => undefined, notice: () => undefined };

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
  | { readonly kind: "refused"; readonly fieldErrors: readonly FieldError[] }
  /** The rollout has to wait, and the run has left it to a later one. That is no failure. */
  | (Problem & {
      readonly kind: "held";
      readonly until?: string | undefined;
      readonly journal: Journal | undefined;
      readonly nodes: readonly string[];
    })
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
