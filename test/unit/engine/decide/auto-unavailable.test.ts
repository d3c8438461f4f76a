import assert from "node:assert/strict";
import { parsePool } from "../../../../src/config/schema/pool.ts";
import {
  adopted,
  daemonSet,
  deployment,
  launch,
  NEW_IMAGE,
  OLD_IMAGE,
  roll,
  standardMix,
  statefulSet,
} from "../../../support/model/index.ts";
import { planOf, timeRoll } from "../forecast/support.ts";
import { assertKind, journalOf, logCalls, nodes, quick, rollCleanly, rollThroughKills, serverIds } from "../support.ts";

const AUTO = { maxSurge: 1, maxUnavailable: "auto" };
const fewestReady = (sim) => sim.checker.record().lowestReadyNodes.workers;

describe("maxUnavailable: auto", () => {
  it("doubles its waves within the same count of servers, and moves each pod once", async () => {
    const sim = await adopted(standardMix());
    const goal = sim.goal("workers", quick(AUTO));
    const [{ waves }] = (await planOf(sim, [goal])).pools;
    assert.deepEqual(
      waves.map(({ servers }) => servers),
      [1, 2, 4, 5],
    );
    await rollCleanly(sim, goal);
    const { peakServers, movesPerPod, seconds } = sim.checker.record();
    assert.deepEqual([peakServers, movesPerPod], [13, 1]);
    // Node by node, the boots alone would take twice as long.
    assert.ok(seconds < 130, `${seconds} s`);
  });

  // A node has 4 CPUs, so it runs three of these pods.
  for (const [replicas, fewest] of [
    [12, 5],
    [15, 6],
    [18, 7],
    [21, 8],
  ]) {
    it(`keeps ${fewest} of 8 nodes for ${replicas} large pods, so that one more may fail`, async () => {
      const workloads = [deployment("web", replicas, { cpu: 1200, maxUnavailable: "50%" })];
      const sim = await adopted({ pools: { workers: 8 }, workloads });
      await rollCleanly(sim, sim.goal("workers", quick(AUTO)));
      assert.ok(fewestReady(sim) >= fewest, `${fewestReady(sim)} nodes`);
      assert.equal(sim.checker.record().movesPerPod, 1);
    });
  }

  it("cordons no more nodes than without it, where the pods can spare none", async () => {
    const workloads = [deployment("web", 18, { cpu: 1200, maxUnavailable: "50%" })];
    const sim = await adopted({ pools: { workers: 8 }, workloads });
    const counts = [];
    sim.world.store.onNode.push(() =>
      counts.push(nodes(sim).filter(({ ready, cordoned }) => ready && !cordoned).length),
    );
    await rollCleanly(sim, sim.goal("workers", quick(AUTO)));
    assert.equal(Math.min(...counts), 7);
  });

  it("is planned with a warning where it has no surge, and the pods can spare no node", async () => {
    const warningsWith = async (replicas) => {
      const sim = await adopted({ pools: { workers: 4 }, workloads: [deployment("web", replicas, { cpu: 1200 })] });
      const [{ warnings }] = (await planOf(sim, [sim.goal("workers", quick({ ...AUTO, maxSurge: 0 }))])).pools;
      return warnings.filter((text) => /Pending from their eviction/.test(text)).length;
    };
    assert.deepEqual([await warningsWith(12), await warningsWith(6)], [1, 0]);
  });

  it("counts as 1 in an update in place", async () => {
    const sim = await adopted({ pools: { workers: 8 }, workloads: [deployment("web", 4)] });
    const counts = [];
    sim.world.store.onNode.push(() => counts.push(nodes(sim).filter(({ cordoned }) => cordoned).length));
    await rollCleanly(sim, sim.goal("workers", quick(AUTO, { inPlace: { method: "rebuild" } })));
    assert.equal(Math.max(...counts), 1);
  });

  it("keeps a node to spare for pods that need one each", async () => {
    const workloads = [statefulSet("db", 7, { onePerNode: true, maxUnavailable: 1 })];
    const sim = await adopted({ pools: { workers: 8 }, workloads });
    await rollCleanly(sim, sim.goal("workers", quick(AUTO)));
    assert.equal(fewestReady(sim), 8);
  });

  it("takes no node away before the soak is over", async () => {
    const sim = await adopted({ pools: { workers: 6 }, workloads: [deployment("web", 6, { maxUnavailable: 2 })] });
    const removals = logCalls(sim, "driver.remove");
    await rollCleanly(sim, sim.goal("workers", { rollout: { ...AUTO, soak: "5m" } }));
    assert.ok(removals[0].at > 300 && fewestReady(sim) < 6);
  });

  it("takes none away for an image on which pods crash", async () => {
    const sim = await adopted({ ...standardMix(), images: { [NEW_IMAGE]: { crashes: true } } });
    assertKind(await roll(sim, sim.goal("workers", quick(AUTO))), "rolledBack");
    assert.deepEqual([sim.images(), fewestReady(sim)], [{ [OLD_IMAGE]: 12 }, 12]);
  });

  it("takes none away, and is not advised, while the old image no longer boots", async () => {
    const sim = await adopted({ pools: { workers: { size: 8, image: "missing" } }, workloads: [deployment("web", 8)] });
    const [plan] = (await planOf(sim, [sim.goal("workers", quick({ maxSurge: 1 }))])).pools;
    assert.deepEqual([plan.waves.length, plan.secondsSavedByAuto], [8, null]);
    await rollCleanly(sim, sim.goal("workers", quick(AUTO), { rollbackBlockedReason: "it is deleted" }));
    assert.equal(fewestReady(sim), 8);
  });

  it("lets only the successors count in a replacement of some nodes", async () => {
    const sim = await adopted({ pools: { workers: 20 }, workloads: [deployment("web", 12)] });
    const replace = { serverIds: serverIds(sim).slice(0, 7), mayStop: false };
    await rollCleanly(sim, sim.goal("workers", quick(AUTO, { image: OLD_IMAGE }), { replace }));
    assert.equal(fewestReady(sim), 17);
  });

  it("checks a removal again that was journalled before a kill, and before more pods came", async () => {
    const sim = await adopted({
      pools: { workers: 8 },
      workloads: [deployment("web", 12, { cpu: 1200, maxUnavailable: "50%" })],
    });
    const goal = sim.goal("workers", quick(AUTO));
    const { outcomes, kill } = launch(sim, [goal]);
    sim.world.calls.intercept(({ kind, phase }) => {
      if (kind !== "driver.remove" || phase !== "before") return;
      const { size } = sim.world.cloud.groups.get("workers-blue");
      if (journalOf(sim).operation.removals.some(({ sizeAfter }) => sizeAfter < size - 1)) kill();
    });
    await assert.rejects(sim.clock.run(outcomes));
    sim.deploy(deployment("late", 9, { cpu: 1200 }));
    await sim.clock.advance(60_000);
    const counts = [];
    sim.world.store.onNode.push(() => counts.push(nodes(sim).filter(({ ready }) => ready).length));
    assertKind(await roll(sim, goal), "done");
    assert.equal(Math.min(...counts), 8);
  });

  it("keeps its bounds through kills", async () => {
    const sim = await adopted({ pools: { workers: 8 }, workloads: [daemonSet("network"), deployment("web", 8)] });
    const goal = sim.goal("workers", quick(AUTO));
    await rollThroughKills(sim, goal, 12);
    assert.deepEqual(sim.checker.violations(goal), []);
  });

  it("is refused for a control plane", () => {
    const config = { image: "a", flavor: "b", size: 3, rollout: AUTO, controlPlane: { externalEtcd: true } };
    assert.throws(
      () => parsePool("control", { ...config, nova: { networks: ["c"] } }),
      /cannot be auto for a control plane/,
    );
  });
});

describe("the plan's advice to use auto", () => {
  const savingOf = async (sim, rollout) =>
    (await planOf(sim, [sim.goal("workers", quick(rollout))])).pools[0].secondsSavedByAuto;

  it("is the time that auto then saves", async () => {
    const [plain, auto] = [await adopted(standardMix()), await adopted(standardMix())];
    for (const sim of [plain, auto]) await timeRoll(sim, sim.goal("workers", quick({}, { image: "first" })));
    const advised = await savingOf(plain, { maxSurge: 1 });
    const saved =
      (await timeRoll(plain, plain.goal("workers", quick({ maxSurge: 1 })))) -
      (await timeRoll(auto, auto.goal("workers", quick(AUTO))));
    assert.ok(Math.abs(advised - saved) < 0.1 * saved, `advised ${advised} s, saved ${saved} s`);
  });

  it("is absent with a full surge, with auto, and where the pods can spare no node", async () => {
    const sim = await adopted({ pools: { workers: 4 }, workloads: [deployment("web", 9, { cpu: 1200 })] });
    for (const rollout of [{}, AUTO, { maxSurge: 1 }]) assert.equal(await savingOf(sim, rollout), null);
  });
});
