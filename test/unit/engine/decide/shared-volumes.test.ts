import assert from "node:assert/strict";
import { RolloutError } from "../../../../src/lib/errors.ts";
import { adopted, deployment, job, roll, statefulSet } from "../../../support/model/index.ts";
import * as make from "../../../support/objects.ts";
import { planOf } from "../forecast/support.ts";
import { assertKind, assertRefused, isOld, logCalls, MINUTE } from "../support.ts";

const onData = { claims: ["data"], on: ["workers-blue-0"] };
const beside = (app) => ({ ...onData, needs: { affinity: [make.term(app)] } });
const pool = (size, workloads) => adopted({ pools: { workers: size }, workloads });

/** Rolls with default settings, and returns for how many seconds the app had no Ready pod. */
async function secondsDown(sim, app, apps = [app]) {
  let seconds = 0;
  const sample = () => {
    if (!sim.pods(app).some(({ ready }) => ready)) seconds++;
    sim.clock.schedule(1000, sample);
  };
  sample();
  assertKind(await roll(sim, sim.goal("workers")), "done");
  for (const pod of apps.flatMap((each) => sim.pods(each))) assert.ok(pod.ready && !isOld(pod.nodeName), pod.name);
  return seconds;
}

function failSecondEviction(sim, options) {
  let evictions = 0;
  sim.world.calls.intercept(({ kind, phase }) => {
    if (kind === "cluster.evict" && phase === "before" && ++evictions === 2)
      throw new RolloutError("KubernetesError", "The API server has failed.", options);
  });
}

describe("pods that share a ReadWriteOnce volume, on the model", () => {
  for (const [kind, work] of [
    ["a Job", job("backup", 1, { ...onData, runMs: 40 * MINUTE })],
    ["a Job that requires it", job("backup", 1, { ...beside("db"), runMs: 40 * MINUTE })],
  ]) {
    it(`keeps a database up until ${kind} has finished with its volume`, async () => {
      const sim = await pool(2, [deployment("web", 4), statefulSet("db", 1, onData), work]);
      const evictions = logCalls(sim, "cluster.evict");
      assert.ok((await secondsDown(sim, "db")) < 60);
      assert.doesNotMatch(JSON.stringify(evictions), /backup/);
    });
  }

  for (const [kind, size, workloads] of [
    ["two replicas on a pool of one", 1, [deployment("app", 2, onData)]],
    ["three replicas that require each other", 3, [deployment("app", 3, beside("app"))]],
    ["two workloads on a pool of one", 1, [deployment("app", 1, onData), deployment("worker", 1, onData)]],
    [
      "a chain of workloads that require each other",
      3,
      [statefulSet("app", 1, onData), deployment("worker", 1, beside("app")), deployment("cron", 1, beside("worker"))],
    ],
  ]) {
    for (const canaries of [[], [deployment("web", 4)]]) {
      it(`moves ${kind} together, with ${canaries.length} other workloads, and the plan says so`, async () => {
        const sim = await pool(size, [...workloads, ...canaries]);
        const plan = JSON.stringify(await planOf(sim, [sim.goal("workers")]));
        assert.match(plan, /move together and are down meanwhile: [^"]*default\/app/);
        assert.match(plan, /default\/app"[^}]*"down":true/);
        assert.doesNotMatch(plan, /stopped midway/);
        const apps = workloads.map(({ name }) => name);
        assert.ok((await secondsDown(sim, "app", apps)) < 60);
      });
    }
  }

  it("evicts the last of them at once after its eviction has failed", async () => {
    const sim = await pool(1, [deployment("app", 2, onData)]);
    failSecondEviction(sim, { transient: true });
    assert.ok((await secondsDown(sim, "app")) < 60);
  });

  it("goes on after a run that has stopped between their evictions", async () => {
    const sim = await pool(1, [deployment("app", 2, onData)]);
    failSecondEviction(sim, { transient: false });
    assertKind(await roll(sim, sim.goal("workers")), "stopped");
    await sim.clock.advance(MINUTE);
    assert.equal(sim.pods("app").filter(({ nodeName }) => isOld(nodeName)).length, 1);
    assert.ok((await secondsDown(sim, "app")) < 60);
  });

  it("refuses those that the scheduler could separate", async () => {
    const sim = await pool(2, [deployment("app", 1, onData), deployment("worker", 1, onData)]);
    await assertRefused(sim, sim.goal("workers"), /nothing keeps them on one node.*required pod affinity/);
  });

  it("refuses replicas that require each other beside a pod that requires none of them", async () => {
    const sim = await pool(2, [deployment("app", 2, beside("app")), deployment("worker", 1, onData)]);
    await assertRefused(sim, sim.goal("workers"), /nothing keeps them on one node/);
  });

  it("moves those that require the same third pod", async () => {
    const anchor = deployment("anchor", 1, { on: onData.on, exclusive: true });
    const sim = await pool(2, [
      anchor,
      deployment("app", 1, beside("anchor")),
      deployment("worker", 1, beside("anchor")),
    ]);
    assert.ok((await secondsDown(sim, "app", ["app", "worker"])) < 60);
  });

  it("keeps the only Ready pod if the other has waited for the volume all along", async () => {
    const sim = await pool(2, [deployment("app", 2, { claims: ["data"], on: ["workers-blue-0", "workers-blue-1"] })]);
    const [serving, ...others] = sim.pods("app").filter(({ ready }) => ready);
    assert.deepEqual(others, []);
    const evictions = logCalls(sim, "cluster.evict");
    await roll(sim, sim.goal("workers"));
    assert.ok(!evictions.some(({ subject }) => subject === `default/${serving.name}`));
  });

  it("moves replicas in turn if their driver attaches nothing", async () => {
    const sim = await pool(2, [deployment("app", 4, onData)]);
    const { store } = sim.world;
    for (const volume of [...store.volumes.values()]) store.apply(make.changeOf({ ...volume, attachedAs: undefined }));
    for (const object of [...store.attachments.values()]) store.apply({ kind: "attachment", object, removed: true });
    store.updateNode("workers-blue-0", { attachedVolumes: [] });
    assert.equal(await secondsDown(sim, "app"), 0);
  });

  it("refuses those whose budget cannot spare all of them, and rolls once it can", async () => {
    const strict = await pool(1, [deployment("app", 2, { ...onData, maxUnavailable: 1 })]);
    await assertRefused(strict, strict.goal("workers"), /have to move together.*Relax the budget/);
    assert.ok((await secondsDown(await pool(1, [deployment("app", 2, { ...onData, maxUnavailable: 2 })]), "app")) < 60);
  });
});
