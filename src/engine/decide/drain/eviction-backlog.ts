/** The pods that are left on the nodes being drained, by node and by workload. */
import type { WorkloadPods } from "../../model/index/cluster-index.ts";
import type { Pod } from "../../model/cluster.ts";
import { isNodePod } from "../../model/node-pods.ts";
import { workloadIdOf } from "../../model/pods.ts";
import type { PoolContext } from "../pool-context.ts";
import type { ServerWithNode } from "../pool-members.ts";
import { waitOutGracePeriod } from "../scale-down/unreachable-nodes.ts";
import type { WorkloadHealth } from "./workload-health.ts";
import { comesInItsTurn, type EvictionBlocker, isStuck } from "./eviction-blockers.ts";
import { surgedSingleton } from "./singleton-surge.ts";
import { type CompletionWait, completionWaitOf } from "./completion-waits.ts";
import { mustLeave } from "./drain-rules.ts";
import { isEvictionGuarded } from "./guarded-work.ts";
import { drainOrderOf } from "./pod-settings.ts";
import { podsSharingVolumes } from "./shared-volumes.ts";

/** The kubelet needs a moment after the grace period to kill and report. */
const TERMINATION_SLACK_MS = 30_000;

export interface BlockedPod {
  readonly pod: Pod;
  readonly blocker: EvictionBlocker;
}

export interface EvictionCandidate {
  readonly pod: Pod;
  readonly drain: NodeDrain;
  /** The other pods that share a volume with it, and so have to leave at the same time. */
  readonly leavesWith: readonly Pod[];
}

/** The pods of one workload that may be evicted next. */
export interface WorkloadBacklog {
  readonly replicas: WorkloadPods;
  readonly candidates: readonly EvictionCandidate[];
}

/** One node's drain, as this decision finds it. */
export class NodeDrain {
  readonly pool: PoolContext;
  readonly server: ServerWithNode;
  /** The pods that have yet to be gone. */
  readonly pods: Pod[] = [];
  /** These pods could be evicted, except that they fit on no other node. */
  readonly unschedulable: Pod[] = [];
  /** Holds the first blocker that will not end by itself, or else the first of any kind. */
  blocked: BlockedPod | undefined;
  awaitedPod: { readonly pod: Pod; readonly work: CompletionWait } | undefined;
  /** Some pod is leaving, or will when its turn comes. */
  moving = false;
  /** Some pod waits for `canarySoak` to pass. */
  soaking = false;
  #working: Set<Pod> | undefined;

  constructor(pool: PoolContext, server: ServerWithNode) {
    this.pool = pool;
    this.server = server;
  }

  /** A stalled node will not empty through the rollout's own progress, so it must not keep another from starting. */
  get stalled(): boolean {
    return this.awaitedPod !== undefined || (this.blocked !== undefined && isStuck(this.blocked.blocker));
  }

  get awaitsNewNode(): boolean {
    const { blocker } = this.blocked ?? {};
    return this.awaitedPod === undefined && blocker?.kind === "unschedulable" && blocker.capacityComing;
  }

  awaitWork(pod: Pod, work: CompletionWait): void {
    this.awaitedPod ??= { pod, work };
    (this.#working ??= new Set()).add(pod);
  }

  block(pod: Pod, cause: EvictionBlocker): void {
    // Work that is asked to leave and refuses still has until `workTimeout`.
    if (this.#working?.has(pod) && isStuck(cause)) return;
    // The pods of a node that is not Ready only look unready, so advice about them or their budgets would mislead.
    const block: EvictionBlocker = isStuck(cause) && !this.server.node.ready ? { kind: "nodeNotReady" } : cause;
    if (!this.blocked || (isStuck(block) && !isStuck(this.blocked.blocker))) this.blocked = { pod, blocker: block };
    this.soaking ||= block.kind === "canarySoak";
    this.moving ||= comesInItsTurn(block);
  }
}

function terminationBlocker({ pool, server }: NodeDrain, { deletionDeadline = Infinity }: Pod): EvictionBlocker {
  if (!server.node.ready) return { kind: "nodeNotReady" };
  return { kind: pool.plan.waitUntil(deletionDeadline + TERMINATION_SLACK_MS) ? "stuckTerminating" : "terminating" };
}

/** A pod that cannot run has no work to finish. */
function activeCompletionWait({ pool, server }: NodeDrain, pod: Pod): CompletionWait | undefined {
  const { plan, spec } = pool;
  const work = completionWaitOf(spec.rollout, pod);
  if (!work || !server.node.ready || (!pod.ready && pod.notRunningReason !== undefined && !server.established))
    return undefined;
  if (work.until !== undefined && plan.waitUntil(work.until)) return undefined;
  const { onWorkTimeout, workTimeout } = spec.rollout;
  return onWorkTimeout === "evict" && plan.waitUntil((server.nodeState?.since ?? 0) + workTimeout) ? undefined : work;
}

const mayBeAskedToLeave = ({ pool }: NodeDrain, pod: Pod, work: CompletionWait | undefined): boolean =>
  !work || (work.isInferred === true && isEvictionGuarded(pool, pod));

export class EvictionBacklog {
  /** The drains with the fewest pods come first, so that shared budgets are spent on emptying one node. */
  readonly drains: NodeDrain[];
  readonly queues = new Map<WorkloadPods, EvictionCandidate[]>();
  readonly #health: WorkloadHealth;
  readonly #singleReplicaWebhooks: ReadonlySet<string>;

  /** `singleReplicaWebhooks` are the admission webhook backends that have just one pod. */
  constructor(drains: NodeDrain[], health: WorkloadHealth, singleReplicaWebhooks: ReadonlySet<string>) {
    const podCount = ({ server }: NodeDrain): number => server.load.movable.size;
    this.drains = drains.sort((a, b) => podCount(a) - podCount(b));
    this.#health = health;
    this.#singleReplicaWebhooks = singleReplicaWebhooks;
    for (const drain of this.drains) if (podCount(drain) > 0) this.#collect(drain);
  }

  #drainOrderOf({ pool: { snapshot, spec } }: NodeDrain, pod: Pod): number {
    const goesDown =
      this.#singleReplicaWebhooks.has(workloadIdOf(pod)) && !surgedSingleton(snapshot.cluster, spec.rollout, pod);
    // The other pods may need a node's own pods until they have left, as they need a storage engine to unmount.
    const lateness = isNodePod(snapshot.cluster, pod) ? 2 : Number(goesDown);
    return lateness > 0 ? Number.MAX_SAFE_INTEGER - 2 + lateness : drainOrderOf(spec.rollout, pod);
  }

  #collect(drain: NodeDrain): void {
    const {
      snapshot: { cluster },
      spec,
    } = drain.pool;
    const { node, load } = drain.server;
    const leaving = [...load.movable].filter(([pod]) => mustLeave(cluster, spec.rollout, pod, node));
    drain.pods.push(...leaving.map(([pod]) => pod));
    const sharing = podsSharingVolumes(
      cluster,
      drain.pods.filter((pod) => !this.#health.isEvicted(pod)),
    );
    const ranked = leaving.map(([pod, replicas]) => {
      const together = sharing.get(pod) ?? [pod];
      return { pod, replicas, together, order: Math.max(...together.map((each) => this.#drainOrderOf(drain, each))) };
    });
    const isInGracePeriod = ranked.length > 0 && waitOutGracePeriod(drain.pool, drain.server);
    const first = ranked.reduce((least, { order }) => Math.min(least, order), Infinity);
    for (const { pod, replicas, together, order } of ranked) {
      if (pod.deletionDeadline !== undefined || this.#health.isEvicted(pod)) {
        drain.block(pod, terminationBlocker(drain, pod));
        continue;
      }
      const work = activeCompletionWait(drain, pod);
      if (isInGracePeriod) drain.block(pod, { kind: "nodeNotReady" });
      else if (work) drain.awaitWork(pod, work);
      const leavesWith = work ? [] : together.filter((other) => other !== pod);
      if (isInGracePeriod || order !== first || leavesWith.some((other) => activeCompletionWait(drain, other)))
        continue;
      if (mayBeAskedToLeave(drain, pod, work)) this.#enqueue(replicas, { pod, drain, leavesWith });
    }
  }

  #enqueue(replicas: WorkloadPods, entry: EvictionCandidate): void {
    const queue = this.queues.get(replicas);
    if (queue) queue.push(entry);
    else this.queues.set(replicas, [entry]);
  }
}
