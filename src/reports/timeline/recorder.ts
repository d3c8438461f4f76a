/** This event recorder turns a run into a timeline for each pool that changes servers. */
import type { Outcome, Progress } from "../../engine/goal.ts";
import type { ClusterView } from "../../engine/model/index/cluster-index.ts";
import type { Journal } from "../../engine/journal.ts";
import type { CloudView } from "../../engine/model/cloud.ts";
import type { ClusterChange } from "../../engine/model/cluster.ts";
import type { Clock, EventRecorder } from "../../engine/ports.ts";
import { PoolRecording } from "./pool-recording.ts";
import type { Timeline } from "./timeline.ts";

export interface TimelineRecorderOptions {
  readonly cluster: string;
  readonly clock: Pick<Clock, "now">;
  /** Resolves to the notice for the operator, and never rejects. */
  readonly publish: (timeline: Timeline) => Promise<string | undefined>;
}

export class TimelineRecorder implements EventRecorder {
  readonly #options: TimelineRecorderOptions;
  readonly #createdAt: number;
  readonly #journals = new Map<string, Journal>();
  /** Only the pools that this run works on have progress. The cluster's other pools have journals too. */
  readonly #progress = new Map<string, Progress>();
  readonly #recordings = new Map<string, { readonly recording: PoolRecording; readonly resumed: boolean }>();
  #cluster: ClusterView | undefined;
  #cloud: CloudView | undefined;

  constructor(options: TimelineRecorderOptions) {
    this.#options = options;
    this.#createdAt = options.clock.now();
  }

  onStart(view: ClusterView): void {
    this.#cluster = view;
  }

  onClusterChange(change: ClusterChange): void {
    for (const { recording } of this.#recordings.values()) recording.changed(change, this.#options.clock.now());
  }

  onCloudView(view: CloudView): void {
    this.#cloud = view;
    for (const pool of this.#progress.keys()) this.#syncRecording(pool);
  }

  onJournalWrite(pool: string, journal: Journal | undefined): void {
    if (journal) this.#journals.set(pool, journal);
    else this.#journals.delete(pool);
    this.#syncRecording(pool);
  }

  onProgress(pool: string, progress: Progress): void {
    this.#progress.set(pool, progress);
    const recording = this.#recordings.get(pool)?.recording;
    if (recording) recording.progressed(progress, this.#options.clock.now());
    else if (progress.phase !== "waiting") this.#syncRecording(pool);
  }

  onCancel(pool: string): void {
    this.#recordings.delete(pool);
    this.#progress.delete(pool);
  }

  async onOutcome(pool: string, outcome: Outcome): Promise<string | undefined> {
    const { cluster, clock, publish } = this.#options;
    const found = this.#recordings.get(pool);
    this.#recordings.delete(pool);
    this.#progress.delete(pool);
    if (!found || outcome.kind === "refused") return undefined;
    return publish(found.recording.finish({ cluster, pool, resumed: found.resumed }, outcome, clock.now()));
  }

  #syncRecording(pool: string): void {
    const [cluster, cloud, now] = [this.#cluster, this.#cloud, this.#options.clock.now()];
    const [journal, progress] = [this.#journals.get(pool), this.#progress.get(pool)];
    if (!cluster || !cloud || !journal || !progress) return;
    const found = this.#recordings.get(pool);
    if (found) return found.recording.syncServers(cloud, journal, now);
    if (!journal.operation?.changesServers) return;
    const recording = new PoolRecording(cluster, cloud, journal, now);
    recording.progressed(progress, now);
    this.#recordings.set(pool, { recording, resumed: journal.operation.startedAt < this.#createdAt });
  }
}
