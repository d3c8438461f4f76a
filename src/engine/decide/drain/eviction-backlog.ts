/** The pods that are left on the nodes being drained, by node and by workload. */
import type { Replicas } from "../../model/index/cluster-index.ts";
import type { Pod } from "../../model/cluster.ts";
import type { Pool } from "../pool-context.ts";
import type { NodeServer } from "../pool-members.ts";
import { mayBeBlip } from "../scale-down/unreachable-nodes.ts";
import type { Health } from "./workload-health.ts";
import { type Hold, isStuck } from "./eviction-blockers.ts";
import { surgedSingleton } from "./singleton-surge.ts";
import { ignoresCordons, isSkipped, orderOf, type Work, workOf } from "./drain-rules.ts";

/** The kubelet needs a moment after the grace period to kill and report. */
const TERMINATION_SLACK_MS = 30_000;

export interface Held {
  readonly pod: Pod;
  readonly hold: Hold;
}

export interface Entry {
  readonly pod: Pod;
  readonly drain: Drain;
}

/** One node's drain, as this decision finds it. */
export class Drain {
  readonly pool: Pool;
  readonly server: NodeServer;
  /** The pods that have yet to be gone. */
  readonly pods: Pod[] = [];
  /** Those that could be evicted but for a place to land. */
  readonly homeless: Pod[] = [];
  /** The first hold that will not end by itself, or else the first of any kind. */
  held: Held | undefined;
  working: { readonly pod: Pod; readonly work: Work } | undefined;
  /** Some pod is leaving, or will when its turn comes. */
  moving = false;
  /** Some pod waits for `canarySoak` to pass. */
  soaking = false;

  constructor(pool: Pool, server: NodeServer) {
    this.pool = pool;
    this.server = server;
  }

  /** It will not empty by our progress alone, so it should not keep another node from starting. */
  get stalled(): boolean {
    return this.working !== undefined || (this.held !== undefined && isStuck(this.held.hold));
  }

  hold(pod: Pod, cause: Hold): void {
    // Its pods read as unready because of the node, and no change to them or their budgets would free it.
    const hold: Hold = isStuck(cause) && !this.server.node.ready ? { kind: "cutOff" } : cause;
    if (!this.held || (isStuck(hold) && !isStuck(this.held.hold))) this.held = { pod, hold };
    this.soaking ||= hold.kind === "canarySoak";
    if (!isStuck(hold) && hold.kind !== "last") this.moving = true;
  }
}

function terminationHold({ pool, server }: Drain, { deletionDeadline = Infinity }: Pod): Hold {
  if (!server.node.ready) return { kind: "cutOff" };
  return { kind: pool.plan.hasCome(deletionDeadline + TERMINATION_SLACK_MS) ? "lingering" : "terminating" };
}

/** A pod that cannot run has no work to finish. */
function presentWork({ pool, server }: Drain, pod: Pod): Work | undefined {
  const { plan, spec } = pool;
  const work = workOf(spec.rollout, pod);
  if (!work || !server.node.ready || (!pod.ready && pod.trouble !== undefined && !server.established)) return undefined;
  if (work.until !== undefined && plan.hasCome(work.until)) return undefined;
  const { onWorkTimeout, workTimeout } = spec.rollout;
  return onWorkTimeout === "evict" && plan.hasCome((server.mark?.since ?? 0) + workTimeout) ? undefined : work;
}

export class Backlog {
  /** Those with the fewest pods first, so that shared budgets are spent on emptying one node. */
  readonly drains: Drain[];
  readonly queues = new Map<Replicas, Entry[]>();
  readonly #health: Health;
  readonly #soleGuards: ReadonlySet<string>;

  /** `soleGuards` are the workloads with just one pod behind an admission webhook. */
  constructor(drains: Drain[], health: Health, soleGuards: ReadonlySet<string>) {
    const podCount = ({ pool, server }: Drain): number => pool.snapshot.cluster.loadOf(server.node.name).movable.size;
    this.drains = drains.sort((a, b) => podCount(a) - podCount(b));
    this.#health = health;
    this.#soleGuards = soleGuards;
    for (const drain of this.drains) this.#collect(drain);
  }

  #collect(drain: Drain): void {
    const { snapshot } = drain.pool;
    const { rollout } = drain.pool.spec;
    const ranked: { pod: Pod; replicas: Replicas; order: number }[] = [];
    for (const [pod, replicas] of snapshot.cluster.loadOf(drain.server.node.name).movable) {
      if (isSkipped(rollout, pod)) continue;
      const goesDown = this.#soleGuards.has(replicas.id) && !surgedSingleton(snapshot.cluster, rollout, pod);
      const lateness = ignoresCordons(pod) ? 2 : Number(goesDown);
      ranked.push({
        pod,
        replicas,
        order: lateness > 0 ? Number.MAX_SAFE_INTEGER - 2 + lateness : orderOf(rollout, pod),
      });
      drain.pods.push(pod);
    }
    const isBlip = ranked.length > 0 && mayBeBlip(drain.pool, drain.server);
    const first = ranked.reduce((least, { order }) => Math.min(least, order), Infinity);
    for (const { pod, replicas, order } of ranked) {
      if (pod.deletionDeadline !== undefined || this.#health.isEvicted(pod)) {
        drain.hold(pod, terminationHold(drain, pod));
        continue;
      }
      const work = presentWork(drain, pod);
      if (isBlip) drain.hold(pod, { kind: "cutOff" });
      else if (work) drain.working ??= { pod, work };
      else if (order === first) this.#enqueue(replicas, { pod, drain });
    }
  }

  #enqueue(replicas: Replicas, entry: Entry): void {
    const queue = this.queues.get(replicas);
    if (queue) queue.push(entry);
    else this.queues.set(replicas, [entry]);
  }
}
