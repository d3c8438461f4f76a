/** Plays goals to their end with the real engine, on the model. Times are milliseconds from the start. */
import type { Observer, Outcome, Phase } from "../goal.ts";
import type { Pod } from "../model/cluster.ts";
import { isRecreated, isTerminating, workloadIdOf } from "../model/pods.ts";
import { Runner } from "../runner.ts";
import type { World } from "../simulation/world.ts";
import { nameOf, type Task } from "./snapshot.ts";

const LIMIT_MS = 30 * 24 * 3_600_000;

export interface Take {
  /** Absent if a pool that it waits for did not finish. */
  outcome?: Outcome;
  endedAt: number;
  readonly phases: { readonly phase: Phase; readonly at: number }[];
  /** One for each server. */
  readonly requestedAt: number[];
  readonly notices: string[];
}

export interface Rehearsal {
  /** By pool. */
  readonly takes: ReadonlyMap<string, Take>;
  /** By workload: for how long it had a pod on its way. */
  readonly busyMs: ReadonlyMap<string, number>;
}

function timeWorkloads({ store, clock }: World): Map<string, number> {
  const busyMs = new Map<string, number>();
  const away = new Map<string, { pods: number; since: number }>();
  const count = (pod: Pod, change: 1 | -1): void => {
    const id = workloadIdOf(pod);
    const { pods = 0, since = 0 } = away.get(id) ?? {};
    if (pods > 0) busyMs.set(id, (busyMs.get(id) ?? 0) + clock.elapsedMs - since);
    away.set(id, { pods: Math.max(0, pods + change), since: clock.elapsedMs });
  };
  store.onPod.push((pod, previous) => {
    if (!previous || !isRecreated(pod)) return;
    if (isTerminating(pod) && !isTerminating(previous)) count(pod, 1);
    else if (pod.ready && !previous.ready) count(pod, -1);
  });
  return busyMs;
}

function noteRequests(world: World, takes: ReadonlyMap<string, Take>, poolOfGroup: ReadonlyMap<string, string>): void {
  world.servers.onChange.push(({ group }, previous) => {
    const pool = poolOfGroup.get(group) ?? world.cloud.groups.get(group)?.madeFor ?? "";
    if (!previous) takes.get(pool)?.requestedAt.push(world.clock.elapsedMs);
  });
}

function observerOf({ clock }: World, { phases, notices }: Take): Observer {
  return {
    progress: ({ phase }) => {
      if (phase !== phases.at(-1)?.phase) phases.push({ phase, at: clock.elapsedMs });
    },
    // Those before the first phase are the admission's, and news from after the boot only narrates.
    notice: (level, text) => {
      const phase = phases.at(-1)?.phase;
      if (phase && (level === "warning" || phases.every((each) => ["starting", "booting"].includes(each.phase)))) {
        notices.push(text);
      }
    },
  };
}

export interface RehearsalOptions {
  readonly signal?: AbortSignal | undefined;
  readonly tickMs: number | undefined;
  /** For the groups that exist already. */
  readonly poolOfGroup: ReadonlyMap<string, string>;
}

/** A task must come after those that it waits for. Throws a Stall if the model never gets to the end. */
export async function rehearse(world: World, tasks: readonly Task[], options: RehearsalOptions): Promise<Rehearsal> {
  const takes = new Map<string, Take>();
  const busyMs = timeWorkloads(world);
  noteRequests(world, takes, options.poolOfGroup);
  const stop = new AbortController();
  const signal = AbortSignal.any([stop.signal, ...(options.signal ? [options.signal] : [])]);
  let runner: Runner | undefined;
  const join = async ({ goal }: Task, observer: Observer): Promise<Outcome> => {
    while (runner && !runner.accepting && !signal.aborted) {
      const ended = runner;
      await ended.finished;
      if (runner === ended) runner = undefined;
    }
    runner ??= new Runner(world.portsFor(signal), { cluster: "forecast", signal, tickMs: options.tickMs });
    return runner.join(goal, observer);
  };
  const successes = new Map<string, Promise<boolean>>();
  const play = async (task: Task): Promise<boolean> => {
    const take: Take = { endedAt: 0, phases: [], requestedAt: [], notices: [] };
    takes.set(nameOf(task), take);
    const leaders = await Promise.all((task.after ?? []).flatMap((leader) => successes.get(leader) ?? []));
    if (leaders.includes(false)) return false;
    take.outcome = await join(task, observerOf(world, take));
    take.endedAt = world.clock.elapsedMs;
    return take.outcome.kind === "done";
  };
  for (const task of tasks) successes.set(nameOf(task), play(task));
  try {
    await world.clock.run(Promise.all(successes.values()), LIMIT_MS);
  } catch (error) {
    options.signal?.throwIfAborted();
    throw error;
  } finally {
    stop.abort();
  }
  return { takes, busyMs };
}
