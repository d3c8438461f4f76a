import type { Node, Pod } from "../model/cluster.ts";
import { isLive, workloadIdOf } from "../model/pods.ts";
import type { Store } from "./store.ts";

export const HOSTNAME = "kubernetes.io/hostname";
export const LOAD_LEVELS = 128;

export interface Seat {
  node: Node;
  cohort: Cohort;
  level: number;
  /** Its place in `cohort.byLoad[level]`. */
  place: number;
}

/** Nodes that differ only in name, size and load, so that one look at taints and labels does for all. */
export interface Cohort {
  readonly key: string;
  readonly sample: Node;
  readonly byLoad: (Seat[] | undefined)[];
  size: number;
}

const cohortKey = ({ cordoned, taints, labels }: Node): string =>
  JSON.stringify([
    cordoned,
    taints.map(({ key, value, effect }) => [key, value, effect]),
    { ...labels, [HOSTNAME]: 0 },
  ]);

/** The nodes, sorted so that the scheduler finds the least loaded ones without a scan. */
export class Cohorts {
  readonly #store: Store;
  readonly #cohorts = new Map<string, Cohort>();
  readonly #seats = new Map<string, Seat>();
  /** By node, then by workload: its live pods. */
  readonly #residents = new Map<string, Map<string, number>>();

  constructor(store: Store) {
    this.#store = store;
    store.onNode.push((node, _previous, removed) => this.#noticeNode(node, removed));
    store.onPod.push((pod, previous, removed) => this.#noticePod(pod, previous, removed));
  }

  all(): Iterable<Cohort> {
    return this.#cohorts.values();
  }

  siblingsOn(nodeName: string, pod: Pod): number {
    return this.#residents.get(nodeName)?.get(workloadIdOf(pod)) ?? 0;
  }

  #noticeNode(node: Node, removed: boolean): void {
    const known = this.#seats.get(node.name);
    if (known) this.#unseat(known);
    if (known?.cohort.size === 0) this.#cohorts.delete(known.cohort.key);
    this.#seats.delete(node.name);
    if (removed) return;
    const key = cohortKey(node);
    const cohort = this.#cohorts.get(key) ?? { key, sample: node, byLoad: [], size: 0 };
    this.#cohorts.set(key, cohort);
    const seat = { node, cohort, level: 0, place: 0 };
    this.#seats.set(node.name, seat);
    this.#seat(seat);
  }

  #noticePod(pod: Pod, previous: Pod | undefined, removed: boolean): void {
    const { nodeName } = pod;
    if (nodeName === undefined) return;
    const change = Number(!removed && isLive(pod)) - Number(previous?.nodeName !== undefined && isLive(previous));
    if (change === 0 && !removed) return;
    const residents = this.#residents.get(nodeName) ?? new Map<string, number>();
    residents.set(workloadIdOf(pod), this.siblingsOn(nodeName, pod) + change);
    this.#residents.set(nodeName, residents);
    const seat = this.#seats.get(nodeName);
    if (!seat) return;
    this.#unseat(seat);
    this.#seat(seat);
  }

  #seat(seat: Seat): void {
    const { name, allocatable } = seat.node;
    const { requested } = this.#store.index.loadOf(name);
    const share = (resource: string): number => Math.min(1, (requested[resource] ?? 0) / (allocatable[resource] || 1));
    seat.level = Math.floor(((share("cpu") + share("memory") + share("pods")) / 3) * (LOAD_LEVELS - 1));
    seat.place = (seat.cohort.byLoad[seat.level] ??= []).push(seat) - 1;
    seat.cohort.size += 1;
  }

  #unseat(seat: Seat): void {
    const row = seat.cohort.byLoad[seat.level] ?? [];
    const last = row.pop();
    seat.cohort.size -= 1;
    if (!last || last === seat) return;
    row[seat.place] = last;
    last.place = seat.place;
  }
}
