import type { ClusterChange } from "../model/cluster.ts";

/** All times are in milliseconds. */
export interface SimulationTiming {
  /** The round trip of a call to the cluster. */
  callMs: number;
  cloudCallMs: number;
  watchLagMs: number;
  /** Overrides `watchLagMs` for some kinds, because watches of different kinds keep no common order. */
  watchLagByKind: Partial<Record<ClusterChange["kind"], number>>;
  /** How long a controller or the scheduler takes to react. */
  reactMs: number;
  /** How long a budget's status trails its pods. */
  budgetLagMs: number;
  /** The time from the request for a server until its node is Ready. */
  bootMs: number;
  removeMs: number;
  podStartMs: number;
  podStopMs: number;
  attachMs: number;
  detachMs: number;
  /** How long an unreachable node still reads Ready. */
  nodeGraceMs: number;
  hookMs: number;
  /** How long the lock of a dead runner lasts. */
  leaseMs: number;
}

export const DEFAULT_TIMING: Readonly<SimulationTiming> = {
  callMs: 10,
  cloudCallMs: 100,
  watchLagMs: 10,
  watchLagByKind: {},
  reactMs: 10,
  budgetLagMs: 50,
  bootMs: 20_000,
  removeMs: 2000,
  podStartMs: 5000,
  podStopMs: 2000,
  attachMs: 1000,
  detachMs: 3000,
  nodeGraceMs: 50_000,
  hookMs: 1000,
  leaseMs: 15_000,
};

/** How the pods of one workload act. */
export interface WorkloadBehaviour {
  readonly startMs?: number | undefined;
  readonly stopMs?: number | undefined;
  readonly detachMs?: number | undefined;
  /** A pod succeeds after running for this long. */
  readonly runMs?: number | undefined;
}

/** How the servers that boot one image act. */
export interface ImageBehaviour {
  readonly bootMs?: number;
  readonly kubeletVersion?: string;
}
