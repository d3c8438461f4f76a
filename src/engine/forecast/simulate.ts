/** Runs the real engine on the model until the goals end. Times are milliseconds from the start. */
import type { ProgressObserver, Outcome, Phase } from "../goal.ts";
import type { Pod } from "../model/cluster.ts";
import { isRecreated, isTerminating, workloadIdOf } from "../model/pods.ts";
import { Runner } from "../runner.ts";
import type { World } from "../simulation/world.ts";
import { poolNameOf, type ForecastRequest } from "./snapshot.ts";
import type { PlanWarning } from "./plan.ts";

const LIMIT_MS = 30 * 24 * 3_600_000;

export interface SimulatedPoolRun {
  /** There is no outcome if a pool that this one waits for did not finish. */
  outcome?: Outcome;
  endedAt: number;
  readonly phases: { readonly phase: Phase; readonly at: number }[];
  /** The time at which each server was requested. */
  readonly requestedAt: number[];
  readonly notices: PlanWarning[];
}

export interface SimulationResult {
  /** By pool. */
  readonly poolRuns: ReadonlyMap<string, SimulatedPoolRun>;
  /** By workload id, the time for which at least one of its pods was moving. */
  readonly busyMs: ReadonlyMap<string, number>;
}

function timeWorkloads({ store, clock }: World): Map<string, number> {
  const busyMs = new Map<string, number>();
  const moving = new Map<string, { pods: number; since: number }>();
  const count = (pod: Pod, change: 1 | -1): void => {
    const id = workloadIdOf(pod);
    const { pods = 0, since = 0 } = moving.get(id) ?? {};
    if (pods > 0) busyMs.set(id, (busyMs.get(id) ?? 0) + clock.elapsedMs - since);
    moving.set(id, { pods: Math.max(0, pods + change), since: clock.elapsedMs });
  };
  store.onPod.push((pod, previous) => {
    if (!previous || !isRecreated(pod)) return;
    if (isTerminating(pod) && !isTerminating(previous)) count(pod, 1);
    else if (pod.ready && !previous.ready) count(pod, -1);
  });
  return busyMs;
}

function recordServerRequests(
  world: World,
  poolRuns: ReadonlyMap<string, SimulatedPoolRun>,
  poolOfGroup: ReadonlyMap<string, string>,
): void {
  world.servers.onChange.push(({ group }, previous) => {
    const pool = poolOfGroup.get(group) ?? world.cloud.groups.get(group)?.madeFor ?? "";
    if (!previous) poolRuns.get(pool)?.requestedAt.push(world.clock.elapsedMs);
  });
}

function observerOf({ clock }: World, { phases, notices }: SimulatedPoolRun): ProgressObserver {
  return {
    progress: ({ phase }) => {
      if (phase !== phases.at(-1)?.phase) phases.push({ phase, at: clock.elapsedMs });
    },
    // Notices before the first phase come from preflight, which the plan has already. After the boot, only warnings
    // matter, as the other notices merely report progress.
    notice: (level, message, reason) => {
      const phase = phases.at(-1)?.phase;
      if (phase && (level === "warning" || phases.every((each) => ["starting", "booting"].includes(each.phase)))) {
        notices.push({ message, reason });
      }
    },
  };
}

export interface SimulateOptions {
  readonly signal?: AbortSignal | undefined;
  readonly tickMs: number | undefined;
  /** The pool of each group that exists already. */
  readonly poolOfGroup: ReadonlyMap<string, string>;
}

/**
 * Each request must come after the requests that it waits for. Throws a SimulationStalledError if the simulation never
 * ends.
 */
export async function simulate(
  world: World,
  poolRequests: readonly ForecastRequest[],
  options: SimulateOptions,
): Promise<SimulationResult> {
  const poolRuns = new Map<string, SimulatedPoolRun>();
  const busyMs = timeWorkloads(world);
  recordServerRequests(world, poolRuns, options.poolOfGroup);
  const stop = new AbortController();
  const signal = AbortSignal.any([stop.signal, ...(options.signal ? [options.signal] : [])]);
  let runner: Runner | undefined;
  const join = async ({ goal }: ForecastRequest, observer: ProgressObserver): Promise<Outcome> => {
    while (runner && !runner.accepting && !signal.aborted) {
      const ended = runner;
      await ended.finished;
      if (runner === ended) runner = undefined;
    }
    runner ??= new Runner(world.portsFor(signal), { cluster: "forecast", signal, tickMs: options.tickMs });
    return runner.join(goal, observer);
  };
  const successes = new Map<string, Promise<boolean>>();
  const runPool = async (request: ForecastRequest): Promise<boolean> => {
    const poolRun: SimulatedPoolRun = { endedAt: 0, phases: [], requestedAt: [], notices: [] };
    poolRuns.set(poolNameOf(request), poolRun);
    const dependencies = await Promise.all(
      (request.after ?? []).flatMap((dependency) => successes.get(dependency) ?? []),
    );
    if (dependencies.includes(false)) return false;
    poolRun.outcome = await join(request, observerOf(world, poolRun));
    poolRun.endedAt = world.clock.elapsedMs;
    return poolRun.outcome.kind === "done";
  };
  for (const request of poolRequests) successes.set(poolNameOf(request), runPool(request));
  try {
    await world.clock.run(Promise.all(successes.values()), LIMIT_MS);
  } catch (error) {
    options.signal?.throwIfAborted();
    throw error;
  } finally {
    stop.abort();
  }
  return { poolRuns, busyMs };
}
