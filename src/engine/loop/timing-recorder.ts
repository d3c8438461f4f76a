import type { Action } from "../decide/actions.ts";
import type { Timings } from "../journal.ts";
import { nodeStateOf } from "../model/node-state.ts";
import type { ClusterChange, Node, Pod } from "../model/cluster.ts";
import { workloadIdOf } from "../model/pods.ts";

/** The limit keeps the journal small. */
const MAX_WORKLOADS = 300;

function median(samples: readonly number[]): number | undefined {
  const middle = samples.toSorted((a, b) => a - b)[Math.floor(samples.length / 2)];
  return middle === undefined ? undefined : Math.round(middle);
}

/** Measures how long one pool's servers and pods take, for the next plan's estimate. */
export class TimingRecorder {
  readonly #pool: string;
  /** Holds the time at which each server that is not yet Ready was requested, the earliest first. */
  readonly #requestedAt: number[] = [];
  /** These maps hold the start of each measurement, by node name, server id or pod UID. */
  readonly #readyAt = new Map<string, number>();
  readonly #removedAt = new Map<string, number>();
  readonly #evictedAt = new Map<string, number>();
  readonly #createdAt = new Map<string, number>();
  readonly #servers = { boot: [] as number[], proof: [] as number[], remove: [] as number[] };
  readonly #workloads = new Map<string, { start: number[]; stop: number[] }>();

  constructor(pool: string) {
    this.#pool = pool;
  }

  recordAction(action: Action, now: number): void {
    if (action.kind === "create") this.#recordServerRequests(action.request.size, now);
    if (action.kind === "grow") this.#recordServerRequests(action.size - action.group.size, now);
    if (action.kind === "remove" || action.kind === "empty") {
      for (const { id } of action.kind === "remove" ? action.members : action.group.members) {
        if (!this.#removedAt.has(id)) this.#removedAt.set(id, now);
      }
    }
    if (action.kind === "deleteNode")
      recordElapsed(this.#removedAt, action.node.serverId ?? "", now, this.#servers.remove);
    if (action.kind !== "evict") return;
    const id = workloadIdOf(action.pod);
    this.#evictedAt.set(action.pod.uid, now);
    if (!this.#workloads.has(id)) this.#workloads.set(id, { start: [], stop: [] });
  }

  /** `isNew` says that the object was not known before. */
  observe(change: ClusterChange, isNew: boolean, now: number): void {
    if (change.kind === "node") this.#observeNode(change.object, now);
    if (change.kind === "pod") this.#observePod(change.object, { isNew, isGone: change.removed === true }, now);
  }

  read(): Timings {
    const workloads = [...this.#workloads].map(([id, { start, stop }]) => ({
      id,
      startMs: median(start),
      stopMs: median(stop),
    }));
    const total = ({ startMs = 0, stopMs = 0 }: (typeof workloads)[number]): number => startMs + stopMs;
    const slowest = workloads.toSorted((a, b) => total(b) - total(a)).slice(0, MAX_WORKLOADS);
    return {
      bootMs: median(this.#servers.boot),
      proofMs: median(this.#servers.proof),
      removeMs: median(this.#servers.remove),
      podStartMs: median(workloads.flatMap(({ startMs }) => startMs ?? [])),
      podStopMs: median(workloads.flatMap(({ stopMs }) => stopMs ?? [])),
      workloads: Object.fromEntries(slowest.map(({ id, ...times }) => [id, times])),
    };
  }

  #recordServerRequests(count: number, now: number): void {
    for (let index = 0; index < count; index++) this.#requestedAt.push(now);
  }

  #observeNode(node: Node, now: number): void {
    const state = nodeStateOf(node);
    if (state?.pool !== this.#pool || !node.ready) return;
    if (state.step !== "proving") return recordElapsed(this.#readyAt, node.name, now, this.#servers.proof);
    if (this.#readyAt.has(node.name)) return;
    this.#readyAt.set(node.name, now);
    const requestedAt = this.#requestedAt.shift();
    if (requestedAt !== undefined) this.#servers.boot.push(now - requestedAt);
  }

  #observePod(pod: Pod, { isNew, isGone }: { isNew: boolean; isGone: boolean }, now: number): void {
    const samples = this.#workloads.get(workloadIdOf(pod));
    if (!samples) return;
    if (isGone) recordElapsed(this.#evictedAt, pod.uid, now, samples.stop);
    else if (pod.ready) recordElapsed(this.#createdAt, pod.uid, now, samples.start);
    else if (isNew) this.#createdAt.set(pod.uid, now);
  }
}

function recordElapsed(begun: Map<string, number>, key: string, now: number, samples: number[]): void {
  const since = begun.get(key);
  if (since !== undefined) samples.push(now - since);
  begun.delete(key);
}
