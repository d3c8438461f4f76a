/** What a pool had before a rollout, and what a killed run left in the cloud, outlasts the run. */
import assert from "node:assert/strict";
import { novaLabels } from "../../../../src/drivers/nova/stored-settings.ts";
import { DEFAULT_CLOUD } from "../../../../src/engine/simulation/cloud.ts";
import {
  adopted,
  deployment,
  goalOf,
  launch,
  NEW_IMAGE,
  OLD_IMAGE,
  roll,
  scenario,
} from "../../../support/model/index.ts";
import { planOf } from "../forecast/support.ts";
import { assertKind, groupSizes, logCalls, newServers, nodes, quick, rollCleanly } from "../support.ts";

const DEDICATED = { key: "dedicated", value: "gpu", effect: "NoSchedule" };

describe("a taint that is in no config", () => {
  async function tainted(taints, count = 3) {
    const sim = await adopted({ pools: { workers: 3 } });
    for (const { name } of nodes(sim).slice(0, count)) sim.world.store.updateNode(name, { taints });
    return sim;
  }
  const taintsOf = (sim) => nodes(sim).map(({ taints }) => taints);

  for (const [change, config] of [
    ["a new image", quick()],
    ["a new image, once the first old node has gone", quick({ maxSurge: 0, maxUnavailable: 3 })],
    ["growth", { image: OLD_IMAGE, size: 4 }],
  ]) {
    it(`reaches the new nodes through ${change}, if all the old ones had it`, async () => {
      const sim = await tainted([DEDICATED]);
      const goal = sim.goal("workers", config);
      assert.deepEqual((await planOf(sim, [goal])).pools[0].lostTaints, []);
      assertKind(await roll(sim, goal), "done");
      assert.deepEqual(taintsOf(sim), Array(goal.spec.size).fill([DEDICATED]));
    });
  }

  it("is not kept if only some nodes had it", async () => {
    const sim = await tainted([DEDICATED], 2);
    assertKind(await roll(sim, sim.goal("workers", quick())), "done");
    assert.deepEqual(taintsOf(sim), [[], [], []]);
  });

  it("is not kept if Kubernetes, the cloud or an autoscaler set it", async () => {
    const keys = [
      "node.kubernetes.io/memory-pressure",
      "node.cloudprovider.kubernetes.io/uninitialized",
      "DeletionCandidateOfClusterAutoscaler",
      "node.cluster.x-k8s.io/outdated-revision",
    ];
    const sim = await tainted(keys.map((key) => ({ key, effect: "PreferNoSchedule" })));
    assertKind(await roll(sim, sim.goal("workers", quick())), "done");
    assert.deepEqual(taintsOf(sim), [[], [], []]);
  });

  it("goes with the config that took it over, and stays off once it is taken off by hand", async () => {
    const sim = await tainted([DEDICATED]);
    assertKind(await roll(sim, sim.goal("workers", quick())), "done");
    for (const { name } of nodes(sim)) sim.world.store.updateNode(name, { taints: [] });
    assertKind(await roll(sim, sim.goal("workers", quick())), "done");
    assert.deepEqual(taintsOf(sim), [[], [], []]);
    assertKind(await roll(sim, sim.goal("workers", quick({}, { taints: [DEDICATED] }))), "done");
    assertKind(await roll(sim, sim.goal("workers", quick({}, { image: OLD_IMAGE }))), "done");
    assert.deepEqual(taintsOf(sim), [[], [], []]);
  });
});

describe("a group's minimum size", () => {
  async function floored() {
    const sim = await adopted({ pools: { workers: 3 } });
    const blue = Object.assign(sim.world.cloud.groups.get("workers-blue"), { minSize: 3 });
    return { sim, blue };
  }

  it("is put back by the run that rolls back a killed one", async () => {
    const { sim, blue } = await floored();
    const run = launch(sim, [sim.goal("workers", quick({ maxSurge: 1 }))]);
    await sim.clock.until(() => blue.minSize === 2);
    run.kill();
    assertKind(await roll(sim, sim.goal("workers", quick({ maxSurge: 1 }, { image: OLD_IMAGE }))), "done");
    assert.deepEqual([blue.size, blue.minSize, blue.range], [3, 3, undefined]);
  });

  it("stays as low as a shrink has taken the group", async () => {
    const { sim, blue } = await floored();
    await rollCleanly(sim, sim.goal("workers", quick({}, { image: OLD_IMAGE, size: 2 })));
    assert.equal(blue.minSize, 2);
  });
});

describe("a Nova server that is listed late", () => {
  const defaultSettings = {
    ...DEFAULT_CLOUD.defaultSettings,
    labels: novaLabels({ cluster: "edge", project: "shop" }),
  };
  const apps = (config = {}, rest = {}) =>
    goalOf("apps", { image: OLD_IMAGE, size: 2, nova: { networks: ["private"] }, ...quick(), ...config }, rest);

  /** The run is killed while the cloud holds its request back. Returns what carries that request out. */
  async function interrupted() {
    const sim = scenario({
      pools: { others: 2 },
      workloads: [deployment("web", 2)],
      cloud: { defaultSettings, registersLabels: false },
    });
    const { cloud } = sim.world;
    let request;
    const run = launch(sim, [apps()]);
    cloud.create = (held) => {
      request = held;
      run.kill();
    };
    await sim.clock.until(() => request !== undefined);
    delete cloud.create;
    const land = () => (cloud.groups.has(request.name) ? cloud.grow(request.name, 4) : cloud.create(request));
    return { sim, land };
  }
  const serverCount = (sim) => sim.world.servers.all.size - 2;

  it("is waited for by the next run, which asks for no other", async () => {
    const { sim, land } = await interrupted();
    const requests = logCalls(sim);
    sim.clock.schedule(40_000, land);
    assertKind(await roll(sim, apps()), "done");
    assert.deepEqual([serverCount(sim), requests.filter(({ kind }) => kind.startsWith("driver."))], [2, []]);
  });

  it("is waited for by a delete, and removed", async () => {
    const { sim, land } = await interrupted();
    sim.clock.schedule(40_000, land);
    assertKind(await roll(sim, apps({}, { kind: "delete" })), "done");
    await sim.clock.advance(60_000);
    assert.equal(serverCount(sim), 0);
  });

  for (const [what, config] of [
    ["the pool's present generation", {}],
    ["a generation that the journal no longer lists", { image: NEW_IMAGE }],
  ]) {
    it(`is removed by a later run if it comes later still, in ${what}`, async () => {
      const { sim, land } = await interrupted();
      assertKind(await roll(sim, apps(config)), "done");
      land();
      await sim.clock.advance(600_000);
      assert.equal(serverCount(sim), 4);
      assertKind(await roll(sim, apps(config)), "done");
      assert.deepEqual([serverCount(sim), newServers(sim)], [2, config.image ? 2 : 0]);
      assert.equal(groupSizes(sim)["others-blue"], 2);
    });
  }
});
