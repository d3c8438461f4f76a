import assert from "node:assert/strict";
import { containsVersion } from "../../../../src/engine/model/in-place.ts";
import {
  adopted,
  deployment,
  launch,
  NEW_IMAGE,
  OLD_IMAGE,
  roll,
  statefulSet,
  NO_REMOVE_BY_NAME,
} from "../../../support/model/index.ts";
import {
  assertKind,
  assertRefused,
  groupSizes,
  logCalls,
  nodes,
  quick,
  rollCleanly,
  serverIds,
  shop,
} from "../support.ts";

const pool = (rest = {}) => adopted({ pools: { workers: 3 }, workloads: shop(), ...rest });
const rebuilding = (sim, rollout = {}, rest = {}) =>
  sim.goal("workers", quick(rollout, { inPlace: { method: "rebuild" }, ...rest }));
const updating = (sim, version = "os-2", rest = {}) =>
  sim.adoption(
    "workers",
    quick({}, { inPlace: { method: "hook", version }, hooks: { update: [{ run: ["true"] }] }, ...rest }),
  );
const rebootOnUpdate = (sim, osImage = (run) => run.version) => {
  sim.world.hooks.script = (run) => {
    if (run.event === "update") sim.world.servers.restart(run.serverId, { reports: { osImage: osImage(run) } });
  };
};
const systems = (sim) =>
  nodes(sim)
    .map(({ osImage }) => osImage)
    .sort();

describe("updates in place, on the model", () => {
  it("rebuilds one drained server at a time, with no quota to spare and any driver", async () => {
    const sim = await pool({ quota: { instances: 0 }, cloud: NO_REMOVE_BY_NAME });
    const before = serverIds(sim);
    const rebuilds = logCalls(sim, "driver.rebuildServer");
    await rollCleanly(sim, rebuilding(sim));
    assert.deepEqual([serverIds(sim), sim.images()], [before, { [NEW_IMAGE]: 3 }]);
    assert.deepEqual(rebuilds.map(({ subject }) => subject).sort(), before);
    assert.ok(rebuilds.slice(1).every(({ at }, index) => at - rebuilds[index].at > 20));
  });

  it("takes as many at once as maxUnavailable allows, after the first", async () => {
    const sim = await pool({ pools: { workers: 7 } });
    let most = 0;
    sim.world.store.onNode.push(() => (most = Math.max(most, nodes(sim).filter(({ cordoned }) => cordoned).length)));
    const rebuilds = logCalls(sim, "driver.rebuildServer");
    await rollCleanly(sim, rebuilding(sim, { maxUnavailable: 2 }));
    assert.equal(most, 2);
    assert.ok(rebuilds[1].at - rebuilds[0].at > 20);
  });

  it("runs the hooks of a rollout around the update step", async () => {
    const sim = await pool({ pools: { workers: 2 }, workloads: [deployment("web", 2)] });
    const events = ["preDrain", "postDrain", "update", "nodeReady", "nodeInService"];
    const hooks = Object.fromEntries(
      [...events, "nodeRestored", "postDelete"].map((event) => [event, [{ run: ["true"] }]]),
    );
    rebootOnUpdate(sim);
    await rollCleanly(sim, updating(sim, "os-2", { hooks }));
    assert.deepEqual(
      sim.world.hooks.runs.map(({ event }) => event),
      [...events, ...events],
    );
    assert.deepEqual(systems(sim), ["os-2", "os-2"]);
  });

  for (const [what, script, pattern] of [
    ["restarts nothing", () => undefined, /has not restarted/],
    ["comes back on another version", (sim) => rebootOnUpdate(sim, () => "os-20"), /osImage is "os-20", not os-2/],
  ]) {
    it(`stops at the first node if the step ${what}, and goes on once it works`, async () => {
      const sim = await pool();
      script(sim);
      assertKind(await roll(sim, updating(sim)), "stopped", pattern);
      assert.equal(sim.world.hooks.runs.length, 1);
      assert.equal(nodes(sim).filter(({ cordoned }) => cordoned).length, 1);
      rebootOnUpdate(sim);
      await rollCleanly(sim, updating(sim));
      assert.deepEqual(systems(sim), ["os-2", "os-2", "os-2"]);
    });
  }

  for (const traits of [{ node: "neverReady" }, { daemonDelayMs: Infinity }, { crashes: true }]) {
    it(`rebuilds the first node back from an image with ${JSON.stringify(traits)}`, async () => {
      const sim = await pool({ images: { [NEW_IMAGE]: traits } });
      const rebuilds = logCalls(sim, "driver.rebuildServer");
      const goal = rebuilding(sim);
      assertKind(await roll(sim, goal), "rolledBack");
      assert.deepEqual([sim.images(), sim.checker.violations(goal)], [{ [OLD_IMAGE]: 3 }, []]);
      assert.equal(new Set(rebuilds.map(({ subject }) => subject)).size, 1);
    });
  }

  it("rolls back a first rebuild that was killed once every server had the new image", async () => {
    const sim = await pool();
    const { kill } = launch(sim, [rebuilding(sim)]);
    await sim.clock.until(() => sim.images()[NEW_IMAGE] === 3);
    kill();
    sim.world.hooks.script = () => (sim.images()[NEW_IMAGE] === 3 ? { failure: "exit 1" } : undefined);
    const hooks = { nodeReady: [{ run: ["true"] }] };
    assertKind(await roll(sim, rebuilding(sim, {}, { hooks })), "rolledBack");
    assert.deepEqual(sim.images(), { [OLD_IMAGE]: 3 });
  });

  it("rebuilds again after a stop, as the user data may have been put right", async () => {
    const sim = await pool({ images: { [OLD_IMAGE]: {}, [NEW_IMAGE]: { node: "neverRegisters" } } });
    assertKind(await roll(sim, rebuilding(sim, { onFailure: "pause" })), "stopped");
    sim.world.servers.images.clear();
    await rollCleanly(sim, rebuilding(sim));
    assert.deepEqual(sim.images(), { [NEW_IMAGE]: 3 });
  });

  it("keeps a node drained for the restart that its hooks have ordered, though the version has gone back", async () => {
    const sim = await pool();
    sim.world.hooks.script = ({ serverId, version }) =>
      sim.clock.schedule(90_000, () => sim.world.servers.restart(serverId, { reports: { osImage: version } }));
    await rollCleanly(sim, updating(sim, OLD_IMAGE));
    const { kill } = launch(sim, [updating(sim)]);
    await sim.clock.until(() => sim.world.hooks.runs[0]?.ok);
    kill();
    await rollCleanly(sim, updating(sim, OLD_IMAGE));
    assert.deepEqual([systems(sim), sim.world.hooks.runs.length], [[OLD_IMAGE, OLD_IMAGE, OLD_IMAGE], 2]);
  });

  it("updates a server that was added later, as it boots the old image", async () => {
    const sim = await pool();
    await rollCleanly(sim, rebuilding(sim));
    sim.resetChecker();
    await rollCleanly(sim, rebuilding(sim, {}, { size: 4 }));
    assert.deepEqual([sim.images(), groupSizes(sim)], [{ [NEW_IMAGE]: 4 }, { "workers-blue": 4 }]);
  });

  it("does not update a server that a shrink removes", async () => {
    const sim = await pool({ pools: { workers: 4 } });
    const rebuilds = logCalls(sim, "driver.rebuildServer");
    await rollCleanly(sim, rebuilding(sim, {}, { size: 3 }));
    assert.deepEqual([sim.images(), rebuilds.length], [{ [NEW_IMAGE]: 3 }, 3]);
  });

  it("never takes rebuilt servers for those of their group's image", async () => {
    const sim = await pool();
    await rollCleanly(sim, rebuilding(sim));
    sim.resetChecker();
    await rollCleanly(sim, sim.adoption("workers", quick()));
    assert.deepEqual(sim.images(), { [OLD_IMAGE]: 3 });
  });

  it("lets pods that are tied to their machines wait for them", async () => {
    const workloads = [statefulSet("db", 3, { maxUnavailable: 1, volumes: 1 }), statefulSet("only", 1, { volumes: 1 })];
    const sim = await pool({ workloads, cloud: { zones: ["a", "b", "c"] } });
    await rollCleanly(sim, rebuilding(sim));
    assert.deepEqual([sim.images(), sim.checker.record().short], [{ [NEW_IMAGE]: 3 }, []]);
  });

  it("refuses what a server cannot change, and a node that is down", async () => {
    const sim = await pool();
    await assertRefused(sim, rebuilding(sim, {}, { flavor: "m1.xlarge" }), /^flavor: cannot change in place/);
    await assertRefused(sim, updating(sim, "os-2", { image: NEW_IMAGE }), /^image: cannot change in place/);
    sim.world.servers.stop("workers-blue-1");
    await assertRefused(sim, rebuilding(sim), /node-rollout replace workers-blue-1/);
  });
});

describe("a node that restarts so quickly that its pods never read unready, on the model", () => {
  it("is not proven by what its DaemonSet's pod reported before", async () => {
    const sim = await pool({ images: { [NEW_IMAGE]: { daemonDelayMs: Infinity } } });
    const { store, servers, timing } = sim.world;
    timing.watchLagByKind = { pod: 3000 };
    const uncordonedOn = new Set();
    store.onNode.push(({ serverId, cordoned }, previous) => {
      if (previous?.cordoned && !cordoned) uncordonedOn.add(servers.all.get(serverId).imageId);
    });
    assertKind(await roll(sim, rebuilding(sim)), "rolledBack", /was not proven/);
    assert.deepEqual(uncordonedOn, new Set([OLD_IMAGE]));
  });
});

describe("a server that loses power in its turn, on the model", () => {
  async function losingPower(afterwards = () => {}) {
    const sim = await pool();
    rebootOnUpdate(sim);
    const { store, servers } = sim.world;
    const cordoned = new Set();
    store.onNode.push(({ serverId, cordoned: isCordoned }) => {
      if (!isCordoned || cordoned.has(serverId) || cordoned.add(serverId).size !== 2) return;
      sim.world.clock.schedule(0, () => {
        servers.stop(serverId);
        afterwards(sim, serverId);
      });
    });
    return { sim, starts: logCalls(sim, "driver.startServer") };
  }

  it("is started and then rebuilt", async () => {
    const { sim, starts } = await losingPower();
    assertKind(await roll(sim, rebuilding(sim)), "done");
    assert.deepEqual([starts.length, sim.images()], [1, { [NEW_IMAGE]: 3 }]);
    assert.ok(nodes(sim).every(({ ready, cordoned, taints }) => ready && !cordoned && taints.length === 0));
  });

  it("gets its update hook only once it is back", async () => {
    const { sim } = await losingPower();
    const { hooks, store } = sim.world;
    const [update, wasReady] = [hooks.script, []];
    hooks.script = (run) => {
      wasReady.push(store.nodes.get(run.node).ready);
      return update(run);
    };
    assertKind(await roll(sim, updating(sim)), "done");
    assert.deepEqual(wasReady, [true, true, true]);
    assert.deepEqual(systems(sim), ["os-2", "os-2", "os-2"]);
  });

  it("stays off if somebody stops it again before it is back", async () => {
    const { sim, starts } = await losingPower(({ world: { servers, clock } }, id) =>
      servers.onChange.push(({ id: changed, status }) => {
        if (changed === id && status === "running") clock.schedule(1000, () => servers.stop(id));
      }),
    );
    assertKind(await roll(sim, rebuilding(sim)), "stopped", /is off, so it cannot be updated in place/);
    assert.equal(starts.length, 1);
  });

  it("stays off if it is locked", async () => {
    const { sim, starts } = await losingPower(({ world }, id) => world.servers.setLocked(id, true));
    assertKind(await roll(sim, updating(sim)), "stopped", /is off, so it cannot be updated in place/);
    assert.deepEqual(starts, []);
  });
});

describe("containsVersion", () => {
  for (const [reported, version, expected] of [
    ["Fedora CoreOS 41.20260101.3.0", "41.20260101.3.0", true],
    ["v1.34.3+rke2r1", "1.34.3", true],
    ["v1.34.3+rke2r1", "v1.34.3+rke2r1", true],
    ["Talos (v1.9.1)", "v1.9.1", true],
    ["v1.34.30", "1.34.3", false],
    ["Linux 19.1", "9.1", false],
    ["Linux 1.9.1", "9.1", false],
    ["Linux 9.1.2", "9.1", false],
    ["Linux 9x1", "9.1", false],
  ]) {
    it(`is ${expected} for ${version} in ${reported}`, () =>
      assert.equal(containsVersion(reported, version), expected));
  }
});
