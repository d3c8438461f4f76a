/** This event recorder turns a run into a timeline for each pool that changes servers. */
import type { Outcome, Progress, RolloutProblem } from "../../engine/goal.ts";
import type { ClusterView } from "../../engine/model/index/cluster-index.ts";
import type { Journal } from "../../engine/journal.ts";
import type { CloudView } from "../../engine/model/cloud.ts";
import type { ClusterChange } from "../../engine/model/cluster.ts";
import type { Clock, EventRecorder } from "../../engine/ports.ts";
import { type Ending, PoolRecording, type RunIdentity } from "./pool-recording.ts";
import type { Timeline } from "./timeline.ts";

/** A run that is killed has its timeline saved up to about this long before. */
const SAVE_INTERVAL_MS = 30_000;
const CUT_SHORT: Ending = { outcome: "stopped", message: "The run was cut short, and saved nothing after this." };

/** Keeps timelines for later. Each call resolves to a notice if it has failed, and never rejects. */
export interface TimelineArchive {
  save(timeline: Timeline): Promise<string | undefined>;
  rename(formerName: string, pool: string): Promise<string | undefined>;
  remove(pool: string): Promise<string | undefined>;
}

interface RecordedRun {
  readonly recording: PoolRecording;
  readonly about: RunIdentity;
  savedAt: number;
}

export interface TimelineRecorderOptions {
  readonly archive?: TimelineArchive | undefined;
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
  readonly #recordings = new Map<string, RecordedRun>();
  /** By pool, the latest call to the archive, which its outcome waits for. */
  readonly #archiving = new Map<string, Promise<string | undefined> | undefined>();
  /** This run has removed the journals of these pools. */
  readonly #removed = new Set<string>();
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
    if (journal) this.#removed.delete(pool);
    else this.#removed.add(pool);
    this.#syncRecording(pool);
  }

  onRename(formerName: string, pool: string): void {
    this.#archiving.set(pool, this.#options.archive?.rename(formerName, pool));
  }

  /** A run that fails as a whole, or is interrupted, has no outcome. */
  async onProblem(pool: string, { kind, message }: RolloutProblem): Promise<void> {
    if (kind !== "failed") return;
    this.#save(pool, { outcome: "stopped", message });
    await this.#archiving.get(pool);
  }

  onProgress(pool: string, progress: Progress): void {
    this.#progress.set(pool, progress);
    const recording = this.#recordings.get(pool)?.recording;
    if (recording) recording.progressed(progress, this.#options.clock.now());
    else if (progress.phase !== "waiting") this.#syncRecording(pool);
    this.#saveIfDue(pool);
  }

  onCancel(pool: string): void {
    this.#recordings.delete(pool);
    this.#progress.delete(pool);
  }

  async onOutcome(pool: string, outcome: Outcome): Promise<string | undefined> {
    const { archive, publish } = this.#options;
    const timeline =
      outcome.kind === "refused"
        ? undefined
        : this.#save(pool, { outcome: outcome.kind, message: "message" in outcome ? outcome.message : undefined });
    if (this.#removed.delete(pool)) this.#archiving.set(pool, archive?.remove(pool));
    this.#recordings.delete(pool);
    this.#progress.delete(pool);
    const notices = await Promise.all([timeline && publish(timeline), this.#archiving.get(pool)]);
    this.#archiving.delete(pool);
    return notices.filter((notice) => notice !== undefined).join("\n") || undefined;
  }

  #save(pool: string, ending: Ending): Timeline | undefined {
    const { archive, clock } = this.#options;
    const run = this.#recordings.get(pool);
    if (!run) return undefined;
    run.savedAt = clock.now();
    const timeline = run.recording.timeline(run.about, ending, run.savedAt);
    if (timeline.rolloutId !== undefined) this.#archiving.set(pool, archive?.save(timeline));
    return timeline;
  }

  /** Only progress leads to a save, so a long wait costs none. */
  #saveIfDue(pool: string): void {
    const { archive, clock } = this.#options;
    const { savedAt = Infinity } = this.#recordings.get(pool) ?? {};
    if (archive && clock.now() - savedAt >= SAVE_INTERVAL_MS) this.#save(pool, CUT_SHORT);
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
    const { startedAt, target, record } = journal.operation;
    const resumed = (record?.startedAt ?? startedAt) < this.#createdAt;
    const about = { cluster: this.#options.cluster, pool, resumed, rolloutId: target && record?.id };
    this.#recordings.set(pool, { recording, about, savedAt: now });
  }
}
