import assert from "node:assert/strict";
import {
  adopted,
  daemonSet,
  deployment,
  goalOf,
  job,
  launch,
  NEW_IMAGE,
  OLD_IMAGE,
  roll,
  statefulSet,
  NO_REMOVE_BY_NAME,
} from "../../../support/model/index.ts";
import {
  assertKind,
  lowestReady,
  assertRefused,
  logCalls,
  nodes,
  quick,
  rollCleanly,
  serverIds,
  shop,
} from "../support.ts";

const MINUTE = 60_000;
const THIRD_IMAGE = "image-third";
const pool = (rest = {}) => adopted({ pools: { workers: 4 }, workloads: shop(), ...rest });
const isNew = ({ nodeName }) => nodeName !== undefined && !nodeName.startsWith("workers-blue");
const waitingNodes = (sim) => nodes(sim).filter(({ name, cordoned }) => name.startsWith("workers-blue") && !cordoned);

function every(sim, intervalMs, action) {
  sim.clock.after(intervalMs, () => {
    action();
    every(sim, intervalMs, action);
  });
}

function loseReadiness(sim, { uid, restarts }, { restarted = 0, downMs = 2000 } = {}) {
  sim.world.store.updatePod(uid, { ready: false, restarts: restarts + restarted });
  sim.clock.after(downMs, () => sim.world.store.updatePod(uid, { ready: true }));
}

/** A rollout that has got as far as its soak. */
async function soaking(rollout = {}, plan = {}, rest = {}) {
  const sim = await pool(plan);
  const goal = sim.goal("workers", { rollout, ...rest });
  const { outcomes, observer, kill } = launch(sim, [goal]);
  await sim.clock.until(() => observer.reports.at(-1)?.phase === "soaking");
  const ends = async (kind, pattern?) => assertKind((await sim.clock.run(outcomes))[0], kind, pattern);
  return { sim, goal, kill, ends };
}

describe("a cluster that lives on during a rollout", () => {
  it("rolls back pods that are Ready only between crashes", async () => {
    const { sim, ends } = await soaking();
    every(sim, MINUTE, () =>
      sim
        .pods("web")
        .filter(isNew)
        .forEach((pod) => loseReadiness(sim, pod, { restarted: 1 })),
    );
    await ends("rolledBack", /default\/web.* after 2 restarts/);
  });

  it("does not take old restarts and one brief loss of readiness for a crash loop", async () => {
    const { sim, ends } = await soaking({ soak: "30m" });
    loseReadiness(sim, sim.pods("web")[0], { restarted: 3 });
    await sim.clock.advance(20 * MINUTE);
    loseReadiness(sim, sim.pods("web")[0]);
    await ends("done");
  });

  it("keeps the soaked nodes while moved pods are unready", async () => {
    const { sim, ends } = await soaking();
    const old = serverIds(sim).slice(0, 4);
    for (const { uid } of sim.pods("web").slice(1)) sim.world.store.updatePod(uid, { ready: false });
    await ends("rolledBack");
    assert.deepEqual(serverIds(sim), old);
  });

  it("does not blame the image for an outage that hits the old nodes too", async () => {
    const { sim, ends } = await soaking({ maxSurge: 1, soak: "30m" });
    sim.world.behaviours.set("Deployment default/web", { neverReady: true });
    for (const { uid } of sim.pods("web")) sim.world.store.updatePod(uid, { ready: false });
    await ends("stopped", /default\/web/);
  });

  it("rolls back for a workload that was merely starting when it began", async () => {
    const sim = await pool({ images: { [NEW_IMAGE]: { crashes: ["late"] } } });
    sim.deploy(deployment("late"));
    await sim.clock.advance(1000);
    assertKind(await roll(sim, sim.goal("workers")), "rolledBack", /default\/late/);
  });

  it("rolls back a DaemonSet that crashes after the proof", async () => {
    const sim = await pool({ images: { [NEW_IMAGE]: { crashes: ["network"], crashAfterMs: MINUTE } } });
    assertKind(
      await roll(sim, sim.goal("workers")),
      "rolledBack",
      /DaemonSet default\/network did not recover.*CrashLoopBackOff/,
    );
  });

  it("does not wait for a new DaemonSet that works nowhere", async () => {
    const { sim, ends } = await soaking({ maxSurge: 1 });
    sim.deploy(daemonSet("agent", { neverReady: true }));
    await ends("done");
  });

  it("does not take what was deployed between two runs for its own moves", async () => {
    const { sim, goal, kill } = await soaking({ soak: "30m" });
    kill();
    sim.deploy(deployment("typo", 1, { nodeSelector: { no: "such" } }));
    await sim.clock.advance(3 * MINUTE);
    sim.deploy(deployment("sick", 2, { neverReady: true }));
    await sim.clock.advance(MINUTE);
    assertKind(await roll(sim, goal), "done");
  });

  it("still watches the moves of a run that was killed", async () => {
    const { sim, goal, kill } = await soaking(
      {},
      { images: { [NEW_IMAGE]: { crashes: ["web"], crashAfterMs: 3 * MINUTE } } },
    );
    kill();
    assertKind(await roll(sim, goal), "rolledBack", /default\/web/);
  });

  it("times a drain out however often other pods lose their readiness", async () => {
    const sim = await pool({ workloads: [...shop(), deployment("stuck", 2, { pod: { finalizers: ["x/y"] } })] });
    every(sim, 30 * MINUTE, () => loseReadiness(sim, sim.pods("web").find(isNew)));
    assertKind(await roll(sim, sim.goal("workers", quick())), "stopped", /finalizers x\/y/);
    assert.ok(sim.clock.elapsedMs < 70 * MINUTE);
  });

  it("stops reopening old nodes for a Job that recurs", async () => {
    const sim = await pool();
    const nodeSelector = { "magnum.openstack.org/nodegroup": "workers-blue" };
    let runs = 0;
    const schedule = () => sim.deploy(job(`cron${runs++}`, 1, { runMs: 6 * MINUTE, nodeSelector }));
    schedule();
    every(sim, 5 * MINUTE, schedule);
    assertKind(await roll(sim, sim.goal("workers", quick({ workTimeout: "1h" }))), "done");
  });

  it("keeps a running server whose Node was deleted", async () => {
    const { sim, goal, ends } = await soaking({ maxSurge: 1 });
    const [node] = waitingNodes(sim);
    sim.world.store.apply({ kind: "node", object: node, removed: true });
    await ends("stopped", /runs but has no Node/);
    assert.ok(sim.world.servers.all.has(node.serverId));
    sim.world.servers.stop(node.serverId);
    assertKind(await roll(sim, goal), "done");
  });

  it("spares the siblings of pods whose server is gone, before Kubernetes knows", async () => {
    const { sim, ends } = await soaking({ maxSurge: 1 });
    await sim.clock.advance(MINUTE);
    sim.world.servers.stop(waitingNodes(sim)[0].name);
    await sim.clock.advance(1000);
    await ends("done");
    assert.deepEqual(sim.checker.safetyViolations(), []);
  });

  it("drains nothing for a brief silence of old nodes", async () => {
    const { sim, ends } = await soaking({ maxSurge: 1, soak: "10m" });
    const evictions = logCalls(sim, "cluster.evict");
    const silent = waitingNodes(sim);
    for (const { name } of silent) sim.world.servers.makeUnreachable(name);
    await sim.clock.advance(MINUTE);
    for (const { name } of silent) sim.world.servers.recover(name);
    assert.deepEqual(evictions, []);
    await ends("done");
  });

  it("runs the drain hooks for a server that joined the old group since", async () => {
    const { sim, goal, kill } = await soaking({ maxSurge: 2 }, {}, { hooks: { postDrain: [{ run: ["x"] }] } });
    kill();
    const { driver } = sim.runner().ports;
    const view = await sim.clock.run(driver.observe(nodes(sim)));
    await sim.clock.run(driver.grow(view.groups.get("workers-blue"), 5));
    await sim.clock.advance(2 * MINUTE);
    sim.deploy(statefulSet("osd", 1, { on: ["workers-blue-4"] }));
    assertKind(await roll(sim, goal), "done");
    assert.ok(sim.world.hooks.runs.some(({ node }) => node === "workers-blue-4"));
  });
});

describe("a change of mind after a kill", () => {
  for (const [title, cloud] of [
    ["removes servers by name", {}],
    ["cannot", NO_REMOVE_BY_NAME],
  ]) {
    it(`evicts nothing more until a third image is proven, where the driver ${title}`, async () => {
      const { sim, kill } = await soaking({}, { cloud, images: { [THIRD_IMAGE]: { bootMs: 10 * MINUTE } } });
      kill();
      const evictions = logCalls(sim, "cluster.evict");
      await rollCleanly(sim, sim.goal("workers", quick({}, { image: THIRD_IMAGE })));
      assert.ok(evictions[0].at > 600);
    });
  }

  it("goes back from a growth where the driver cannot remove servers by name", async () => {
    const sim = await pool({ cloud: NO_REMOVE_BY_NAME });
    const { kill } = launch(sim, [sim.adoption("workers", { size: 6 })]);
    await sim.clock.until(() => sim.world.servers.all.size > 4);
    kill();
    assertKind(await roll(sim, sim.adoption("workers")), "done");
    assert.deepEqual([sim.images(), sim.checker.violations()], [{ [OLD_IMAGE]: 4 }, []]);
  });

  it("cordons a node again that was uncordoned after its removal was journalled", async () => {
    const sim = await pool();
    const goal = sim.goal("workers", quick());
    const { kill } = launch(sim, [goal]);
    await sim.clock.until(() => sim.world.journals.texts.get("workers").includes("sizeAfter"));
    kill();
    sim.world.store.updateNode("workers-blue-0", { cordoned: false });
    await rollCleanly(sim, goal);
  });

  it("takes back a second replica under the pool's new name", async () => {
    const sim = await pool({ workloads: [deployment("one")] });
    const { kill } = launch(sim, [sim.goal("workers", quick({ surgeSingletons: true }))]);
    await sim.clock.until(() => sim.pods("one").length > 1);
    kill();
    assertKind(await roll(sim, goalOf("general", quick({}, { size: 4, renamedFrom: "workers" }))), "done");
    assert.deepEqual(sim.checker.leftovers(), []);
  });

  it("refuses a pool that could never fit the quota, alone or beside another", async () => {
    const sim = await pool({ pools: { a: 2, b: 4 }, quota: { instances: 3 }, cloud: NO_REMOVE_BY_NAME });
    await assertRefused(sim, sim.goal("b"), /quota has no room for 4/);
    const outcomes = await sim.clock.run(launch(sim, [sim.goal("a", quick()), sim.goal("b", quick())]).outcomes);
    assert.deepEqual(
      outcomes.map(({ kind }) => kind),
      ["done", "refused"],
    );
  });
});

describe("a rollout that begins just after somebody has deleted a server", () => {
  it("moves no pod of a workload until the one that it lost is back", async () => {
    const db = statefulSet("db", 3, { onePerNode: true, startMs: 120_000 });
    const sim = await pool({ workloads: [db], cloud: { knowsVacancies: true } });
    const lowest = lowestReady(sim, "db");
    sim.world.servers.discard(sim.pods("db")[2].nodeName);
    await sim.clock.advance(55_000);
    assertKind(await roll(sim, sim.goal("workers", quick())), "done");
    assert.equal(lowest.count, 2);
  });
});

describe("the replacement of a node", () => {
  it("is done only once the clients of a pod that it moved have recovered", async () => {
    const db = statefulSet("db", 1, { on: ["workers-blue-0"], startMs: 80_000 });
    const client = deployment("client", 2, { on: ["workers-blue-1"], dependsOn: "StatefulSet default/db" });
    const sim = await pool({ workloads: [db, client] });
    const replace = { serverIds: [sim.world.store.nodes.get("workers-blue-0").serverId], mayStop: false };
    assertKind(await roll(sim, sim.goal("workers", quick({}, { image: OLD_IMAGE }), { replace })), "done");
    assert.deepEqual(
      [sim.checker.record().lowestReady["Deployment default/client"], sim.checker.record().short],
      [0, []],
    );
  });

  it("is not done while pods that still read Ready are on a server that somebody has deleted", async () => {
    const web = deployment("web", 2, { on: ["workers-blue-0"] });
    const api = deployment("api", 2, { on: ["workers-blue-1"] });
    const sim = await pool({ workloads: [web, api], cloud: { knowsVacancies: true } });
    const replace = { serverIds: [sim.world.store.nodes.get("workers-blue-0").serverId], mayStop: false };
    const { outcomes } = launch(sim, [sim.goal("workers", quick({}, { image: OLD_IMAGE }), { replace })]);
    await sim.clock.until(() => sim.checker.record().moves > 0);
    sim.world.servers.discard("workers-blue-1");
    assertKind((await sim.clock.run(outcomes))[0], "done");
    assert.deepEqual(sim.checker.record().short, []);
  });

  it("is done only once the pods of a server that was switched off meanwhile have started elsewhere", async () => {
    const sim = await pool({ workloads: [statefulSet("db", 1, { on: ["workers-blue-0"], startMs: 60_000 })] });
    const replace = { serverIds: [sim.world.store.nodes.get("workers-blue-0").serverId], mayStop: false };
    sim.clock.after(5000, () => sim.world.servers.stop("workers-blue-0"));
    assertKind(await roll(sim, sim.goal("workers", quick({}, { image: OLD_IMAGE }), { replace })), "done");
    assert.deepEqual([sim.checker.record().moves, sim.checker.record().short], [0, []]);
  });
});
