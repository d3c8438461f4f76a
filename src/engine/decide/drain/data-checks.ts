/** Checks whether a pod's local data lets it leave now. */
import { dataUsedBy, localDataOf } from "../scale-down/local-data.ts";
import type { Snapshot } from "../snapshot.ts";
import type { DisruptionChecks } from "./disruption-checks.ts";
import type { EvictionCandidate, WorkloadBacklog } from "./eviction-backlog.ts";
import type { EvictionBlocker } from "./eviction-blockers.ts";
import type { WorkloadRecovery } from "./workload-recovery.ts";

export function keptDataBlocker({ pod, drain: { pool } }: EvictionCandidate): EvictionBlocker | undefined {
  const data = dataUsedBy(pool, pod, localDataOf(pool).kept);
  return data && { kind: "localData", data };
}

export const discardsData = ({ pod, drain: { pool } }: EvictionCandidate): boolean =>
  dataUsedBy(pool, pod, localDataOf(pool).discarded) !== undefined;

export class DataChecks {
  readonly #disruptionChecks: DisruptionChecks;
  /** A pod with storage is moving in these namespaces. They are tracked because a datastore may span workloads. */
  readonly #namespacesMovingData: Set<string>;

  constructor({ expectations }: Snapshot, { missingPods }: WorkloadRecovery, disruptionChecks: DisruptionChecks) {
    const away = [...missingPods.keys()].flatMap((id) => expectations.moves.get(id)?.evictedPods.at(-1) ?? []);
    const stores = away.filter(({ claims, hostDirectories }) => claims.length + hostDirectories.length > 0);
    this.#namespacesMovingData = new Set(stores.map(({ namespace }) => namespace));
    this.#disruptionChecks = disruptionChecks;
  }

  evictionBlocker(candidate: EvictionCandidate, queue: WorkloadBacklog): EvictionBlocker | undefined {
    return keptDataBlocker(candidate) ?? (discardsData(candidate) ? this.#discardBlocker(candidate, queue) : undefined);
  }

  recordEviction(candidate: EvictionCandidate): void {
    if (discardsData(candidate)) this.#namespacesMovingData.add(candidate.pod.namespace);
  }

  #discardBlocker({ pod }: EvictionCandidate, queue: WorkloadBacklog): EvictionBlocker | undefined {
    const isAnotherMoving = pod.ready && this.#namespacesMovingData.has(pod.namespace);
    return this.#disruptionChecks.discardBlocker(pod, queue) ?? (isAnotherMoving ? { kind: "turn" } : undefined);
  }
}
