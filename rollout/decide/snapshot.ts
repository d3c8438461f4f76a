/** All that a decision reads. */
import type { Goal } from "../goal.ts";
import type { ClusterView } from "../index/cluster-index.ts";
import type { Journal, Timings } from "../journal.ts";
import type { CloudView, Member } from "../model/cloud.ts";
import type { Pod } from "../model/cluster.ts";
import type { EtcdReading } from "../model/etcd.ts";
import type { EvictionReply, Order } from "../ports.ts";

export interface Suspects {
  readonly servers: readonly Member[];
  readonly pods: readonly Pod[];
}

export interface Failure {
  /** It is dealt with once the pool has another operation. */
  readonly operationId: string;
  readonly message: string;
  /** "configured" follows `onFailure`. */
  readonly response: "configured" | "rollback" | "stop";
  /** Those whose evidence is saved first. */
  readonly suspects?: Suspects | undefined;
}

/** How an action ended for good. A success is kept only for actions that are done once. */
export type Result =
  | { readonly ok: true; readonly text?: string | undefined }
  | { readonly ok: false; readonly message: string; readonly operationId: string | undefined };

/** One pool's part in a run. */
export interface Mission {
  readonly goal: Goal;
  readonly joinedAt: number;
  /** The journal holds the operation for this goal. */
  readonly admitted: boolean;
  readonly failure: Failure | undefined;
  /** By action key. */
  readonly results: ReadonlyMap<string, Result>;
  /** When each present wait was first seen, by its key. */
  readonly waitingSince: ReadonlyMap<string, number>;
  /** Keys of the actions under way. */
  readonly busy: ReadonlySet<string>;
  readonly podsMoved: number;
  readonly lastMoveAt: number;
  /** What this run has measured. */
  readonly stopwatch: { read(): Timings };
}

/** A workload that we have disturbed. */
export interface Move {
  readonly workloadId: string;
  readonly pool: string;
  /** How many healthy pods it should have again. */
  readonly baseline: number;
  /** How many pods it had. */
  readonly size: number;
  readonly revisions: ReadonlySet<string | undefined>;
  /** Its pods that we sent away, the latest last. */
  readonly departed: readonly Pod[];
  readonly evictions: number;
  readonly lastAt: number;
  /** When a replacement that has not appeared is no longer expected. */
  readonly lapsesAt: number;
}

export interface Refusal extends Extract<EvictionReply, { kind: "refused" }> {
  readonly at: number;
  readonly count: number;
  /** Of the pod's budget, when the eviction was sent. */
  readonly budgetVersion: string | undefined;
}

/** What a run knows of its own evictions. A run that starts without it is slower for a moment, never less safe. */
export interface Traffic {
  /** By UID: pods that we are evicting or have evicted, and that the watch still shows as live. */
  readonly evicted: ReadonlyMap<string, Pod>;
  readonly refusals: ReadonlyMap<string, Refusal>;
  readonly moves: ReadonlyMap<string, Move>;
  /** By UID: until when a pod that keeps restarting counts as looping, though it may be Ready just now. */
  readonly loopingUntil: ReadonlyMap<string, number>;
  /** The moves whose workloads may be short of pods, so that a decision need not look at all the others. */
  unsettled(): Iterable<Move>;
}

export interface Snapshot {
  readonly now: number;
  readonly cluster: ClusterView;
  readonly apiVersion: string;
  readonly cloud: CloudView;
  /** By pool, once a control plane's etcd has been read. */
  readonly etcd: ReadonlyMap<string, EtcdReading>;
  readonly journals: ReadonlyMap<string, Journal>;
  readonly missions: readonly Mission[];
  readonly traffic: Traffic;
  /** By pool. */
  readonly orders: ReadonlyMap<string, Order>;
  /** How many new nodes were proven when the fences last had to be made soft. */
  readonly easedAt: number | undefined;
}
