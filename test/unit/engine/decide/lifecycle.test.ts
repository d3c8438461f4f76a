import assert from "node:assert/strict";
import {
  adopted,
  deployment,
  goalOf,
  NEW_IMAGE,
  OLD_IMAGE,
  roll,
  scenario,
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

const pool = (rest = {}) => adopted({ pools: { workers: 4 }, workloads: shop(), ...rest });
const gone = { kind: "delete" };

describe("a pool's life, on the model", () => {
  it("adopts a group, moves nothing, and labels its nodes", async () => {
    const sim = scenario({ pools: { workers: 3 }, workloads: shop() });
    const before = serverIds(sim);
    const outcome = await rollCleanly(sim, sim.adoption("workers"));
    assert.deepEqual([serverIds(sim), sim.checker.record().moves, outcome.journal.last], [before, 0, undefined]);
    assert.deepEqual(
      nodes(sim).map(({ labels }) => labels["node-rollout/pool"]),
      ["workers", "workers", "workers"],
    );
  });

  it("refuses to adopt a group that differs, naming each difference", async () => {
    const sim = scenario({ pools: { workers: 3 } });
    await assertRefused(
      sim,
      sim.goal("workers", { size: 5 }),
      /image: is image-new, but .* has image-old[^]*size: is 5, but .* has 3/,
    );
  });

  it("refuses a second claim on a group, and a second owner of a pool", async () => {
    const sim = await pool();
    await assertRefused(
      sim,
      goalOf("other", { image: OLD_IMAGE, size: 4, adopt: "workers-blue" }),
      /renamedFrom: workers/,
    );
    const stranger = { owner: { id: "x", name: "workers", scope: "another stack" } };
    await assertRefused(sim, sim.goal("workers", {}, stranger), /already belongs to workers in test/);
  });

  it("creates a pool from nothing", async () => {
    const sim = await pool();
    const outcome = await rollCleanly(sim, goalOf("gpu", { size: 2, taints: [{ key: "gpu", effect: "NoSchedule" }] }));
    assert.equal(outcome.nodes.length, 2);
    for (const name of outcome.nodes)
      assert.deepEqual(
        sim.world.store.nodes.get(name).taints.map(({ key }) => key),
        ["gpu"],
      );
  });

  it("rolls, sums the rollout up, and then has nothing to do", async () => {
    const sim = await pool();
    const { journal } = await rollCleanly(sim, sim.goal("workers", quick()));
    assert.deepEqual(sim.images(), { [NEW_IMAGE]: 4 });
    assert.partialDeepStrictEqual(journal.last, {
      outcome: "completed",
      nodesAdded: 4,
      nodesRemoved: 4,
      podsMoved: 13,
    });
    const calls = logCalls(sim);
    const again = await rollCleanly(sim, sim.goal("workers", quick()));
    assert.deepEqual(
      calls.filter(({ kind }) => /^(driver|cluster)/.test(kind)),
      [],
    );
    assert.equal(again.journal.last.startedAt, journal.last.startedAt);
  });

  it("keeps the last emptied generation, reuses it on the way back, and prunes older ones", async () => {
    const sim = await pool();
    const to = async (image) => {
      sim.resetChecker();
      return (await rollCleanly(sim, sim.goal("workers", quick({}, { image })))).journal.settled.group;
    };
    const second = await to(NEW_IMAGE);
    assert.deepEqual(groupSizes(sim), { "workers-blue": 0, [second]: 4 });
    assert.equal(await to(OLD_IMAGE), "workers-blue");
    const third = await to("image-third");
    assert.deepEqual(groupSizes(sim), { "workers-blue": 0, [third]: 4 });
  });

  it("never deletes a default group", async () => {
    const sim = await pool({ pools: { workers: { size: 4, can: { delete: false } } } });
    for (const image of [NEW_IMAGE, "image-third"]) {
      sim.resetChecker();
      await rollCleanly(sim, sim.goal("workers", quick({}, { image })));
    }
    assert.deepEqual(Object.values(groupSizes(sim)), [0, 0, 4]);
  });

  it("finishes with a warning when a deleted group lingers", async () => {
    const sim = await pool({ cloud: { deletionsLinger: true } });
    await rollCleanly(sim, sim.goal("workers", quick()));
    sim.resetChecker();
    const { notices } = await rollCleanly(sim, sim.goal("workers", quick({}, { image: "image-third" })));
    assert.match(notices.join("\n"), /workers-blue is empty, but not yet deleted/);
    sim.resetChecker();
    const back = await rollCleanly(sim, sim.goal("workers", quick({}, { image: OLD_IMAGE })));
    assert.notEqual(back.journal.settled.group, "workers-blue");
  });

  it("grows and shrinks within one generation", async () => {
    const sim = await pool();
    await rollCleanly(sim, sim.adoption("workers", { size: 6 }));
    assert.equal(sim.checker.record().moves, 0);
    sim.resetChecker();
    await rollCleanly(sim, sim.adoption("workers", { size: 3 }));
    assert.deepEqual(groupSizes(sim), { "workers-blue": 3 });
    assert.ok(sim.checker.record().moves <= 3, "it picks the empty nodes first");
  });

  it("shrinks as a new generation where the driver cannot pick servers", async () => {
    const sim = await pool({ cloud: NO_REMOVE_BY_NAME });
    const goal = sim.adoption("workers", { size: 3 });
    assertKind(await roll(sim, goal), "done");
    assert.deepEqual(Object.values(groupSizes(sim)), [0, 3]);
    assert.deepEqual(sim.checker.violations(), []);
  });

  it("refuses a small surge where the driver cannot pick servers", async () => {
    const sim = await pool({ cloud: NO_REMOVE_BY_NAME });
    await assertRefused(sim, sim.goal("workers", quick({ maxSurge: 1 })), /rollout.maxSurge: is too low.*as a whole/);
  });

  it("changes labels and taints in place, and removes only its own", async () => {
    const sim = await pool();
    sim.world.store.updateNode("workers-blue-0", { labels: { ...nodes(sim)[0].labels, theirs: "1" } });
    const taints = [{ key: "dedicated", value: "x", effect: "NoSchedule" }];
    await rollCleanly(sim, sim.adoption("workers", { nodeLabels: { tier: "a" }, taints }));
    assert.ok(nodes(sim).every((node) => node.labels.tier === "a" && node.taints.length === 1));
    await rollCleanly(sim, sim.adoption("workers"));
    assert.ok(nodes(sim).every((node) => !("tier" in node.labels) && node.taints.length === 0));
    assert.deepEqual([sim.world.store.nodes.get("workers-blue-0").labels.theirs, sim.checker.record().moves], ["1", 0]);
  });

  it("refuses a NoExecute taint that would delete running pods", async () => {
    const sim = await pool();
    await assertRefused(
      sim,
      sim.adoption("workers", { taints: [{ key: "x", effect: "NoExecute" }] }),
      /^taints: .*NoExecute taint x/,
    );
  });

  it("drains a pool before deleting it", async () => {
    const sim = await pool({ pools: { workers: 3, other: 3 } });
    const outcome = await rollCleanly(sim, sim.goal("workers", {}, gone));
    assert.deepEqual([outcome.journal, groupSizes(sim)], [undefined, { "other-blue": 3 }]);
    assert.deepEqual([...sim.world.journals.texts.keys()], ["other"]);
  });

  it("refuses to delete a pool whose pods have nowhere to go", async () => {
    const sim = await pool();
    await assertRefused(sim, sim.goal("workers", {}, gone), /^onDelete: pod default\/.* no node could run it/);
  });

  it("lets the servers go with retain, and deletes them undrained with force", async () => {
    const kept = await pool();
    await rollCleanly(kept, kept.goal("workers", { onDelete: "retain" }, gone));
    assert.deepEqual([serverIds(kept).length, kept.world.journals.texts.size], [4, 0]);
    const forced = await pool();
    assertKind(await roll(forced, forced.goal("workers", { onDelete: "force" }, gone)), "done");
    assert.deepEqual([serverIds(forced), nodes(forced), groupSizes(forced)], [[], [], {}]);
  });

  it("renames a pool without moving anything, and the old name's delete does nothing", async () => {
    const sim = await pool();
    await rollCleanly(sim, sim.goal("workers", quick()));
    const before = serverIds(sim);
    assertKind(await roll(sim, goalOf("general", { size: 4, renamedFrom: "workers" })), "done");
    assertKind(await roll(sim, sim.goal("workers", { onDelete: "force" }, gone)), "done");
    assert.deepEqual([serverIds(sim), [...sim.world.journals.texts.keys()]], [before, ["general"]]);
    assert.ok(nodes(sim).every(({ labels }) => labels["node-rollout/pool"] === "general"));
  });

  it("hands a pool to its replacement, whose predecessor then deletes nothing", async () => {
    const sim = await pool();
    const before = serverIds(sim);
    const heir = { ...sim.adoption("workers"), owner: { id: "second", name: "workers", scope: "test" } };
    assertKind(await roll(sim, heir), "done");
    assertKind(await roll(sim, sim.goal("workers", { onDelete: "force" }, gone)), "done");
    assert.deepEqual(serverIds(sim), before);
  });

  it("finds its groups again when the journal is lost", async () => {
    const sim = await pool();
    await rollCleanly(sim, sim.goal("workers", quick()));
    const before = serverIds(sim);
    sim.world.journals.texts.clear();
    await rollCleanly(sim, sim.goal("workers", quick()));
    assert.deepEqual(serverIds(sim), before);
  });

  it("refuses an image that the driver would ignore, a newer kubelet, and a cluster under upgrade", async () => {
    const sim = await pool();
    const { traits } = sim.world.cloud;
    await assertRefused(
      sim,
      sim.goal("workers", {}, { imageKubernetesVersion: "1.35.0" }),
      /^image: .*newer than the API server/,
    );
    await assertRefused(sim, sim.goal("workers", { magnumLabels: { kube_tag: "v1.36.1" } }), /^magnumLabels.kube_tag:/);
    traits.forcedImageId = OLD_IMAGE;
    await assertRefused(sim, sim.goal("workers"), /takes its image from the cluster template/);
    traits.unavailable = "The cluster is being upgraded";
    await assertRefused(sim, sim.goal("workers"), /^cluster: The cluster is being upgraded\./);
  });

  it("waits for a resource to be allocatable before it moves anything", async () => {
    const sim = await pool({ workloads: [deployment("web", 4)] });
    const outcome = await roll(sim, sim.goal("workers", quick({ waitForResources: ["nvidia.com/gpu"] })));
    assertKind(outcome, "rolledBack", /no allocatable nvidia.com\/gpu/);
    assert.equal(sim.checker.record().moves, 0);
  });
});
