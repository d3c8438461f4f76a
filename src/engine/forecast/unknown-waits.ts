/** Takes waits of unknown length out of the simulation, and describes them for the plan to list beside its estimate. */
import { surgedSingleton } from "../decide/drain/singleton-surge.ts";
import { guardsItsNode, isExhausted } from "../decide/drain/budgets.ts";
import { completionWaitOf } from "../decide/drain/completion-waits.ts";
import { formatDuration, formatList } from "../../lib/text.ts";
import type { Goal } from "../goal.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import type { ClusterChange, Pod } from "../model/cluster.ts";
import { isNodeAgent } from "../model/pod-kinds.ts";
import { isRecreated, workloadIdOf } from "../model/pods.ts";
import { zoneOf } from "../model/topology.ts";
import type { PoolChange } from "./pool-change.ts";
import {
  journalFor,
  poolNameOf,
  type ForecastSnapshot,
  type ForecastRequest,
  withRolloutSettings,
} from "./snapshot.ts";

/** Simulating a long soak would only poll an idle cloud, so the time beyond this is added afterwards. */
const LONGEST_SOAK_MS = 10 * 60_000;

export interface WithoutUnknownWaits {
  readonly snapshot: ForecastSnapshot;
  readonly poolRequests: readonly ForecastRequest[];
  /** By pool. */
  readonly skippedSoakMs: ReadonlyMap<string, number>;
  readonly notCounted: readonly string[];
}

const workingPods = ({ goal, pods }: PoolChange): Pod[] =>
  pods.filter((pod) => completionWaitOf(goal.spec.rollout, pod));

/**
 * Lists the budgets that allow no eviction. They passed preflight only because an operator or a deadline will deal with
 * them.
 */
function exhaustedBudgets(cluster: ClusterView, { goal: { spec }, pods }: PoolChange): string[] {
  const evicted = pods.filter((pod) => !surgedSingleton(cluster, spec.rollout, pod));
  const holding = evicted.flatMap((pod) => {
    const budgets = cluster.budgetsOf(pod);
    const work = completionWaitOf(spec.rollout, pod);
    const isAwaited = work !== undefined && work.stall === undefined;
    return isAwaited && !guardsItsNode(cluster, pod)
      ? []
      : budgets.filter((each) => budgets.length > 1 || isExhausted(each));
  });
  return [...new Set(holding.map(({ id }) => id))];
}

function skippedSoak(snapshot: ForecastSnapshot, goal: Goal): number {
  const since = journalFor(snapshot, goal)?.operation?.soakingSince ?? snapshot.now;
  return Math.max(0, since + goal.spec.rollout.soak - snapshot.now - LONGEST_SOAK_MS);
}

const soakCountOf = ({ goal, leaving }: PoolChange): number =>
  goal.spec.rollout.byZone && !goal.spec.controlPlane ? new Set(leaving.map(zoneOf)).size : 1;

/** The simulation lacks the budgets that make nodes drain one at a time, so it gets that limit as a setting. */
function withoutWaits(cluster: ClusterView, { goal, pods }: PoolChange, skippedSoakMs: number): Goal {
  const { rollout } = goal.spec;
  const isGuarded = pods.some((pod) => guardsItsNode(cluster, pod));
  const simulated: typeof rollout = {
    ...rollout,
    maxDraining: rollout.maxDraining ?? (isGuarded ? { count: 1 } : undefined),
    approval: false,
    windows: [],
    maxRunTime: undefined,
    soak: rollout.soak - skippedSoakMs,
    workTimeout: 0,
    onWorkTimeout: "evict",
    onFailure: "pause",
  };
  return withRolloutSettings(goal, simulated);
}

function needsApproval({ goal, journal, leaving }: PoolChange): boolean {
  if (goal.kind !== "apply") return false;
  const { spec, template } = goal;
  const operation = journal?.operation;
  const isNewGeneration = !operation?.rollback && template.hash !== journal?.settled?.hash;
  return spec.rollout.approval && isNewGeneration && leaving.length > 0 && !operation?.approval?.granted;
}

function describeWaits(change: PoolChange, budgets: readonly string[]): string[] {
  const { goal, serversToCreate, leaving } = change;
  const { name, rollout, hooks } = goal.spec;
  const awaited = workingPods(change).filter((pod) => completionWaitOf(rollout, pod)?.stall === undefined);
  const working = [...new Set(awaited.map(workloadIdOf))].sort();
  const then = rollout.onWorkTimeout === "fail" ? "the rollout stops" : "they are evicted";
  const hasHooks = Object.entries(hooks).some(([event, list]) => event !== "notify" && list.length > 0);
  return [
    needsApproval(change) && `Pool ${name} waits after its canary until somebody runs "node-rollout resume ${name}".`,
    working.length > 0 &&
      `Pool ${name} waits for the pods of ${formatList(working)} to finish. After ${formatDuration(rollout.workTimeout)}, ${then}.`,
    budgets.length > 0 && `Pool ${name} waits until PodDisruptionBudget ${formatList(budgets)} allows an eviction.`,
    hasHooks &&
      serversToCreate + leaving.length > 0 &&
      `Pool ${name} runs hooks, each of which is counted as one second.`,
  ].filter((text) => typeof text === "string");
}

export function removeUnknownWaits(
  snapshot: ForecastSnapshot,
  cluster: ClusterView,
  changes: readonly PoolChange[],
): WithoutUnknownWaits {
  // The model has no operator, and would make a node's own pods again on other nodes.
  const finishing = new Set([
    ...changes.flatMap(workingPods).filter((pod) => !isRecreated(pod)),
    ...changes.flatMap(({ pods }) => pods.filter(isNodeAgent)),
  ]);
  const exhausted = new Map(changes.map((change) => [change, exhaustedBudgets(cluster, change)]));
  const ignoredBudgets = new Set([...exhausted.values()].flat());
  const isLeftOut = (change: ClusterChange): boolean =>
    (change.kind === "pod" && finishing.has(change.object)) ||
    (change.kind === "budget" && ignoredBudgets.has(change.object.id));
  const skippedInAll = (change: PoolChange): number => skippedSoak(snapshot, change.goal) * soakCountOf(change);
  return {
    snapshot: { ...snapshot, objects: snapshot.objects.filter((change) => !isLeftOut(change)) },
    poolRequests: changes.map((change) => ({
      after: change.after,
      goal: withoutWaits(cluster, change, skippedSoak(snapshot, change.goal)),
    })),
    skippedSoakMs: new Map(changes.map((change) => [poolNameOf(change), skippedInAll(change)])),
    notCounted: changes.flatMap((change) => describeWaits(change, exhausted.get(change) ?? [])),
  };
}
