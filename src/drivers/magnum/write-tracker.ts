import { isUpdating, workersExplainUpdate } from "./upgrade-detection.ts";
import { type ClusterRecord, type GroupSummary, isInProgress } from "../../clients/openstack/magnum/records.ts";

/**
 * The cluster's status may trail those of its groups by this long, because Magnum refreshes both every 10 seconds:
 * https://github.com/openstack/magnum/blob/22.0.0/magnum/service/periodic.py
 */
const STATUS_LAG_MS = 30_000;

export interface StatusSnapshot {
  readonly cluster: ClusterRecord;
  readonly records: readonly GroupSummary[];
  /** The time at which the read began. */
  readonly at: number;
}

/** Remembers recent changes to worker groups, so that they are not mistaken for a cluster upgrade. */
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
    // A read that overlaps a write may not show that write yet.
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
