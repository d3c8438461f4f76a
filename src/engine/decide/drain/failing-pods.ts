/** Watches every pod on the new nodes, whoever put it there, and fails the pool whose image breaks a workload. */
import { nodeStateOf } from "../../model/node-state.ts";
import type { Pod } from "../../model/cluster.ts";
import { runsOnce } from "../../model/pod-kinds.ts";
import { isHealthy, podId, workloadIdOf } from "../../model/pods.ts";
import {
  hasContainerError,
  isRecurring,
  isSerious,
  FAILURE_GRACE_MS,
  type PodFailure,
} from "../../model/pod-failures.ts";
import type { PoolContext } from "../pool-context.ts";
import type { ReconcilePlan } from "../reconcile-plan.ts";
import { awaitsApproval } from "../gates/gates.ts";
import { pluralize, formatDuration } from "../../../lib/text.ts";
import {
  failsOnOldNodes,
  isFailureUnrelatedToNodes,
  dependencyOutageOf,
  poolOfCompletion,
  restartedOftenBefore,
  type AttributionContext,
  worksOnOldNodes,
} from "./failure-attribution.ts";
import { defaultMaxUnavailable } from "./budgets.ts";
import { awaitPodSoak, podsOnNewNodes } from "./slow-start.ts";
import { describePod, failPoolForPods } from "./fail-pool.ts";

/** One or two failed pods may be a Job's own bad luck. */
const FAILED_PODS_THRESHOLD = 3;

export interface NewNodeFailures {
  /** Pools on whose new nodes a pod is failing. */
  readonly failingPools: Set<PoolContext>;
  /** Describes the wait while a pod on a new node fails, and may only lack a workload that is moving. */
  awaitedDependency: string | undefined;
}

interface FailingPod {
  readonly pool: PoolContext;
  readonly pod: Pod;
  readonly failure: PodFailure;
}

function describeFailure({ restarts, readinessLosses }: PodFailure): string {
  if (restarts > 0) return `, after ${pluralize(restarts, "restart")}`;
  return readinessLosses > 1 ? `, and has lost its readiness ${readinessLosses} times` : "";
}

/** Only an image that replaces another can be compared with it. */
export const replacesImage = ({ hasNewTemplate, operation }: PoolContext): boolean =>
  hasNewTemplate && operation.previous !== undefined;

/** Returns undefined for a node that is down or still under its readiness checks, since that has its own timeout. */
function provenSince({ snapshot }: AttributionContext, { nodeName = "" }: Pod): number | undefined {
  const node = snapshot.cluster.nodes.get(nodeName);
  const nodeState = node?.ready ? nodeStateOf(node) : undefined;
  return nodeState?.step === "proving" ? undefined : nodeState?.since;
}

function watchFailingPod(context: AttributionContext, uid: string, failure: PodFailure): FailingPod[] {
  const { cluster, expectations } = context.snapshot;
  const pod = cluster.pods.get(uid);
  const pool = context.nodeSets.added.get(pod?.nodeName ?? "");
  const since = pod && provenSince(context, pod);
  if (!pod?.owner || !pool || pool.operation.rollback || since === undefined) return [];
  if (!replacesImage(pool) && !expectations.moves.has(pod.owner.id)) return [];
  return !pod.ready || (failure.lastAt >= since && watchForRepeatedFailure(pool, pod, failure))
    ? [{ pool, pod, failure }]
    : [];
}

/** Returns true while a pod that is Ready again is still watched, which lasts as long as a canary's soak. */
const watchForRepeatedFailure = (pool: PoolContext, pod: Pod, failure: PodFailure): boolean =>
  (isRecurring(failure) && !pool.plan.waitUntil(failure.lastAt + 2 * FAILURE_GRACE_MS)) ||
  (isSerious(failure) && !awaitPodSoak(pool, pod));

function checkAnyPodWorks(context: AttributionContext, pool: PoolContext): boolean {
  const {
    moves,
    history: { successes },
  } = context.snapshot.expectations;
  // A canary that is still soaking counts as working here, because its own failure would be noticed separately.
  const isCanary = (pod: Pod): boolean => isHealthy(pod) && moves.has(workloadIdOf(pod));
  return (
    podsOnNewNodes(pool).some((pod) => isCanary(pod) || awaitPodSoak(pool, pod)) ||
    successes.values().some((completions) => completions.some((each) => poolOfCompletion(context, each) === pool))
  );
}

/**
 * A revision that has run nowhere else may itself be broken, so it counts only while the image is still unconfirmed.
 */
const attributeToImage = (context: AttributionContext, { pool, pod }: FailingPod): boolean =>
  worksOnOldNodes(context, pod) ||
  (pod.restarts > 0 && replacesImage(pool) && (awaitsApproval(pool) || !checkAnyPodWorks(context, pool)));

function podsAttributedToImage(context: AttributionContext, failingPods: readonly FailingPod[]): FailingPod[] {
  const attributed: FailingPod[] = [];
  for (const failingPod of failingPods) if (attributeToImage(context, failingPod)) attributed.push(failingPod);
  return attributed;
}

function isBelowBudget({ snapshot: { cluster } }: AttributionContext, pod: Pod): boolean {
  const [budget] = cluster.budgetsOf(pod);
  const { healthy = 0, live = 0 } = cluster.replicas.get(workloadIdOf(pod)) ?? {};
  if (runsOnce(pod)) return false;
  return (
    healthy === 0 ||
    (budget ? cluster.healthyUnder(budget) < budget.required : live - healthy > defaultMaxUnavailable(live))
  );
}

/** A broken pod is not merely slow, so waiting for `readyTimeout` would only make the outage longer. */
function isBroken(context: AttributionContext, { pod, failure }: FailingPod): boolean {
  if (isRecurring(failure)) return true;
  const isCrashLooping = failure.restarts >= 2 && hasContainerError(pod);
  const isOutage = (): boolean =>
    failure.readinessLosses > 0 && isBelowBudget(context, pod) && !restartedOftenBefore(context, pod);
  return !pod.ready && (isCrashLooping || isOutage());
}

/** Leaves out the pods that may only lack a workload that the rollout has down, and records the wait for it. */
function excludeDependencyOutages(
  context: AttributionContext,
  plan: ReconcilePlan,
  failingPods: readonly FailingPod[],
  result: NewNodeFailures,
): FailingPod[] {
  const unexplained: FailingPod[] = [];
  for (const failingPod of failingPods) {
    const { pod, failure } = failingPod;
    const outage = dependencyOutageOf(context, pod, failure.lastAt);
    if (outage && pod.ready) continue;
    if (!outage || plan.waitUntil(outage.until)) unexplained.push(failingPod);
    else result.awaitedDependency ??= `${workloadIdOf(pod)} to recover, which may depend on ${outage.id}`;
  }
  return unexplained;
}

function checkWorkload(context: AttributionContext, failingPods: readonly FailingPod[], result: NewNodeFailures): void {
  const attributed = podsAttributedToImage(context, failingPods);
  const [first] = attributed;
  if (
    !first ||
    isFailureUnrelatedToNodes(
      context,
      first.pool,
      attributed.map(({ pod }) => pod),
    )
  )
    return;
  const { plan, spec } = first.pool;
  const id = workloadIdOf(first.pod);
  const hasLasted = plan.runTimer(`failing ${id}`, FAILURE_GRACE_MS);
  const unexplained = excludeDependencyOutages(context, plan, attributed, result);
  const broken = unexplained.find((failingPod) => isBroken(context, failingPod));
  const { pool, pod } = broken ?? unexplained.find((failingPod) => !failingPod.pod.ready) ?? unexplained[0] ?? {};
  if (!pool || !pod) return;
  result.failingPools.add(pool);
  const limitMs = spec.rollout.readyTimeout;
  const describe = (): string => `${id} to recover: ${describePod(pod)}`;
  const isOverdue =
    pool.plan.wait({
      reason: "PodsFailingOnNewNodes",
      key: `recover ${id}`,
      limitMs,
      needsAttention: true,
      describe,
    }) && !pod.ready;
  if (!isOverdue && !(broken && hasLasted)) return;
  const time = broken ? "" : ` within ${formatDuration(limitMs)}`;
  const record = broken ? describeFailure(broken.failure) : "";
  failPoolForPods(
    pool,
    [pod],
    `${id} did not recover${time} on the new nodes: ${describePod(pod)}${record}. Fix the image or the workload.`,
  );
}

/** Failed pods never restart, so they are counted instead. `least` failures suffice if no pod has worked at all. */
export function checkFailedPods(context: AttributionContext, pool: PoolContext, least = FAILED_PODS_THRESHOLD): void {
  const { failures, successes } = context.snapshot.expectations.history;
  const families = [...failures].flatMap(([family, completions]) => {
    const pods = completions.filter((each) => poolOfCompletion(context, each) === pool).map(({ pod }) => pod);
    const [first] = pods;
    const hasSucceeded = (): boolean => successes.get(family)?.some((each) => poolOfCompletion(context, each)) ?? false;
    return first && !failsOnOldNodes(context, pool, first) && !hasSucceeded() ? [pods] : [];
  });
  const isRegression = (pods: Pod[]): boolean =>
    pods.length >= FAILED_PODS_THRESHOLD && pods.some((pod) => worksOnOldNodes(context, pod));
  const all = families.flat();
  const failed = families.find(isRegression) ?? (all.length >= least && !checkAnyPodWorks(context, pool) ? all : []);
  const last = failed.at(-1);
  if (!last) return;
  const message =
    `${pluralize(failed.length, "pod")} failed on the new nodes, and none like them succeeded there. The last is pod ` +
    `${podId(last)} of ${workloadIdOf(last)}. Fix the image or the workload.`;
  failPoolForPods(pool, failed, message);
}

export function checkPodsOnNewNodes(context: AttributionContext, pools: readonly PoolContext[]): NewNodeFailures {
  const result: NewNodeFailures = { failingPools: new Set(), awaitedDependency: undefined };
  const failingPods = [...context.snapshot.expectations.history.podFailures]
    .flatMap(([uid, failure]) => watchFailingPod(context, uid, failure))
    .filter(({ pool }) => pools.includes(pool));
  for (const own of Map.groupBy(failingPods, ({ pod }) => workloadIdOf(pod)).values())
    checkWorkload(context, own, result);
  for (const pool of pools.filter(replacesImage)) checkFailedPods(context, pool);
  return result;
}
