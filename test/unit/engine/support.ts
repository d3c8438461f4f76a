import assert from "node:assert/strict";
import { Runner } from "../../../src/engine/runner.ts";
import { daemonSet, deployment, launch, NEW_IMAGE, recorder, roll, statefulSet } from "../../support/model/index.ts";

export const shop = () => [
  daemonSet("network"),
  deployment("web", 6, { maxUnavailable: 2 }),
  deployment("loose", 4),
  statefulSet("db", 3, { maxUnavailable: 1, volumes: 1 }),
];

export const quick = (rollout = {}, rest = {}) => ({ rollout: { soak: "0", ...rollout }, ...rest });

export function changeWorkload({ world: { store } }, id, changes) {
  store.apply({ kind: "workload", object: { ...store.workloads.get(id), ...changes } });
}

export const textOf = (outcome) =>
  outcome.message ?? (outcome.fieldErrors ?? []).map(({ path, message }) => `${path}: ${message}`).join("\n");

export function assertKind(outcome, kind, pattern = /(?:)/) {
  assert.equal(outcome.kind, kind, textOf(outcome));
  assert.match(textOf(outcome), pattern);
}

/** Rolls to the goal, and checks that it got there with every promise kept. */
export async function rollCleanly(sim, goal) {
  const outcome = await roll(sim, goal);
  assertKind(outcome, "done");
  await sim.clock.advance(60_000);
  assert.deepEqual(sim.checker.violations(goal), []);
  return outcome;
}

/** Kills each run at this write of its own, until one reaches the goal. */
export async function rollThroughKills(sim, goal, killAt) {
  let outcome;
  for (let runs = 0; !outcome && runs < 100; runs++)
    [outcome] = await sim.clock.run(launch(sim, [goal], { killAt }).outcomes.catch(() => []));
  assertKind(outcome, "done");
}

/** Checks that the goal is refused, and that nothing but the lock was written. */
export async function assertRefused(sim, goal, pattern) {
  const writes = logCalls(sim);
  assertKind(await roll(sim, goal), "refused", pattern);
  assert.deepEqual(
    writes.filter(({ kind }) => !kind.startsWith("lock.")),
    [],
  );
}

/** The writes from now on, of one kind or of all, each with its time in seconds. */
export function logCalls(sim, wanted?) {
  const calls = [];
  const start = sim.clock.now();
  sim.world.calls.intercept(({ kind, subject, phase }) => {
    if (phase === "after" && (!wanted || kind === wanted))
      calls.push({ kind, subject, at: (sim.clock.now() - start) / 1000 });
  });
  return calls;
}

export const groupSizes = (sim) =>
  Object.fromEntries([...sim.world.cloud.groups].map(([name, { size }]) => [name, size]));
export const serverIds = (sim) => [...sim.world.servers.all.keys()].sort();
export const nodes = (sim) => [...sim.world.store.nodes.values()];
export const newServers = (sim) => sim.images()[NEW_IMAGE] ?? 0;

export const MINUTE = 60_000;
export const isOld = (nodeName) => nodeName?.startsWith("workers-blue") ?? false;

/** The fewest Ready pods that an app has from now on. */
export function lowestReady(sim, app) {
  const count = () => sim.pods(app).filter((pod) => pod.ready && pod.deletionDeadline === undefined).length;
  const lowest = { count: count() };
  sim.world.store.onPod.push(() => (lowest.count = Math.min(lowest.count, count())));
  return lowest;
}

export const journalOf = (sim) => JSON.parse(sim.world.journals.texts.get("workers"));

/** Starts a run that takes control commands. */
export function startWithControl(sim, goal) {
  const { ports, signal } = sim.runner();
  const observer = recorder();
  let deliver;
  let serial = 0;
  const control = { watch: async (onChange) => void (deliver = onChange) };
  const outcome = new Runner({ ...ports, control }, { cluster: "model", signal }).join(goal, observer);
  const sendCommand = (kind, operation = journalOf(sim).operation.id) =>
    deliver(new Map([["workers", { kind, id: String(++serial), operation, by: "ops" }]]));
  return { outcome, sendCommand, latest: () => observer.reports.at(-1) };
}
