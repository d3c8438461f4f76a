/** Times the changes that the engine has admitted, by a rehearsal of the cluster or of a sample of it. */
import { duration } from "../../lib/text.ts";
import { faultLine } from "../../lib/errors.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import { resolveAmount } from "../../config/schema/int-or-percent.ts";
import { chainsOf } from "./move-times.ts";
import { type Change, waveWidth } from "./pool-change.ts";
import { learnPace, type Pace } from "./timings.ts";
import type { PlanParts, PoolPlan } from "./plan.ts";
import { rehearse, type Take } from "./simulate.ts";
import { type Sample, sampleOf } from "./sample.ts";
import { groupsFor, journalFor, nameOf, type Scene } from "./snapshot.ts";
import { stage } from "./seed-simulation.ts";
import { evenWaves, secondsOf, spansOf, stintsOf, stretched, totalOf, wavesOf, windowWait } from "./timeline.ts";
import { simplify } from "./unknown-waits.ts";

/** The most that is played in full. The cost grows with each. */
export const LIMITS = { nodes: 50, pods: 1500, waves: 16 };
/** Above this many pods, decisions are further apart, though still many to a pod's start. */
const COARSE_FROM_PODS = 500;
const TICKS_PER_START = 40;
const SHORTEST_TICK_MS = 125;

export interface Estimate extends Required<Omit<PlanParts, "pools" | "parked" | "gaps">> {
  /** By pool. */
  readonly pools: Map<string, Partial<PoolPlan> & Pick<PoolPlan, "warnings">>;
}

interface Played {
  readonly scene: Scene;
  readonly cluster: ClusterView;
  readonly pace: Pace;
  readonly sample: Sample | undefined;
  readonly busyMs: ReadonlyMap<string, number>;
  readonly skippedSoakMs: ReadonlyMap<string, number>;
  /** The first server request. */
  readonly origin: number;
}

/** How many times over the pool's old nodes go through the same steps. */
function roundsOf(scene: Scene, change: Change): number {
  const { goal, leaving, boots } = change;
  const { maxDraining } = goal.spec.rollout;
  const byDefault = goal.spec.hooks.preDrain.length > 0 ? 1 : Infinity;
  const draining = maxDraining ? Math.max(1, resolveAmount(maxDraining, leaving.length, "up")) : byDefault;
  return Math.max(1, Math.ceil(boots / waveWidth(scene, change)), Math.ceil(leaving.length / draining));
}

/** The same for the sample, which has this share of the nodes, and of each limit that is more than one node. */
function roundsInSample(scene: Scene, change: Change, sample: Sample): number {
  const goal = sample.tasks.find((task) => nameOf(task) === nameOf(change))?.goal;
  const servers = (of: Scene): number => groupsFor(of, change.goal).reduce((sum, { size }) => sum + size, 0);
  const share = goal && servers(scene) > 0 ? servers(sample.scene) / servers(scene) : 1;
  const nodes = Math.max(1, Math.round(Math.max(change.boots, change.leaving.length) * share));
  const width = Math.max(change.boots, change.leaving.length) / roundsOf(scene, change);
  return Math.ceil(nodes / Math.max(1, Math.round(width * share)));
}

function paceOf(
  { cluster, busyMs, sample }: Played,
  chains: ReadonlyMap<string, number>,
  { pods }: Change,
): PoolPlan["pace"] {
  const times = [...chains].map(([id, ms]) => ({ id, ms: sample ? ms : (busyMs.get(id) ?? 0) }));
  const [slowest] = times.sort((a, b) => b.ms - a.ms);
  if (!slowest?.ms) return null;
  const own = pods.filter(({ owner }) => owner?.id === slowest.id);
  const [budget] = own.slice(0, 1).flatMap((pod) => cluster.budgetsOf(pod));
  return { workload: slowest.id, pods: own.length, seconds: secondsOf(slowest.ms), budget: budget?.id ?? null };
}

/** `delayMs`: how much later than in the rehearsal it starts. */
function timesOf(played: Played, change: Change, take: Take, delayMs: number) {
  const { scene, cluster, pace, sample, origin } = played;
  const chains = chainsOf(cluster, change.pods, pace);
  const began = Math.max(origin, take.phases[0]?.at ?? take.endedAt);
  const asPlayed = stintsOf(take, began);
  const stints = stretched(asPlayed, {
    skippedSoakMs: played.skippedSoakMs.get(nameOf(change)) ?? 0,
    rounds: roundsOf(scene, change),
    playedRounds: sample ? roundsInSample(scene, change, sample) : Infinity,
    chainMs: sample ? chains.values().reduce((most, ms) => Math.max(most, ms), 0) : 0,
  });
  const start = began - origin + delayMs;
  const lateMs = delayMs + totalOf(stints) - totalOf(asPlayed);
  const isBound = !change.journal?.operation?.rollback;
  const times = {
    estimatedSeconds: secondsOf(take.endedAt - origin + lateMs),
    timeline: spansOf(stints, start),
    waves: sample
      ? evenWaves(change.boots, waveWidth(scene, change), start, totalOf(stints))
      : wavesOf(take.requestedAt, origin - delayMs),
    pace: paceOf(played, chains, change),
  };
  const windowMs = isBound ? windowWait(stints, change.goal.spec.rollout.windows, scene.now + start) : 0;
  return { times, lateMs, windowMs, lengthMs: totalOf(stints) };
}

/**
 * What the rehearsal ran into, in the engine's own words. None of it is certain, since the model guesses at the labels
 * of new nodes, at the scheduler's choices, and at what operators and ailing pods do next.
 */
function reasonsToFail({ sample }: Played, { action }: Change, { outcome }: Take): string[] {
  if (!outcome) return ["It waits for a pool that may fail, and would then not be started."];
  if (outcome.kind === "done") return [];
  const rehearsal = `A rehearsal on a model of ${sample ? "part of " : ""}the cluster`;
  if (outcome.kind === "refused") {
    return outcome.faults.map((fault) => `${rehearsal} was refused, and the rollout may be too. ${faultLine(fault)}`);
  }
  // The later lines tell of evidence that only the model has saved.
  const [cause = ""] = outcome.message.split("\n");
  if (outcome.kind === "stopped") return [`${rehearsal} stopped midway, and the rollout may too. ${cause}`];
  if (action !== "rollBack") return [`${rehearsal} ended in a rollback, and the rollout may too. ${cause}`];
  return [`The run finishes the rollback that is under way, and then fails with its cause. ${cause}`];
}

function overrun({ goal: { spec } }: Change, lengthMs: number): string[] {
  const { maxRunTime = Infinity } = spec.rollout;
  if (lengthMs <= maxRunTime) return [];
  return [`With rollout.maxRunTime at ${duration(maxRunTime)}, this takes ${Math.ceil(lengthMs / maxRunTime)} runs.`];
}

/** A rollback that is under way has an end to forecast, though the run then fails. */
const reachesEnd = ({ action }: Change, { outcome }: Take): boolean =>
  outcome?.kind === "done" || (outcome?.kind === "rolledBack" && action === "rollBack");

const waitsForWindows = ({ goal, pods, action }: Change): boolean =>
  goal.spec.rollout.windows.length > 0 && pods.length > 0 && action !== "rollBack";

function gather(played: Played, changes: readonly Change[], takes: ReadonlyMap<string, Take>, into: Estimate): void {
  const late = new Map<string, number>();
  for (const change of changes) {
    const [name, take] = [nameOf(change), takes.get(nameOf(change))];
    if (!take) continue;
    const mayFail = reasonsToFail(played, change, take);
    const notices = played.sample ? [] : take.notices;
    if (!reachesEnd(change, take)) {
      into.pools.set(name, { mayFail, warnings: notices });
      continue;
    }
    const delayMs = Math.max(0, ...(change.after ?? []).map((leader) => late.get(leader) ?? 0));
    const { times, lateMs, windowMs, lengthMs } = timesOf(played, change, take, delayMs);
    late.set(name, lateMs);
    into.pools.set(name, { ...times, mayFail, warnings: [...notices, ...overrun(change, lengthMs)] });
    into.windowWaitSeconds = Math.max(into.windowWaitSeconds, secondsOf(windowMs));
    if (waitsForWindows(change))
      into.notCounted.push(`Pool ${name} starts drains only within its maintenance windows.`);
  }
}

function shareToPlay(scene: Scene, cluster: ClusterView, changes: readonly Change[], limits: typeof LIMITS): number {
  const rounds = Math.max(...changes.map((change) => roundsOf(scene, change)));
  const nodes =
    cluster.nodes.size + changes.reduce((sum, { boots, leaving }) => sum + Math.max(0, boots - leaving.length), 0);
  return Math.min(1, limits.nodes / nodes, limits.pods / cluster.pods.size, limits.waves / rounds);
}

export async function estimate(
  scene: Scene,
  cluster: ClusterView,
  changes: readonly Change[],
  { limits = LIMITS, signal }: { readonly limits?: typeof LIMITS; readonly signal?: AbortSignal } = {},
): Promise<Estimate> {
  const journals = [...changes.map(({ goal }) => journalFor(scene, goal)), ...scene.journals.values()];
  const pace = learnPace(
    cluster,
    journals.flatMap((journal) => journal?.timings ?? []),
    Math.min(...changes.map(({ goal }) => goal.spec.rollout.bootTimeout)),
  );
  const simple = simplify(scene, cluster, changes);
  const share = shareToPlay(scene, cluster, changes, limits);
  const chains = chainsOf(
    cluster,
    changes.flatMap(({ pods }) => pods),
    pace,
  );
  const sample = share < 1 ? sampleOf(scene, cluster, simple.tasks, { share, chains }) : undefined;
  const { scene: set, tasks } = sample ?? simple;
  const world = stage(
    set,
    tasks.map(({ goal }) => goal),
    pace,
  );
  const coarseTickMs = Math.max(SHORTEST_TICK_MS, pace.timing.podStartMs / TICKS_PER_START);
  const { takes, busyMs } = await rehearse(world, tasks, {
    signal,
    tickMs: world.store.pods.size > COARSE_FROM_PODS ? coarseTickMs : undefined,
    poolOfGroup: new Map(
      changes.flatMap(({ goal }) => groupsFor(scene, goal).map(({ name }) => [name, goal.spec.name])),
    ),
  });

  const requests = [...takes.values()].flatMap(({ requestedAt }) => requestedAt.slice(0, 1));
  const isUnderWay = changes.some(({ goal }) => journalFor(scene, goal)?.operation);
  const origin = isUnderWay || requests.length === 0 ? 0 : Math.min(...requests);
  const movesAny = changes.some(({ boots, leaving }) => boots + leaving.length > 0) || isUnderWay;
  const assumptions = movesAny
    ? [...pace.assumptions, "Every new node and moved pod comes up, and the control plane keeps pace."]
    : [];
  if (sample && movesAny) {
    assumptions.push(
      `Times are scaled up from a sample of ${sample.nodes} of ${cluster.nodes.size} nodes and ${sample.pods} of ` +
        `${cluster.pods.size} pods. Refusals are checked on all of them, but a drain that stalls later may be missed.`,
    );
  }
  const result: Estimate = {
    pools: new Map(),
    windowWaitSeconds: 0,
    notCounted: [...simple.notCounted],
    assumptions,
  };
  gather({ scene, cluster, pace, sample, busyMs, skippedSoakMs: simple.skippedSoakMs, origin }, changes, takes, result);
  return result;
}
