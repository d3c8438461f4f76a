/** What one run did to one pool, as plain data. Every `at` is in milliseconds since `startedAt`. */
import type { Outcome, Phase } from "../../engine/goal.ts";

/** It holds until the next one of its list. */
export interface PhaseChange {
  readonly at: number;
  readonly phase: Phase;
  readonly rollingBack: boolean;
}

export type TimelineNodeState =
  "booting" | "proving" | "serving" | "fenced" | "draining" | "drained" | "removing" | "down" | "gone";

export interface NodeLane {
  readonly name: string;
  readonly group: string;
  readonly imageId: string | undefined;
  /** The rollout booted it. */
  readonly isNew: boolean;
  readonly states: readonly { readonly at: number; readonly state: TimelineNodeState }[];
  /** When its first pods began to leave. */
  readonly departures: readonly number[];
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
  /** How many pods its budget requires, if it has one to itself. */
  readonly required: number | undefined;
  readonly samples: readonly ReadinessSample[];
}

export interface WaitTotal {
  readonly reason: string;
  readonly ms: number;
}

export interface Timeline {
  readonly cluster: string;
  readonly pool: string;
  /** Epoch milliseconds. */
  readonly startedAt: number;
  readonly durationMs: number;
  readonly outcome: Exclude<Outcome["kind"], "refused">;
  /** Why it failed. */
  readonly message: string | undefined;
  /** An earlier run began the rollout. */
  readonly resumed: boolean;
  /** As the config spelt them, by id. */
  readonly imageNames: ReadonlyMap<string, string>;
  readonly stages: readonly PhaseChange[];
  readonly lanes: readonly NodeLane[];
  readonly workloads: readonly WorkloadAvailability[];
  readonly waits: readonly WaitTotal[];
  /** There were more servers or workloads than a recording keeps. */
  readonly incomplete: boolean;
}

export const readyShareOf = ({ ready, wanted }: ReadinessSample): number => (ready >= wanted ? 1 : ready / wanted);

/** The first of the worst samples. There must be at least one. */
export const lowestOf = (samples: readonly ReadinessSample[]): ReadinessSample =>
  samples.reduce((lowest, sample) => (readyShareOf(sample) < readyShareOf(lowest) ? sample : lowest));
