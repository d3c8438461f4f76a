/** Follows how many pods of each workload are ready. */
import type { ClusterView } from "../../engine/model/index/cluster-index.ts";
import type { Pod } from "../../engine/model/cluster.ts";
import { isRecreated, workloadIdOf } from "../../engine/model/pods.ts";
import { downsample } from "./bounded.ts";
import type { WorkloadAvailability, ReadinessSample } from "./timeline.ts";

const MAX_WORKLOADS = 50_000;
/** The workloads share this many samples, and each keeps between `MIN_SAMPLES` and `MAX_SAMPLES`. */
const SAMPLE_BUDGET = 100_000;
const MIN_SAMPLES = 10;
const MAX_SAMPLES = 400;

interface TrackedWorkload extends WorkloadAvailability {
  samples: ReadinessSample[];
}

export class WorkloadLog {
  readonly #cluster: ClusterView;
  readonly #tracks = new Map<string, TrackedWorkload>();

  constructor(cluster: ClusterView) {
    this.#cluster = cluster;
  }

  get workloads(): WorkloadAvailability[] {
    return [...this.#tracks.values()];
  }

  get isFull(): boolean {
    return this.#tracks.size >= MAX_WORKLOADS;
  }

  /** Begins to follow the pod's workload, unless its pods are meant to finish or are not recreated. */
  follow(pod: Pod, at: number): void {
    const id = workloadIdOf(pod);
    if (this.#tracks.has(id) || !isRecreated(pod) || this.isFull) return;
    const wanted = this.#wanted(id) ?? this.#cluster.replicas.get(id)?.live ?? 0;
    if (wanted === 0) return;
    const required = this.#cluster.budgetsOf(pod).find(({ expected }) => expected === wanted)?.required;
    this.#tracks.set(id, { id, required, samples: [{ at, ready: this.#ready(id), wanted }] });
  }

  /** Drops a deleted workload, so that it is not reported as having gone down. */
  forget(id: string): void {
    this.#tracks.delete(id);
  }

  sample(id: string, at: number): void {
    const track = this.#tracks.get(id);
    const last = track?.samples.at(-1);
    if (!track || !last) return;
    const [ready, wanted] = [this.#ready(id), this.#wanted(id) ?? last.wanted];
    if (ready === last.ready && wanted === last.wanted) return;
    track.samples.push({ at, ready, wanted });
    const limit = Math.min(MAX_SAMPLES, Math.max(MIN_SAMPLES, SAMPLE_BUDGET / this.#tracks.size));
    if (track.samples.length > limit) track.samples = downsample(track.samples, limit / 2);
  }

  #ready(id: string): number {
    return this.#cluster.replicas.get(id)?.healthy ?? 0;
  }

  /** A surged workload wants only one replica. Its second one is temporary, and does not count as missing. */
  #wanted(id: string): number | undefined {
    const workload = this.#cluster.workloads.get(id);
    return workload?.surgedFor === undefined ? workload?.replicas : 1;
  }
}
