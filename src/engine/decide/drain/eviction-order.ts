/** Decides which workload moves first, and which of its pods. */
import type { ClusterView, WorkloadPods } from "../../model/index/cluster-index.ts";
import type { Pod } from "../../model/cluster.ts";
import type { PoolContext } from "../pool-context.ts";
import type { EvictionCandidate } from "./eviction-backlog.ts";
import { runsOnce } from "../../model/pod-kinds.ts";
import { defaultMaxUnavailable } from "./budgets.ts";
import { toleratesEveryTaint } from "./returning-pods.ts";
import { surgedSingleton } from "./singleton-surge.ts";

/** Pod times come in whole seconds, so shorter ones are mostly noise. */
const MIN_START_MS = 5000;
const MAX_START_MS = 30 * 60_000;
/** A StatefulSet's pod must stop before its replacement starts. */
const STOP_FACTOR = 1.4;

const isStateful = (pod: Pod): boolean => pod.owner?.kind === "StatefulSet" || pod.claims.length > 0;

/** The risk is below 1 if the pod could fail on a new node without harm, and 2 or more if its move is an outage. */
export function riskOf({ snapshot, spec }: PoolContext, pod: Pod, { healthy }: WorkloadPods): number {
  if (!pod.owner || runsOnce(pod)) return 4;
  if (surgedSingleton(snapshot.cluster, spec.rollout, pod)) return 0.5;
  return (healthy < 2 ? 2 : 0) + Number(isStateful(pod));
}

const startMsOf = ({ createdAt, readyChangedAt }: Pod): number =>
  Math.min(MAX_START_MS, Math.max(MIN_START_MS, readyChangedAt - createdAt));

interface OrderContext {
  readonly cluster: ClusterView;
  /** By node name. */
  readonly leaving: ReadonlyMap<string, unknown>;
}

export interface EvictionQueue {
  readonly replicas: WorkloadPods;
  readonly candidates: readonly EvictionCandidate[];
  readonly risk: number;
  readonly startMs: number;
  /** This is how long all of its pods on leaving nodes take to move, whether or not those nodes are draining yet. */
  readonly totalMoveMs: number;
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
  const [budget] = cluster.budgetsOf(pod);
  const allowed = budget ? Math.max(1, budget.expected - budget.required) : defaultMaxUnavailable(replicas.live);
  const atOnce = cluster.workloads.get(replicas.id)?.ordered ? 1 : allowed;
  // The quickest start is used, because a pod may have waited for a node or been unready since it started.
  const startMs = candidates.reduce(
    (least, candidate) => (candidate.pod.ready ? Math.min(least, startMsOf(candidate.pod)) : least),
    MAX_START_MS,
  );
  let left = 0;
  for (const { nodeName = "", deletionDeadline } of replicas.pods)
    if (leaving.has(nodeName) && !deletionDeadline) left++;
  // For example, 6 pods that move 2 at a time and start in 10 s take 30 s, or 42 s in a StatefulSet.
  const totalMoveMs = Math.ceil(left / atOnce) * startMs * (pod.ordinal === undefined ? 1 : STOP_FACTOR);
  return [{ replicas, candidates, risk: riskOf(drain.pool, pod, replicas), startMs, totalMoveMs }];
}

/** The scheduler favours the emptiest node, so a pod that tolerates every taint moves while the old nodes are still full. */
const mayReturn = ({ candidates, risk }: EvictionQueue): number =>
  Number(risk < 1 && candidates.some(({ pod }) => toleratesEveryTaint(pod)));

/** The workload that takes longest to move goes first. The canary is instead a pod of low risk that starts quickly. */
export function prioritize(
  context: OrderContext,
  backlog: ReadonlyMap<WorkloadPods, EvictionCandidate[]>,
  needsCanary: boolean,
): EvictionQueue[] {
  const queues = [...backlog].flatMap(([replicas, candidates]) => queueOf(context, replicas, candidates));
  if (!needsCanary) return queues.sort((a, b) => mayReturn(b) - mayReturn(a) || b.totalMoveMs - a.totalMoveMs);
  const quickest = queues.reduce(
    (least, { risk, startMs }) => (risk === 0 ? Math.min(least, startMs) : least),
    Infinity,
  );
  const isSlow = ({ startMs }: EvictionQueue): number => Number(startMs > 1.5 * quickest);
  return queues.sort(
    (a, b) => mayReturn(b) - mayReturn(a) || a.risk - b.risk || isSlow(a) - isSlow(b) || b.totalMoveMs - a.totalMoveMs,
  );
}
