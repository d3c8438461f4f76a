/** Decides which workload moves first, and which of its pods. */
import type { ClusterView, WorkloadPods } from "../../model/index/cluster-index.ts";
import type { Pod } from "../../model/cluster.ts";
import type { PoolContext } from "../pool-context.ts";
import type { EvictionCandidate, WorkloadBacklog } from "./eviction-backlog.ts";
import { runsOnce } from "../../model/pod-kinds.ts";
import { moveMsOf, movePaceOf, startMsOf } from "./move-pace.ts";
import { toleratesEveryTaint } from "./returning-pods.ts";
import { surgedSingleton } from "./singleton-surge.ts";
import type { SlowStartStage } from "./slow-start.ts";

const isStateful = (pod: Pod): boolean => pod.owner?.kind === "StatefulSet" || pod.claims.length > 0;

/** The risk is below 1 if the pod could fail on a new node without harm, and 2 or more if its move is an outage. */
export function riskOf({ snapshot, spec }: PoolContext, pod: Pod, { healthy }: WorkloadPods): number {
  if (!pod.owner || runsOnce(pod)) return 4;
  if (surgedSingleton(snapshot.cluster, spec.rollout, pod)) return 0.5;
  return (healthy < 2 ? 2 : 0) + Number(isStateful(pod));
}

interface OrderContext {
  readonly cluster: ClusterView;
  /** By node name. */
  readonly leaving: ReadonlyMap<string, unknown>;
}

export interface EvictionQueue extends WorkloadBacklog {
  readonly risk: number;
  readonly startMs: number;
  /** This is how long all of its pods on leaving nodes take to move, whether or not those nodes are draining yet. */
  readonly totalMoveMs: number;
  /** This is how long its pods on the draining nodes take. */
  readonly moveMs: number;
}

function queueOf(
  { cluster, leaving }: OrderContext,
  replicas: WorkloadPods,
  candidates: EvictionCandidate[],
): EvictionQueue[] {
  // An unready pod spends no budget while its siblings are healthy, and may be stuck once they are not.
  candidates.sort(({ pod: a }, { pod: b }) => Number(a.ready) - Number(b.ready) || (b.ordinal ?? 0) - (a.ordinal ?? 0));
  const { pod, drain } = candidates.at(-1) ?? {};
  if (!pod || !drain) return [];
  const startMs = startMsOf(candidates.map((candidate) => candidate.pod));
  let left = 0;
  for (const { nodeName = "", deletionDeadline } of replicas.pods)
    if (leaving.has(nodeName) && !deletionDeadline) left++;
  const pace = movePaceOf(cluster, pod, replicas, startMs);
  const [moveMs, totalMoveMs] = [moveMsOf(pace, candidates.length), moveMsOf(pace, left)];
  return [{ replicas, candidates, risk: riskOf(drain.pool, pod, replicas), startMs, moveMs, totalMoveMs }];
}

/** The scheduler favours the emptiest node, so a pod that tolerates every taint moves while the old nodes are still full. */
const mayReturn = ({ candidates, risk }: EvictionQueue): number =>
  Number(risk < 1 && candidates.some(({ pod }) => toleratesEveryTaint(pod)));

const longestFirst = (a: EvictionQueue, b: EvictionQueue): number =>
  mayReturn(b) - mayReturn(a) || b.moveMs - a.moveMs || b.totalMoveMs - a.totalMoveMs;

/** A pod is slow if it takes half as long again to start as the quickest one that could fail without harm. */
function slownessIn(queues: readonly EvictionQueue[]): (queue: EvictionQueue) => number {
  const quickest = queues.reduce(
    (least, { risk, startMs }) => (risk === 0 ? Math.min(least, startMs) : least),
    Infinity,
  );
  return ({ startMs }) => Number(startMs > 1.5 * quickest);
}

/**
 * The workload that takes longest to move goes first. The canary is instead a pod of low risk that starts quickly, and
 * so are the pods that follow the longest workload while the slow-start window is narrow, since each one widens it.
 */
export function prioritize(
  context: OrderContext,
  backlog: ReadonlyMap<WorkloadPods, EvictionCandidate[]>,
  stage: SlowStartStage,
): EvictionQueue[] {
  const queues = [...backlog].flatMap(([replicas, candidates]) => queueOf(context, replicas, candidates));
  queues.sort(longestFirst);
  if (stage === "wide") return queues;
  const isSlow = slownessIn(queues);
  if (stage === "canary")
    return queues.sort((a, b) => mayReturn(b) - mayReturn(a) || a.risk - b.risk || isSlow(a) - isSlow(b));
  const others = queues.splice(1).sort((a, b) => mayReturn(b) - mayReturn(a) || isSlow(a) - isSlow(b));
  return [...queues, ...others];
}
