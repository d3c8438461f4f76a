/** Estimates how long the changes that passed preflight will take, by simulating the cluster or a sample of it. */
import { growsItsWaves } from "../decide/bounds.ts";
import { templateOf } from "../goal.ts";
import { formatDuration } from "../../lib/text.ts";
import { formatFieldError, type Problem } from "../../lib/errors.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import { resolveIntOrPercent } from "../../config/schema/int-or-percent.ts";
import { minMoveTimesOf } from "./move-times.ts";
import { type PoolChange, splitIntoWaves, waveSize, waveSizes } from "./pool-change.ts";
import { estimateTimings, type EstimatedTimings } from "./timings.ts";
import type { PlanParts, PlanWarning, PoolPlan } from "./plan.ts";
import { simulate, type SimulatedPoolRun } from "./simulate.ts";
import { type ClusterSample, sampleCluster } from "./sample.ts";
import { groupsFor, journalFor, poolNameOf, type ForecastSnapshot } from "./snapshot.ts";
import { seedSimulation } from "./seed-simulation.ts";
import {
  evenWaves,
  secondsOf,
  spansOf,
  phaseDurationsOf,
  extrapolate,
  totalMsOf,
  wavesOf,
  windowWaitMs,
} from "./timeline.ts";
import { removeUnknownWaits } from "./unknown-waits.ts";

/** A larger rollout is simulated on a sample, because the cost grows with each of these. */
export const SIMULATION_LIMITS = { nodes: 50, pods: 1500, waves: 16 };
/** Above this many pods the simulated engine decides less often: `TICKS_PER_START` times during a pod's start. */
const COARSE_FROM_PODS = 500;
const TICKS_PER_START = 40;
const SHORTEST_TICK_MS = 125;

interface PoolEstimate {
  /** A pool that does not reach its end has no times. */
  readonly times?: Pick<PoolPlan, "estimatedSeconds" | "timeline" | "waves" | "pace">;
  readonly mayFail: readonly Problem[];
  readonly warnings: readonly PlanWarning[];
}

export interface Estimate extends Required<Omit<PlanParts, "pools" | "parked" | "gaps">> {
  /** By pool. */
  readonly pools: Map<string, PoolEstimate>;
}

interface SimulationRun {
  readonly snapshot: ForecastSnapshot;
  readonly cluster: ClusterView;
  readonly timings: EstimatedTimings;
  readonly sample: ClusterSample | undefined;
  readonly busyMs: ReadonlyMap<string, number>;
  readonly skippedSoakMs: ReadonlyMap<string, number>;
  /** The simulated time of the first server request, from which the plan's times count. */
  readonly origin: number;
}

/**
 * Counts how many times the rollout repeats its steps. For example, 20 nodes in waves of 5 take 4 rounds, or 10 rounds
 * if `maxDraining` is 2.
 */
function roundsOf(snapshot: ForecastSnapshot, change: PoolChange): number {
  const { goal, leaving } = change;
  const { maxDraining } = goal.spec.rollout;
  const byDefault = goal.spec.hooks.preDrain.length > 0 ? 1 : Infinity;
  const draining = maxDraining ? Math.max(1, resolveIntOrPercent(maxDraining, leaving.length, "up")) : byDefault;
  return Math.max(1, waveSizes(snapshot, change).length, Math.ceil(leaving.length / draining));
}

/**
 * Counts the rounds of the sample, in which both the pool and its limits are scaled down. For example, 200 nodes in 10
 * rounds go 20 at a time. A sample of a tenth has 20 nodes that go 2 at a time, so it takes 10 rounds too. If the 200
 * go singly, the limit cannot shrink, and the sample takes 20 rounds in place of 200.
 */
function roundsInSample(snapshot: ForecastSnapshot, change: PoolChange, sample: ClusterSample): number {
  const goal = sample.poolRequests.find((request) => poolNameOf(request) === poolNameOf(change))?.goal;
  const servers = (of: ForecastSnapshot): number => groupsFor(of, change.goal).reduce((sum, { size }) => sum + size, 0);
  const share = goal && servers(snapshot) > 0 ? servers(sample.snapshot) / servers(snapshot) : 1;
  const nodes = Math.max(1, Math.round(Math.max(change.serversToCreate, change.leaving.length) * share));
  const rounds = roundsOf(snapshot, change);
  const scaled = (width: number): number => Math.max(1, Math.round(width * share));
  if (rounds === waveSizes(snapshot, change).length && growsItsWaves(change.goal, templateOf(change.goal)))
    return splitIntoWaves(change, nodes, scaled(waveSize(snapshot, change))).length;
  return Math.ceil(nodes / scaled(Math.max(change.serversToCreate, change.leaving.length) / rounds));
}

function slowestWorkloadOf(
  { cluster, busyMs, sample }: SimulationRun,
  minMoveMs: ReadonlyMap<string, number>,
  { pods }: PoolChange,
): PoolPlan["pace"] {
  const times = [...minMoveMs].map(([id, ms]) => ({ id, ms: sample ? ms : (busyMs.get(id) ?? 0) }));
  const [slowest] = times.sort((a, b) => b.ms - a.ms);
  if (!slowest?.ms) return null;
  const own = pods.filter(({ owner }) => owner?.id === slowest.id);
  const [budget] = own.slice(0, 1).flatMap((pod) => cluster.budgetsOf(pod));
  return { workload: slowest.id, pods: own.length, seconds: secondsOf(slowest.ms), budget: budget?.id ?? null };
}

/**
 * `delayMs` is how much later the pool starts than it did in the simulation, because the pools before it were scaled
 * up.
 */
function timesOf(run: SimulationRun, change: PoolChange, poolRun: SimulatedPoolRun, delayMs: number) {
  const { snapshot, cluster, timings, sample, origin } = run;
  const minMoveMs = minMoveTimesOf(cluster, change.pods, timings);
  const began = Math.max(origin, poolRun.phases[0]?.at ?? poolRun.endedAt);
  const simulatedPhases = phaseDurationsOf(poolRun, began);
  const phases = extrapolate(simulatedPhases, {
    skippedSoakMs: run.skippedSoakMs.get(poolNameOf(change)) ?? 0,
    rounds: roundsOf(snapshot, change),
    simulatedRounds: sample ? roundsInSample(snapshot, change, sample) : Infinity,
    slowestWorkloadMs: sample ? minMoveMs.values().reduce((most, ms) => Math.max(most, ms), 0) : 0,
  });
  const start = began - origin + delayMs;
  const lateMs = delayMs + totalMsOf(phases) - totalMsOf(simulatedPhases);
  const obeysWindows = !change.journal?.operation?.rollback;
  const times = {
    estimatedSeconds: secondsOf(poolRun.endedAt - origin + lateMs),
    timeline: spansOf(phases, start),
    waves: sample
      ? evenWaves(waveSizes(snapshot, change), start, totalMsOf(phases))
      : wavesOf(poolRun.requestedAt, origin - delayMs, timings.timing.bootMs),
    pace: slowestWorkloadOf(run, minMoveMs, change),
  };
  const windowMs = obeysWindows ? windowWaitMs(phases, change.goal.spec.rollout.windows, snapshot.now + start) : 0;
  return { times, lateMs, windowMs, lengthMs: totalMsOf(phases) };
}

/**
 * Lists the failures that the simulation ran into. None is certain, because the model guesses at the labels of new
 * nodes, at the scheduler's choices, and at what operators and unhealthy pods do next.
 */
function reasonsToFail({ sample }: SimulationRun, { action }: PoolChange, { outcome }: SimulatedPoolRun): Problem[] {
  if (!outcome) {
    return [
      { reason: "WaitingForDependency", message: "It waits for a pool that may fail, and would then not be started." },
    ];
  }
  if (outcome.kind === "done") return [];
  const subject = `A dry run on a model of ${sample ? "part of " : ""}the cluster`;
  if (outcome.kind === "refused") {
    return outcome.fieldErrors.map((fieldError) => ({
      reason: fieldError.reason ?? "InvalidConfig",
      message: `${subject} was refused, and the rollout may be too. ${formatFieldError(fieldError)}`,
    }));
  }
  // The later lines point to a diagnostics file, which exists only in the simulation.
  const [cause = ""] = outcome.message.split("\n");
  const warning = (summary: string): Problem[] => [{ reason: outcome.reason, message: `${summary} ${cause}` }];
  if (outcome.kind === "stopped") return warning(`${subject} stopped midway, and the rollout may too.`);
  if (action !== "rollBack") return warning(`${subject} ended in a rollback, and the rollout may too.`);
  return warning("The run finishes the rollback that is under way, and then fails with its cause.");
}

function maxRunTimeWarnings({ goal: { spec } }: PoolChange, lengthMs: number): Problem[] {
  const { maxRunTime = Infinity } = spec.rollout;
  if (lengthMs <= maxRunTime) return [];
  const message = `With rollout.maxRunTime at ${formatDuration(maxRunTime)}, this takes ${Math.ceil(lengthMs / maxRunTime)} runs.`;
  return [{ reason: "Interrupted", message }];
}

/** A rollback that is under way can be timed to its end, although the run then fails. */
const reachesEnd = ({ action }: PoolChange, { outcome }: SimulatedPoolRun): boolean =>
  outcome?.kind === "done" || (outcome?.kind === "rolledBack" && action === "rollBack");

const waitsForWindows = ({ goal, pods, action }: PoolChange): boolean =>
  goal.spec.rollout.windows.length > 0 && pods.length > 0 && action !== "rollBack";

function collectEstimates(
  run: SimulationRun,
  changes: readonly PoolChange[],
  poolRuns: ReadonlyMap<string, SimulatedPoolRun>,
  into: Estimate,
): void {
  const late = new Map<string, number>();
  for (const change of changes) {
    const [name, poolRun] = [poolNameOf(change), poolRuns.get(poolNameOf(change))];
    if (!poolRun) continue;
    const mayFail = reasonsToFail(run, change, poolRun);
    const notices = run.sample ? [] : poolRun.notices;
    if (!reachesEnd(change, poolRun)) {
      into.pools.set(name, { mayFail, warnings: notices });
      continue;
    }
    const delayMs = Math.max(0, ...(change.after ?? []).map((dependency) => late.get(dependency) ?? 0));
    const { times, lateMs, windowMs, lengthMs } = timesOf(run, change, poolRun, delayMs);
    late.set(name, lateMs);
    into.pools.set(name, {
      times,
      mayFail,
      warnings: [...notices, ...maxRunTimeWarnings(change, lengthMs)],
    });
    into.windowWaitSeconds = Math.max(into.windowWaitSeconds, secondsOf(windowMs));
    if (waitsForWindows(change))
      into.notCounted.push(`Pool ${name} starts drains only within its maintenance windows.`);
  }
}

function shareToSimulate(
  snapshot: ForecastSnapshot,
  cluster: ClusterView,
  changes: readonly PoolChange[],
  limits: typeof SIMULATION_LIMITS,
): number {
  const rounds = Math.max(...changes.map((change) => roundsOf(snapshot, change)));
  const nodes =
    cluster.nodes.size +
    changes.reduce((sum, { serversToCreate, leaving }) => sum + Math.max(0, serversToCreate - leaving.length), 0);
  return Math.min(1, limits.nodes / nodes, limits.pods / cluster.pods.size, limits.waves / rounds);
}

export async function estimate(
  snapshot: ForecastSnapshot,
  cluster: ClusterView,
  changes: readonly PoolChange[],
  {
    limits = SIMULATION_LIMITS,
    signal,
  }: { readonly limits?: typeof SIMULATION_LIMITS; readonly signal?: AbortSignal } = {},
): Promise<Estimate> {
  const journals = [...changes.map(({ goal }) => journalFor(snapshot, goal)), ...snapshot.journals.values()];
  const timings = estimateTimings(
    cluster,
    journals.flatMap((journal) => journal?.timings ?? []),
    Math.min(...changes.map(({ goal }) => goal.spec.rollout.bootTimeout)),
  );
  const simplified = removeUnknownWaits(snapshot, cluster, changes);
  const share = shareToSimulate(snapshot, cluster, changes, limits);
  const minMoveMs = minMoveTimesOf(
    cluster,
    changes.flatMap(({ pods }) => pods),
    timings,
  );
  const sample =
    share < 1 ? sampleCluster(snapshot, cluster, simplified.poolRequests, { share, minMoveMs }) : undefined;
  const { snapshot: simulatedSnapshot, poolRequests } = sample ?? simplified;
  const world = seedSimulation(
    simulatedSnapshot,
    poolRequests.map(({ goal }) => goal),
    timings,
  );
  const coarseTickMs = Math.max(SHORTEST_TICK_MS, timings.timing.podStartMs / TICKS_PER_START);
  const { poolRuns, busyMs } = await simulate(world, poolRequests, {
    signal,
    tickMs: world.store.pods.size > COARSE_FROM_PODS ? coarseTickMs : undefined,
    poolOfGroup: new Map(
      changes.flatMap(({ goal }) => groupsFor(snapshot, goal).map(({ name }) => [name, goal.spec.name])),
    ),
  });

  const requests = [...poolRuns.values()].flatMap(({ requestedAt }) => requestedAt.slice(0, 1));
  const isUnderWay = changes.some(({ goal }) => journalFor(snapshot, goal)?.operation);
  const origin = isUnderWay || requests.length === 0 ? 0 : Math.min(...requests);
  const movesAny = changes.some(({ serversToCreate, leaving }) => serversToCreate + leaving.length > 0) || isUnderWay;
  const assumptions = movesAny
    ? [...timings.assumptions, "Every new node and moved pod comes up, and the control plane keeps pace."]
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
    notCounted: [...simplified.notCounted],
    assumptions,
  };
  collectEstimates(
    { snapshot, cluster, timings, sample, busyMs, skippedSoakMs: simplified.skippedSoakMs, origin },
    changes,
    poolRuns,
    result,
  );
  return result;
}
