import assert from "node:assert/strict";
import {
  adopted,
  launch,
  NO_REMOVE_BY_NAME,
  OLD_IMAGE,
  planAhead,
  roll,
  scenario,
  statefulSet,
} from "../../../support/model/index.ts";
import {
  assertKind,
  assertRefused,
  groupSizes,
  journalOf,
  logCalls,
  MINUTE,
  nodes,
  quick,
  rollCleanly,
  rollThroughKills,
  serverIds,
  shop,
} from "../support.ts";

const DAY = 24 * 60 * MINUTE;
const REBOOT = { inPlace: { method: "reboot" } };
const pool = (rest = {}) => adopted({ pools: { workers: 3 }, workloads: shop(), ...rest });
const sameImage = (sim, config = {}, rollout = {}) =>
  sim.goal("workers", { image: OLD_IMAGE, ...quick(rollout), ...config });
const names = (sim) =>
  nodes(sim)
    .map(({ name }) => name)
    .sort();
const subjects = (calls) => calls.map(({ subject }) => subject).sort();
const survivorsOf = (sim, before) => serverIds(sim).filter((id) => before.includes(id));

async function assertNothingToDo(sim, goal) {
  const calls = logCalls(sim);
  const outcome = await roll(sim, goal);
  assertKind(outcome, "done");
  assert.deepEqual(
    calls.filter(({ kind }) => /^driver\.|evict/.test(kind)),
    [],
  );
  return outcome;
}

describe("a new revision, on the model", () => {
  it("replaces every node on the same image, once", async () => {
    const sim = await pool();
    const before = serverIds(sim);
    const goal = sameImage(sim, { revision: "2027-01" });
    assert.equal((await planAhead(sim, goal)).action, "replace");
    await rollCleanly(sim, goal);
    assert.deepEqual([survivorsOf(sim, before), sim.images()], [[], { [OLD_IMAGE]: 3 }]);
    await assertNothingToDo(sim, goal);
  });

  it("is the same revision in another Unicode form", async () => {
    const sim = await pool();
    await rollCleanly(sim, sameImage(sim, { revision: "f\u00e9vrier" }));
    await assertNothingToDo(sim, sameImage(sim, { revision: "fe\u0301vrier" }));
  });

  it("returns to the old servers if the new ones fail", async () => {
    const sim = await pool();
    const before = serverIds(sim);
    sim.world.servers.images.set(OLD_IMAGE, { node: "neverReady" });
    assertKind(await roll(sim, sameImage(sim, { revision: 2 })), "rolledBack");
    assert.deepEqual(serverIds(sim), before);
  });

  for (const [method, call] of [
    ["reboot", "driver.rebootServer"],
    ["rebuild", "driver.rebuildServer"],
  ]) {
    it(`${method}s each server once, one at a time, with inPlace`, async () => {
      const sim = await pool();
      const [before, calls] = [serverIds(sim), logCalls(sim, call)];
      const goal = sameImage(sim, { inPlace: { method }, revision: 2 });
      assert.partialDeepStrictEqual(await planAhead(sim, goal), {
        action: "updateInPlace",
        podsToMove: 13,
        mayFail: [],
      });
      await rollCleanly(sim, goal);
      assert.deepEqual([subjects(calls), serverIds(sim)], [before, before]);
      assert.ok(calls.slice(1).every(({ at }, index) => at - calls[index].at >= sim.world.timing.bootMs / 1000));
      await assertNothingToDo(sim, goal);
    });

    for (const killAt of [5, 6, 7]) {
      it(`${method}s every server through a kill at each write ${killAt}`, async () => {
        const sim = await pool();
        const [before, calls] = [serverIds(sim), logCalls(sim, call)];
        const goal = sameImage(sim, { inPlace: { method }, revision: 2 });
        await rollThroughKills(sim, goal, killAt);
        assert.deepEqual([[...new Set(subjects(calls))], sim.checker.violations(goal)], [before, []]);
      });
    }

    it(`stops at the first server that does not return from its ${method}`, async () => {
      const sim = await pool();
      sim.world.servers.onRestart.push(({ id }) => sim.clock.schedule(1000, () => sim.world.servers.stop(id)));
      const calls = logCalls(sim, call);
      assertKind(await roll(sim, sameImage(sim, { inPlace: { method }, revision: 2 })), "stopped", /was not proven/);
      assert.equal(calls.length, 1);
    });
  }

  it("reboots nothing when only inPlace comes or goes", async () => {
    const sim = await pool();
    await assertNothingToDo(sim, sameImage(sim, REBOOT));
    await rollCleanly(sim, sameImage(sim, { ...REBOOT, revision: 2 }));
    await assertNothingToDo(sim, sameImage(sim, { revision: 2 }));
  });

  it("reboots servers that hold local data", async () => {
    const sim = await pool({ workloads: [statefulSet("db", 3, { volumes: 1, localBy: "kubernetes.io/hostname" })] });
    await rollCleanly(sim, sameImage(sim, { ...REBOOT, revision: 2 }));
  });

  describe("with two replicas whose volumes are on one node", () => {
    const on = [0, 0, 1, 2].map((index) => `workers-blue-${index}`);
    const withDatabase = (options) =>
      pool({ workloads: [statefulSet("db", 4, { volumes: 1, localBy: "kubernetes.io/hostname", on, ...options })] });

    it("reboots that node if their budget can spare both", async () => {
      const sim = await withDatabase({ maxUnavailable: 2, parallel: true });
      await rollCleanly(sim, sameImage(sim, { ...REBOOT, revision: 2 }));
    });

    for (const [options, cause] of [
      [{ maxUnavailable: 1, parallel: true }, /PodDisruptionBudget default\/db does not allow that/],
      [{ parallel: true }, /cannot spare that many/],
      [{ maxUnavailable: 2 }, /is OrderedReady/],
      [{ maxUnavailable: 2, parallel: true, on: on.map(() => on[0]) }, /has no others/],
    ]) {
      it(`refuses before the first drain if the workload ${cause.source}`, async () => {
        const sim = await withDatabase(options);
        await assertRefused(sim, sameImage(sim, { ...REBOOT, revision: 2 }), cause);
      });
    }
  });

  it("refuses an image that a reboot would not bring", async () => {
    const sim = await pool();
    await assertRefused(sim, sim.goal("workers", REBOOT), /^image: cannot change in place/);
  });
});

describe("maxNodeAge, on the model", () => {
  async function withOneYoungNode(rest = {}) {
    const sim = await pool({ pools: { workers: 2 }, ...rest });
    await sim.clock.advance(6 * DAY);
    await rollCleanly(sim, sameImage(sim, { size: 3 }));
    await sim.clock.advance(2 * DAY);
    sim.resetChecker();
    return sim;
  }
  const aged = (sim, config = {}) => sameImage(sim, { size: 3, maxNodeAge: "7d", ...config });

  it("replaces the nodes that are too old, and no other", async () => {
    const sim = await withOneYoungNode();
    assert.partialDeepStrictEqual(await planAhead(sim, aged(sim)), {
      action: "replace",
      quota: { needed: { instances: 2 } },
      warnings: ["Nodes workers-blue-0, workers-blue-1 are older than the maxNodeAge of 7d."],
    });
    await rollCleanly(sim, aged(sim));
    assert.deepEqual(names(sim), ["workers-blue-2", "workers-blue-3", "workers-blue-4"]);
    await assertNothingToDo(sim, aged(sim));
  });

  it("comes to an end although the new nodes expire meanwhile, and runs are killed", async () => {
    const sim = await withOneYoungNode();
    const before = serverIds(sim);
    await rollThroughKills(sim, sameImage(sim, { size: 3, maxNodeAge: "1s" }, { maxSurge: 1 }), 9);
    assert.deepEqual([survivorsOf(sim, before), serverIds(sim).length], [[], 3]);
  });

  it("replaces the whole group where the driver cannot swap single servers", async () => {
    const sim = await withOneYoungNode({ cloud: NO_REMOVE_BY_NAME });
    const before = serverIds(sim);
    await rollCleanly(sim, aged(sim));
    assert.deepEqual([survivorsOf(sim, before), serverIds(sim).length], [[], 3]);
    await assertNothingToDo(sim, aged(sim));
  });

  it("returns to the group in use if its spare of the same template fails", async () => {
    const sim = await withOneYoungNode({ cloud: NO_REMOVE_BY_NAME });
    await rollCleanly(sim, aged(sim));
    await sim.clock.advance(8 * DAY);
    const before = serverIds(sim);
    sim.world.servers.images.set(OLD_IMAGE, { node: "neverReady" });
    assertKind(await roll(sim, aged(sim)), "rolledBack");
    assert.deepEqual(serverIds(sim), before);
  });

  it("reboots all servers with inPlace, and counts their age from then", async () => {
    const sim = await withOneYoungNode();
    const calls = logCalls(sim, "driver.rebootServer");
    await rollCleanly(sim, aged(sim, REBOOT));
    assert.deepEqual(subjects(calls), serverIds(sim));
    await sim.clock.advance(6 * DAY);
    await assertNothingToDo(sim, aged(sim, REBOOT));
    await sim.clock.advance(DAY);
    await rollCleanly(sim, aged(sim, REBOOT));
    assert.equal(calls.length, 6);
  });

  it("replaces nothing in the run that adopts the pool", async () => {
    const sim = scenario({ pools: { workers: 3 }, workloads: shop() });
    await sim.clock.advance(8 * DAY);
    await assertNothingToDo(sim, aged(sim));
  });

  it("keeps the nodes that an autoscaler adds while it waits for a window", async () => {
    const sim = await withOneYoungNode();
    const windows = [
      { start: `0 ${(new Date(sim.clock.now()).getUTCHours() + 3) % 24} * * *`, duration: "2h", timeZone: "UTC" },
    ];
    const goal = aged(sim, { size: undefined, minSize: 1, maxSize: 10, ...quick({ windows }) });
    const { outcomes } = launch(sim, [goal]);
    await sim.clock.advance(10 * MINUTE);
    sim.world.cloud.grow("workers-blue", 8);
    assertKind((await sim.clock.run(outcomes))[0], "done");
    assert.deepEqual(groupSizes(sim), { "workers-blue": 6 });
  });

  it("removes nothing if the image can no longer boot", async () => {
    const sim = await withOneYoungNode();
    const goal = {
      ...aged(sim, quick({ maxSurge: 0, maxUnavailable: 1 })),
      rollbackBlockedReason: "the image is gone",
    };
    await assertRefused(sim, goal, /needs servers.*the image is gone/);
  });
});

describe("repairAfter, on the model", () => {
  const repairing = (sim, config = {}, rollout = {}) => sameImage(sim, { repairAfter: "30m", ...config }, rollout);
  async function withNodesDown(down, { minutes = 35, ...rest } = {}) {
    const sim = await pool(rest);
    for (const name of down) sim.world.servers.makeUnreachable(name);
    sim.checker.isExempt = ({ nodeName }) => down.includes(nodeName);
    await sim.clock.advance(minutes * MINUTE);
    return sim;
  }

  it("only reports a node that is down, without the setting or before its time", async () => {
    const sim = await withNodesDown(["workers-blue-1"], { minutes: 20 });
    for (const goal of [sameImage(sim), repairing(sim)])
      assert.match(
        (await assertNothingToDo(sim, goal)).notices.join(),
        /Node workers-blue-1 is down, as it is not Ready/,
      );
  });

  it("powers its server off and replaces it, even outside a window", async () => {
    const sim = await withNodesDown(["workers-blue-1"]);
    const [id, stops] = [sim.world.store.nodes.get("workers-blue-1").serverId, logCalls(sim, "driver.stopServer")];
    sim.world.store.apply({
      kind: "pod",
      object: {
        ...sim.pods("db")[0],
        uid: "stuck",
        name: "stuck",
        nodeName: "workers-blue-1",
        owner: undefined,
        claims: [],
        labels: {},
        annotations: { "cluster-autoscaler.kubernetes.io/safe-to-evict": "true" },
      },
    });
    const start = sim.clock.now();
    await rollCleanly(sim, repairing(sim, {}, { windows: [{ start: "0 0 29 2 *", duration: "1h", timeZone: "UTC" }] }));
    assert.deepEqual([subjects(stops), names(sim)], [[id], ["workers-blue-0", "workers-blue-2", "workers-blue-3"]]);
    assert.ok(sim.clock.now() - start < 30 * MINUTE);
  });

  for (const [where, pools, down] of [
    ["pool", { workers: 5, other: 10 }, ["workers-blue-0", "workers-blue-1"]],
    ["cluster", { workers: 3, other: 2 }, ["workers-blue-0", "other-blue-0"]],
  ]) {
    it(`replaces nothing while over a fifth of the ${where} is down`, async () => {
      const sim = await withNodesDown(down, { pools });
      assert.match((await assertNothingToDo(sim, repairing(sim))).notices.join(), /look for a common cause/);
    });
  }

  it("repairs a node beside a reboot of the others", async () => {
    const sim = await withNodesDown(["workers-blue-1"]);
    const reboots = logCalls(sim, "driver.rebootServer");
    await rollCleanly(sim, repairing(sim, { ...REBOOT, revision: 2 }));
    assert.deepEqual(
      [reboots.length, groupSizes(sim), nodes(sim).every(({ ready }) => ready)],
      [2, { "workers-blue": 3 }, true],
    );
  });

  it("powers off no node that was only too old, when the network fails while the run waits", async () => {
    const sim = await pool();
    const stops = logCalls(sim, "driver.stopServer");
    const windows = [{ start: "0 0 29 2 *", duration: "1h", timeZone: "UTC" }];
    const run = launch(sim, [repairing(sim, { maxNodeAge: "1s", repairAfter: "1m" }, { windows })]);
    await sim.clock.advance(MINUTE);
    for (const name of names(sim)) sim.world.servers.makeUnreachable(name);
    await sim.clock.advance(4 * MINUTE);
    run.kill();
    assert.deepEqual([journalOf(sim).operation.replacing.length, stops], [3, []]);
  });

  it("replaces a node that has not returned from its reboot, and reboots the rest", async () => {
    const sim = await pool();
    const goal = repairing(sim, { ...REBOOT, revision: 2 });
    const reboots = logCalls(sim, "driver.rebootServer");
    sim.world.servers.onRestart.push(
      ({ id }) => reboots.length === 0 && sim.clock.schedule(1000, () => sim.world.servers.stop(id)),
    );
    assertKind(await roll(sim, goal), "stopped");
    await sim.clock.advance(30 * MINUTE);
    assertKind(await roll(sim, goal), "done");
    assert.deepEqual([reboots.length, nodes(sim).map(({ ready }) => ready)], [3, [true, true, true]]);
  });

  it("lets a rollout to a new image pass a node that is down", async () => {
    const sim = await withNodesDown(["workers-blue-1"]);
    await rollCleanly(sim, sim.goal("workers", { repairAfter: "30m", ...quick() }));
    assert.equal(sim.images()[OLD_IMAGE], undefined);
  });
});
