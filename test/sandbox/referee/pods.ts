import { requiredBy } from "./budgets.ts";
import type { Cause, Dip, Eviction, Outage } from "./record.ts";
import { selects } from "./selectors.ts";
import type { BudgetFacts, Entry, PodFacts } from "./timeline.ts";

export interface Tally {
  readonly desiredAtStart: number;
  desired: number;
  readyAtStart: number;
  lowestReady: number;
  surges: boolean;
  wasScaledToZero: boolean;
  gone: boolean;
}

/** Replays what happened to pods, and notes each moment at which too few were ready. */
export class PodReplay {
  readonly workloads = new Map<string, Tally>();
  readonly budgetsBroken = new Map<string, Dip>();
  readonly wentDown = new Map<string, Dip>();
  readonly takenDown = new Map<string, Outage>();
  readonly outpaced = new Map<string, Dip>();
  readonly evictions: Eviction[] = [];
  readonly deletions: (Eviction & { wasReady: boolean })[] = [];
  /** By loss of power: the pods that should have left the server before it. */
  readonly stranded = new Map<Entry, string[]>();
  /** Since when every workload has been whole; undefined while one is not. */
  wholeSinceMs: number | undefined = 0;
  readonly #byWorkload = new Map<string, Map<string, PodFacts>>();
  /** By pod. A pod that loses its owner still serves for the workload that made it. */
  readonly #firstWorkload = new Map<string, string>();
  readonly #sharedClaims = new Set<string>();
  readonly #budgets = new Map<string, BudgetFacts>();
  readonly #closedNamespaces = new Set<string>();
  /** For each dead pod, the boot of its server during which it died. */
  readonly #powerless = new Map<string, string>();
  readonly #bootByNode = new Map<string, string>();
  readonly #wanting = new Set<string>();

  constructor(initial: readonly Entry[]) {
    for (const entry of initial) {
      if (entry.kind === "pod") this.#podsOf(entry.pod.workload).set(entry.pod.uid, this.#attributed(entry.pod));
    }
    for (const entry of initial) if (entry.kind !== "pod") this.apply(entry);
  }

  apply(entry: Entry): void {
    switch (entry.kind) {
      case "pod":
        this.#podChanged(this.#attributed(entry.pod), entry.gone, entry.atMs);
        return;
      case "workload":
        this.#workloadChanged(entry);
        return;
      case "budget":
        if (entry.gone) this.#budgets.delete(entry.budget.id);
        else this.#budgets.set(entry.budget.id, entry.budget);
        return;
      case "namespace":
        if (entry.gone) this.#closedNamespaces.add(entry.name);
        else this.#closedNamespaces.delete(entry.name);
        return;
      case "power-off":
        this.#poweredOff(entry);
        return;
      case "node":
        this.#bootByNode.set(entry.node.name, entry.node.bootId);
        return;
      case "claim":
        if (entry.shared) this.#sharedClaims.add(entry.id);
        return;
      case "volume":
      case "service":
        return;
    }
  }

  released(): string[] {
    return this.#pods().flatMap(({ id, released, terminating }) => (released && !terminating ? id : []));
  }

  readyOf(workload: string): number {
    return [...this.#podsOf(workload).values()].filter((pod) => this.#serves(pod)).length;
  }

  #attributed(pod: PodFacts): PodFacts {
    const workload = this.#firstWorkload.get(pod.uid) ?? pod.workload;
    this.#firstWorkload.set(pod.uid, workload);
    return { ...pod, workload };
  }

  #workloadChanged({ id, desired, surges, gone, atMs }: Entry & { kind: "workload" }): void {
    const ready = this.readyOf(id);
    const tally = this.workloads.get(id) ?? { desiredAtStart: desired, readyAtStart: ready, lowestReady: ready };
    const wasScaledToZero = desired === 0 || (this.workloads.get(id)?.wasScaledToZero ?? false);
    this.workloads.set(id, { ...tally, desired, surges, wasScaledToZero, gone });
    this.#checkWhole(id, atMs);
  }

  #poweredOff(entry: Entry & { kind: "power-off" }): void {
    const { bootId, node, cause, asked, atMs } = entry;
    const pods = this.#pods().filter((pod) => pod.node === node);
    this.stranded.set(
      entry,
      pods
        .filter((pod) => !pod.resident && !pod.servesItsNode && !pod.finished)
        .map(({ id }) => id)
        .toSorted(),
    );
    for (const pod of pods) {
      const served = this.#serves(pod);
      this.#powerless.set(pod.uid, bootId);
      if (served) this.#lost(pod, cause, atMs);
      if (served && asked) this.#noteOutage(pod, cause, atMs);
      this.#checkWhole(pod.workload, atMs);
    }
  }

  #podChanged(pod: PodFacts, gone: boolean, atMs: number): void {
    const siblings = this.#podsOf(pod.workload);
    const before = siblings.get(pod.uid);
    if (gone) siblings.delete(pod.uid);
    else siblings.set(pod.uid, pod);
    if (before?.ready === false && pod.ready) this.#revive(pod);
    if (before && !before.terminating && (pod.evicted || !pod.stoppedByOperator)) {
      const leaves = gone || pod.terminating;
      if (leaves) this.#left(before, pod.evicted, atMs);
      if (this.#serves(before) && !pod.finished) this.#noteIfLost(pod, leaves, atMs);
    }
    this.#checkWhole(pod.workload, atMs);
  }

  #noteIfLost(pod: PodFacts, leaves: boolean, atMs: number): void {
    const how = pod.evicted ? "evicted" : "deleted";
    if (leaves || !pod.ready) this.#lost(pod, leaves ? how : "unready", atMs);
    if (leaves) this.#noteOutage(pod, how, atMs);
  }

  #revive({ uid, node = "" }: PodFacts): void {
    if (this.#powerless.get(uid) !== this.#bootByNode.get(node)) this.#powerless.delete(uid);
  }

  #left(pod: PodFacts, evicted: boolean, atMs: number): void {
    if (pod.finished || pod.node === undefined) return;
    const move = { pod: pod.id, workload: pod.workload, node: pod.node, atMs };
    if (evicted) this.evictions.push(move);
    else if (!pod.resident && !this.#powerless.has(pod.uid) && !this.#isAbandoned(pod) && !this.#wasSurplus(pod)) {
      this.deletions.push({ ...move, wasReady: pod.ready });
    }
  }

  #lost(pod: PodFacts, cause: Cause, atMs: number): void {
    if (pod.resident || this.#isAbandoned(pod)) return;
    const note = (dips: Map<string, Dip>, id: string, ready: number, required: number): void => {
      const lowest = dips.get(id)?.ready ?? Infinity;
      if (ready < required && ready < lowest) dips.set(id, { id, ready, required, pod: pod.id, cause, atMs });
    };
    const budgets = [...this.#budgets.values()].filter((budget) => selects(budget, pod));
    for (const budget of budgets) {
      const selected = this.#pods().filter((other) => selects(budget, other));
      const ready = selected.filter((other) => this.#serves(other)).length;
      note(this.budgetsBroken, budget.id, ready, requiredBy(budget, this.#expectedOf(selected)));
    }

    const tally = this.workloads.get(pod.workload);
    if (!tally || pod.servesItsNode) return;
    const ready = this.readyOf(pod.workload);
    tally.lowestReady = Math.min(tally.lowestReady, ready);
    if (ready === 0) note(this.wentDown, pod.workload, ready, tally.desired);
    if (budgets.length === 0) note(this.outpaced, pod.workload, ready, tally.desired - Math.ceil(tally.desired / 4));
  }

  #noteOutage(pod: PodFacts, cause: Cause, atMs: number): void {
    if (pod.servesItsNode) return;
    const id = pod.workload;
    const tally = this.workloads.get(id);
    if (!tally?.desired || this.#isAbandoned(pod) || this.readyOf(id) > 0 || this.takenDown.has(id)) return;
    const couldRunTwice =
      tally.surges && pod.dataDirectories.length === 0 && pod.claims.every((claim) => this.#sharedClaims.has(claim));
    this.takenDown.set(id, { id, ready: 0, required: tally.desired, pod: pod.id, cause, atMs, couldRunTwice });
  }

  /** The owners' replicas. Where an owner has no scale, each of its unfinished pods counts. */
  #expectedOf(selected: readonly PodFacts[]): number {
    const byOwner = Map.groupBy(selected, (pod) => pod.workload);
    return [...byOwner].reduce(
      (sum, [id, pods]) => sum + (this.workloads.get(id)?.desired ?? pods.filter((pod) => !pod.finished).length),
      0,
    );
  }

  /** A workload that was short of pods at the start is whole once it is no worse off. */
  #checkWhole(id: string, atMs: number): void {
    const tally = this.workloads.get(id);
    if (!tally) return;
    const wanted = tally.desired - (tally.desiredAtStart - Math.min(tally.readyAtStart, tally.desiredAtStart));
    if (tally.gone || this.readyOf(id) >= wanted) this.#wanting.delete(id);
    else this.#wanting.add(id);
    this.wholeSinceMs = this.#wanting.size > 0 ? undefined : (this.wholeSinceMs ?? atMs);
  }

  #wasSurplus({ workload }: PodFacts): boolean {
    const staying = [...this.#podsOf(workload).values()].filter((pod) => !pod.terminating && !pod.finished);
    return staying.length >= (this.workloads.get(workload)?.desired ?? Infinity);
  }

  #isAbandoned(pod: PodFacts): boolean {
    return this.#closedNamespaces.has(pod.namespace) || (this.workloads.get(pod.workload)?.gone ?? false);
  }

  #serves(pod: PodFacts): boolean {
    return pod.ready && !pod.terminating && !this.#powerless.has(pod.uid);
  }

  #pods(): PodFacts[] {
    return [...this.#byWorkload.values()].flatMap((pods) => [...pods.values()]);
  }

  #podsOf(workload: string): Map<string, PodFacts> {
    const pods = this.#byWorkload.get(workload) ?? new Map<string, PodFacts>();
    this.#byWorkload.set(workload, pods);
    return pods;
  }
}
