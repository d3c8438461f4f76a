/** Watches every pod on the new nodes, whoever put it there, and fails the pool whose image breaks a workload. */
import { markOf } from "../../model/node-state.ts";
import type { Pod } from "../../model/cluster.ts";
import { isHealthy, podId, workloadIdOf } from "../../model/pods.ts";
import { hasFault, isRecurring, isSerious, PATIENCE_MS, type Setback } from "../../model/pod-failures.ts";
import type { Pool } from "../pool-context.ts";
import { awaitsApproval } from "../gates/gates.ts";
import { counted, duration } from "../../../lib/text.ts";
import {
  failsOnOldNodes,
  isIllByItself,
  outageBehind,
  poolOfCompletion,
  restartsByHabit,
  type Scene,
  worksOnOldNodes,
} from "./failure-attribution.ts";
import { paceOf } from "./eviction-order.ts";
import { hasSoaked, podsOnNewNodes } from "./slow-start.ts";

/** One or two may be a Job's own bad luck. */
const FAILED_PODS = 3;

export interface Suspicion {
  /** Pools on whose new nodes a pod is failing. */
  readonly alarmed: Set<Pool>;
  /** Set while a pod fails there that may only lack a workload that is moving: that wait, in words. */
  awaitedDependency: string | undefined;
}

interface Suspect {
  readonly pool: Pool;
  readonly pod: Pod;
  readonly setback: Setback;
}

export const describePod = (pod: Pod): string =>
  `pod ${podId(pod)} ${pod.ready ? "keeps failing" : "is not Ready"}${pod.nodeName ? ` on node ${pod.nodeName}` : ""}` +
  (pod.trouble ? ` (${pod.trouble})` : "");

function describeSetback({ restarts, relapses }: Setback): string {
  if (restarts > 0) return `, after ${counted(restarts, "restart")}`;
  return relapses > 1 ? `, and has lost its readiness ${relapses} times` : "";
}

export function failFor(pool: Pool, pods: readonly Pod[], message: string): void {
  const names = new Set(pods.map(({ nodeName }) => nodeName));
  const servers = pool.roster.staying.flatMap(({ node, member }) => (node && names.has(node.name) ? member : []));
  pool.plan.fail(message, "configured", { servers, pods });
}

/** Only an image that replaces another can be compared with it. */
export const replacesImage = ({ onTrial, operation }: Pool): boolean => onTrial && operation.previous !== undefined;

/** Undefined for a node that is down or not proven yet, which has a clock of its own. */
function provenSince({ snapshot }: Scene, { nodeName = "" }: Pod): number | undefined {
  const node = snapshot.cluster.nodes.get(nodeName);
  const mark = node?.ready ? markOf(node) : undefined;
  return mark?.step === "proving" ? undefined : mark?.since;
}

function suspectOf(scene: Scene, uid: string, setback: Setback): Suspect[] {
  const { cluster, traffic } = scene.snapshot;
  const pod = cluster.pods.get(uid);
  const pool = scene.terrain.fresh.get(pod?.nodeName ?? "");
  const since = pod && provenSince(scene, pod);
  if (!pod?.owner || !pool || pool.operation.rollback || since === undefined) return [];
  if (!replacesImage(pool) && !traffic.moves.has(pod.owner.id)) return [];
  return !pod.ready || (setback.lastAt >= since && mayFailAgain(pool, pod, setback)) ? [{ pool, pod, setback }] : [];
}

/** A pod that is Ready again has to stay so for as long as a canary. */
const mayFailAgain = (pool: Pool, pod: Pod, setback: Setback): boolean =>
  (isRecurring(setback) && !pool.plan.hasCome(setback.lastAt + 2 * PATIENCE_MS)) ||
  (isSerious(setback) && !hasSoaked(pool, pod));

function hasRunAnything(scene: Scene, pool: Pool): boolean {
  const {
    moves,
    history: { successes },
  } = scene.snapshot.traffic;
  // A canary that is still soaking will give its own verdict.
  const isCanary = (pod: Pod): boolean => isHealthy(pod) && moves.has(workloadIdOf(pod));
  return (
    podsOnNewNodes(pool).some((pod) => isCanary(pod) || hasSoaked(pool, pod)) ||
    successes.values().some((completions) => completions.some((each) => poolOfCompletion(scene, each) === pool))
  );
}

/** A revision that has run nowhere else may be broken in itself. It counts only while the image is being tried. */
const countsAgainstImage = (scene: Scene, { pool, pod }: Suspect): boolean =>
  worksOnOldNodes(scene, pod) ||
  (pod.restarts > 0 && replacesImage(pool) && (awaitsApproval(pool) || !hasRunAnything(scene, pool)));

function isBelowBudget({ snapshot: { cluster } }: Scene, pod: Pod): boolean {
  const [budget] = cluster.budgetsOf(pod);
  const { healthy = 0, live = 0 } = cluster.replicas.get(workloadIdOf(pod)) ?? {};
  if (pod.owner?.kind === "Job") return false;
  return healthy === 0 || (budget ? cluster.healthyUnder(budget) < budget.required : live - healthy > paceOf(live));
}

/** Not merely slow: waiting for `readyTimeout` would only make the outage longer. */
function isBroken(scene: Scene, { pod, setback }: Suspect): boolean {
  if (isRecurring(setback)) return true;
  const isCrashLooping = setback.restarts >= 2 && hasFault(pod);
  const isOutage = (): boolean => setback.relapses > 0 && isBelowBudget(scene, pod) && !restartsByHabit(scene, pod);
  return !pod.ready && (isCrashLooping || isOutage());
}

function judgeWorkload(scene: Scene, suspects: readonly Suspect[], suspicion: Suspicion): void {
  const blamed = suspects.filter((suspect) => countsAgainstImage(scene, suspect));
  const [first] = blamed;
  if (
    !first ||
    isIllByItself(
      scene,
      first.pool,
      blamed.map(({ pod }) => pod),
    )
  )
    return;
  const { plan, spec } = first.pool;
  const id = workloadIdOf(first.pod);
  const hasLasted = plan.elapses(`failing ${id}`, PATIENCE_MS);
  const unexplained = blamed.filter(({ pod, setback }) => {
    const outage = outageBehind(scene, pod, setback.lastAt);
    if (!outage || pod.ready) return !outage;
    if (plan.hasCome(outage.until)) return true;
    suspicion.awaitedDependency ??= `${id} to recover, which may depend on ${outage.id}`;
    return false;
  });
  const broken = unexplained.find((suspect) => isBroken(scene, suspect));
  const { pool, pod } = broken ?? unexplained.find((suspect) => !suspect.pod.ready) ?? unexplained[0] ?? {};
  if (!pool || !pod) return;
  suspicion.alarmed.add(pool);
  const limitMs = spec.rollout.readyTimeout;
  const describe = (): string => `${id} to recover: ${describePod(pod)}`;
  const isOverdue = pool.plan.wait({ key: `relapse ${id}`, limitMs, pressing: true, describe }) && !pod.ready;
  if (!isOverdue && !(broken && hasLasted)) return;
  const time = broken ? "" : ` within ${duration(limitMs)}`;
  const record = broken ? describeSetback(broken.setback) : "";
  failFor(
    pool,
    [pod],
    `${id} did not recover${time} on the new nodes: ${describePod(pod)}${record}. Fix the image or the workload.`,
  );
}

/** Pods that end as Failed never restart, so they are counted. `least` will do where nothing has worked at all. */
export function judgeCompletions(scene: Scene, pool: Pool, least = FAILED_PODS): void {
  const { failures, successes } = scene.snapshot.traffic.history;
  const families = [...failures].flatMap(([family, completions]) => {
    const pods = completions.filter((each) => poolOfCompletion(scene, each) === pool).map(({ pod }) => pod);
    const [first] = pods;
    const hasSucceeded = (): boolean => successes.get(family)?.some((each) => poolOfCompletion(scene, each)) ?? false;
    return first && !failsOnOldNodes(scene, pool, first) && !hasSucceeded() ? [pods] : [];
  });
  const isRegression = (pods: Pod[]): boolean =>
    pods.length >= FAILED_PODS && pods.some((pod) => worksOnOldNodes(scene, pod));
  const all = families.flat();
  const failed = families.find(isRegression) ?? (all.length >= least && !hasRunAnything(scene, pool) ? all : []);
  const last = failed.at(-1);
  if (!last) return;
  const message =
    `${counted(failed.length, "pod")} failed on the new nodes, and none like them succeeded there. The last is pod ` +
    `${podId(last)} of ${workloadIdOf(last)}. Fix the image or the workload.`;
  failFor(pool, failed, message);
}

export function judgeNewNodes(scene: Scene, pools: readonly Pool[]): Suspicion {
  const suspicion: Suspicion = { alarmed: new Set(), awaitedDependency: undefined };
  const suspects = [...scene.snapshot.traffic.history.setbacks]
    .flatMap(([uid, setback]) => suspectOf(scene, uid, setback))
    .filter(({ pool }) => pools.includes(pool));
  for (const own of Map.groupBy(suspects, ({ pod }) => workloadIdOf(pod)).values())
    judgeWorkload(scene, own, suspicion);
  for (const pool of pools.filter(replacesImage)) judgeCompletions(scene, pool);
  return suspicion;
}
