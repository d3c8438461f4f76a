/** Records one pool's part in a run, from the moment that the run is known to change its servers. */
import type { Progress } from "../../engine/goal.ts";
import type { ClusterView } from "../../engine/model/index/cluster-index.ts";
import type { Journal } from "../../engine/journal.ts";
import type { CloudView } from "../../engine/model/cloud.ts";
import type { ClusterChange, Pod } from "../../engine/model/cluster.ts";
import { isFinished, isNodeBound, isTerminating, workloadIdOf } from "../../engine/model/pods.ts";
import { appendBounded, WaitTotals } from "./bounded.ts";
import { NodeLog } from "./node-log.ts";
import type { PhaseChange, Timeline } from "./timeline.ts";
import { WorkloadLog } from "./workload-log.ts";

const MAX_STAGES = 2000;
const WAITS_KEPT = 5;

export type Ending = Pick<Timeline, "outcome" | "message">;
export type RunIdentity = Pick<Timeline, "cluster" | "pool" | "resumed" | "rolloutId">;

export class PoolRecording {
  readonly #startedAt: number;
  readonly #nodes: NodeLog;
  readonly #workloads: WorkloadLog;
  readonly #stages: PhaseChange[] = [];
  readonly #waits = new WaitTotals();
  readonly #imageNames = new Map<string, string>();
  /** The UIDs of the terminating pods, so that each pod move is counted once. */
  readonly #terminating = new Set<string>();

  constructor(cluster: ClusterView, cloud: CloudView, journal: Journal, now: number) {
    this.#startedAt = now;
    this.#nodes = new NodeLog(cluster);
    this.#workloads = new WorkloadLog(cluster);
    this.syncServers(cloud, journal, now);
    for (const pod of cluster.pods.values()) {
      if (isTerminating(pod)) this.#terminating.add(pod.uid);
      if (this.#nodes.has(pod.nodeName)) this.#workloads.follow(pod, 0);
    }
  }

  syncServers(cloud: CloudView, journal: Journal, now: number): void {
    for (const template of [journal.settled, journal.operation?.target, journal.operation?.rollback?.from]) {
      if (template) this.#imageNames.set(template.imageId, template.imageName ?? template.image);
    }
    this.#nodes.syncServers(cloud, journal, now - this.#startedAt);
  }

  changed(change: ClusterChange, now: number): void {
    const at = now - this.#startedAt;
    if (change.kind === "pod") this.#podChanged(change.object, change.removed === true, at);
    else if (change.kind === "node") this.#nodes.nodeChanged(change.object, at);
    else if (change.kind === "workload" && change.removed) this.#workloads.forget(change.object.id);
    else if (change.kind === "workload") this.#workloads.sample(change.object.id, at);
  }

  progressed({ phase, rollingBack, waitingFor }: Progress, now: number): void {
    const at = now - this.#startedAt;
    const last = this.#stages.at(-1);
    this.#waits.setReason(waitingFor[0], at);
    if (last?.phase === phase && last.rollingBack === rollingBack) return;
    appendBounded(this.#stages, { at, phase, rollingBack }, MAX_STAGES);
  }

  /** The recording may go on afterwards. */
  timeline(about: RunIdentity, ending: Ending, now: number): Timeline {
    const durationMs = now - this.#startedAt;
    this.#waits.countUpTo(durationMs);
    return {
      ...about,
      startedAt: this.#startedAt,
      durationMs,
      ...ending,
      imageNames: this.#imageNames,
      stages: this.#stages,
      lanes: this.#nodes.lanes,
      workloads: this.#workloads.workloads,
      waits: this.#waits.longest(WAITS_KEPT),
      incomplete: this.#nodes.isFull || this.#workloads.isFull,
    };
  }

  #podChanged(pod: Pod, removed: boolean, at: number): void {
    if (isNodeBound(pod)) return;
    const isLeaving = isTerminating(pod);
    if (isLeaving && !this.#terminating.has(pod.uid)) this.#nodes.podTerminating(pod.nodeName, at);
    if (removed) this.#terminating.delete(pod.uid);
    else if (isLeaving) this.#terminating.add(pod.uid);
    else if (pod.ready && this.#nodes.has(pod.nodeName)) this.#workloads.follow(pod, at);
    if (removed || isFinished(pod)) this.#nodes.podRemoved(pod.nodeName, at);
    this.#workloads.sample(workloadIdOf(pod), at);
  }
}
