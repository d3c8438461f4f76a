import { isUpdating, workersExplainUpdate } from "./upgrade-detection.ts";
import { type ClusterRecord, type GroupSummary, isInProgress } from "../../clients/openstack/magnum/records.ts";

/** How long the cluster's status may trail its groups': Magnum refreshes both every 10 s. */
const STATUS_LAG_MS = 30_000;

export interface StatusSnapshot {
  readonly cluster: ClusterRecord;
  readonly records: readonly GroupSummary[];
  /** When the reading began. */
  readonly at: number;
}

/** Remembers what has lately been done to worker groups, so that it is not taken for an upgrade. */
export class WriteTracker {
  /** Names of the groups that are changing because we asked. */
  readonly #ours = new Set<string>();
  #writes = 0;
  #wroteAt = -Infinity;
  #workersBusyAt = -Infinity;

  beginWrite(group: string): void {
    this.#writes++;
    this.#ours.add(group);
  }

  endWrite(now: number): void {
    this.#writes--;
    this.#wroteAt = this.#workersBusyAt = now;
  }

  recordStatuses({ cluster, records, at }: StatusSnapshot): void {
    const workersBusy = workersExplainUpdate(records);
    if (workersBusy) this.#workersBusyAt = Math.max(at, this.#workersBusyAt);
    // A reading that overlaps a write may not show it yet.
    if (this.#writes > 0 || at <= this.#wroteAt) return;
    if (!workersBusy && !isUpdating(cluster)) this.#workersBusyAt = -Infinity;
    for (const name of this.#ours) {
      if (!records.some((record) => record.name === name && isInProgress(record))) this.#ours.delete(name);
    }
  }

  isOurs({ name }: GroupSummary): boolean {
    return this.#ours.has(name);
  }

  explainsUpdate(at: number): boolean {
    return this.#writes > 0 || at - this.#workersBusyAt < STATUS_LAG_MS;
  }
}
