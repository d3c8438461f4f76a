/** Waits whose length nobody can know are taken out of the rehearsal, and named beside the estimate. */
import { surgedSingleton } from "../decide/drain/singleton-surge.ts";
import { workOf } from "../decide/drain/drain-rules.ts";
import { duration, listed } from "../../lib/text.ts";
import type { Goal } from "../goal.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import type { ClusterChange, Pod } from "../model/cluster.ts";
import { isRecreated, workloadIdOf } from "../model/pods.ts";
import type { Change } from "./pool-change.ts";
import { journalFor, nameOf, type Scene, type Task } from "./snapshot.ts";

/** The model would spend a long soak reading an idle cloud, so the rest is added afterwards. */
const LONGEST_SOAK_MS = 10 * 60_000;

export interface Simplified {
  readonly scene: Scene;
  readonly tasks: readonly Task[];
  /** By pool. */
  readonly skippedSoakMs: ReadonlyMap<string, number>;
  readonly notCounted: readonly string[];
}

const workingPods = ({ goal, pods }: Change): Pod[] => pods.filter((pod) => workOf(goal.spec.rollout, pod));

/** The engine lets these pass only because an operator or a deadline will deal with them. */
function spentBudgets(cluster: ClusterView, { goal: { spec }, pods }: Change): string[] {
  const evicted = pods.filter((pod) => !workOf(spec.rollout, pod) && !surgedSingleton(cluster, spec.rollout, pod));
  const budgets = new Set(evicted.flatMap((pod) => cluster.budgetsOf(pod)));
  return [...budgets]
    .filter(({ allowed, expected, required }) => allowed === 0 && expected <= required)
    .map(({ id }) => id);
}

function skippedSoak(scene: Scene, goal: Goal): number {
  const since = journalFor(scene, goal)?.operation?.soakingSince ?? scene.now;
  return Math.max(0, since + goal.spec.rollout.soak - scene.now - LONGEST_SOAK_MS);
}

function unhindered(goal: Goal, skippedSoakMs: number): Goal {
  const { rollout } = goal.spec;
  const waits = { approval: false, windows: [], maxRunTime: undefined, soak: rollout.soak - skippedSoakMs };
  const work = { workTimeout: 0, onWorkTimeout: "evict", onFailure: "pause" } as const;
  return { ...goal, spec: { ...goal.spec, rollout: { ...rollout, ...waits, ...work } } };
}

function meetsGate({ goal: { spec, shape }, journal, leaving }: Change): boolean {
  const operation = journal?.operation;
  const isOnTrial = !operation?.rollback && shape !== undefined && shape.hash !== journal?.settled?.hash;
  return spec.rollout.approval && isOnTrial && leaving.length > 0 && !operation?.approval?.granted;
}

function describeWaits(change: Change, budgets: readonly string[]): string[] {
  const { goal, boots, leaving } = change;
  const { name, rollout, hooks } = goal.spec;
  const working = [...new Set(workingPods(change).map(workloadIdOf))].sort();
  const then = rollout.onWorkTimeout === "fail" ? "the rollout stops" : "they are evicted";
  const hasHooks = Object.entries(hooks).some(([event, list]) => event !== "notify" && list.length > 0);
  return [
    meetsGate(change) && `Pool ${name} waits after its canary until somebody runs "node-rollout resume ${name}".`,
    working.length > 0 &&
      `Pool ${name} waits for the pods of ${listed(working)} to finish. After ${duration(rollout.workTimeout)}, ${then}.`,
    budgets.length > 0 && `Pool ${name} waits until PodDisruptionBudget ${listed(budgets)} allows an eviction.`,
    hasHooks && boots + leaving.length > 0 && `Pool ${name} runs hooks, each of which is counted as one second.`,
  ].filter((text) => typeof text === "string");
}

export function simplify(scene: Scene, cluster: ClusterView, changes: readonly Change[]): Simplified {
  const finishing = new Set(changes.flatMap(workingPods).filter((pod) => !isRecreated(pod)));
  const spent = new Map(changes.map((change) => [change, spentBudgets(cluster, change)]));
  const lifted = new Set([...spent.values()].flat());
  const isLeftOut = (change: ClusterChange): boolean =>
    (change.kind === "pod" && finishing.has(change.object)) ||
    (change.kind === "budget" && lifted.has(change.object.id));
  const skippedSoakMs = new Map(changes.map((change) => [nameOf(change), skippedSoak(scene, change.goal)]));
  return {
    scene: { ...scene, objects: scene.objects.filter((change) => !isLeftOut(change)) },
    tasks: changes.map(({ goal, after }) => ({
      after,
      goal: unhindered(goal, skippedSoakMs.get(goal.spec.name) ?? 0),
    })),
    skippedSoakMs,
    notCounted: changes.flatMap((change) => describeWaits(change, spent.get(change) ?? [])),
  };
}
