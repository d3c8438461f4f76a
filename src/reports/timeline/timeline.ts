/** A timeline records what one run did to one pool. Every `at` is in milliseconds since `startedAt`. */
import type { Outcome, Phase } from "../../engine/goal.ts";

/** A phase lasts until the next change in the list. */
export interface PhaseChange {
  readonly at: number;
  readonly phase: Phase;
  readonly rollingBack: boolean;
}

export const NODE_STATES = [
  "booting",
  "proving",
  "serving",
  "fenced",
  "draining",
  "drained",
  "removing",
  "down",
  "gone",
] as const;

export type TimelineNodeState = (typeof NODE_STATES)[number];

export interface NodeLane {
  readonly name: string;
  readonly group: string;
  readonly imageId?: string | undefined;
  /** The rollout booted this server. */
  readonly isNew: boolean;
  readonly states: readonly { readonly at: number; readonly state: TimelineNodeState }[];
  /** The times at which the node's pods began to terminate. Only a limited number are kept. */
  readonly podMoveTimes: readonly number[];
  readonly podsMoved: number;
}

export interface ReadinessSample {
  readonly at: number;
  readonly ready: number;
  readonly wanted: number;
}

export interface WorkloadAvailability {
  /** "Deployment shop/web". */
  readonly id: string;
  /** How many pods the workload's budget requires, if the budget covers no other workload. */
  readonly required?: number | undefined;
  readonly samples: readonly ReadinessSample[];
}

export interface WaitTotal {
  readonly reason: string;
  readonly ms: number;
}

export interface Totals {
  readonly added: number;
  readonly removed: number;
  readonly podsMoved: number;
  readonly workloads: number;
  readonly wentDown: number;
}

export interface Timeline {
  /** The id of the rollout in the pool's history. It is absent if the pool is to have no servers, and so no history. */
  readonly rolloutId?: string | undefined;
  readonly cluster: string;
  readonly pool: string;
  /** Epoch milliseconds. */
  readonly startedAt: number;
  readonly durationMs: number;
  readonly outcome: Exclude<Outcome["kind"], "refused">;
  /** Why the run failed. */
  readonly message?: string | undefined;
  /** An earlier run began the rollout. */
  readonly resumed: boolean;
  /** By image id, the image's name, or else what the config called it. */
  readonly imageNames: ReadonlyMap<string, string>;
  readonly stages: readonly PhaseChange[];
  readonly lanes: readonly NodeLane[];
  readonly workloads: readonly WorkloadAvailability[];
  readonly waits: readonly WaitTotal[];
  /** There were more servers or workloads than a recording keeps. */
  readonly incomplete: boolean;
  /** A stored timeline may have only some of its lanes and workloads, so it has the totals of them all. */
  readonly totals?: Totals;
}

export const readyShareOf = ({ ready, wanted }: ReadinessSample): number => (ready >= wanted ? 1 : ready / wanted);

/** Returns the earliest of the samples with the lowest ready share. The list must not be empty. */
export const lowestOf = (samples: readonly ReadinessSample[]): ReadinessSample =>
  samples.reduce((lowest, sample) => (readyShareOf(sample) < readyShareOf(lowest) ? sample : lowest));
