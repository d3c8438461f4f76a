import assert from "node:assert/strict";
import { isMakingRoom } from "../../../../src/engine/model/node-state.ts";
import { selectorOf } from "../../../../src/engine/model/selectors.ts";
import { CROWDED } from "../../../bench/mixes.ts";
import { scenarioOf } from "../../../bench/model/scenario.ts";
import { adopted, deployment, launch } from "../../../support/model/index.ts";
import { lowestReady, quick, rollCleanly } from "../support.ts";

/** The order in which workloads are deployed decides where their pods start. */
const rotated = (by) => {
  const [network, db, indexer, ...rest] = CROWDED.workloads;
  return {
    ...CROWDED,
    workloads: [network, db, indexer, ...rest.slice(0, 3), ...rest.slice(3 + by), ...rest.slice(3, 3 + by)],
  };
};

describe("a pool whose nodes are 80% full", () => {
  // One new node at a time is often in another zone than the pods need, so some have to move twice.
  for (const [maxSurge, mostMoves] of [
    ["100%", 1.05],
    [3, 1.05],
    [1, 1.25],
  ]) {
    it(`keeps room for its large pods with maxSurge ${maxSurge}, wherever the small ones start`, async () => {
      for (const by of [0, 3, 6]) {
        const sim = await scenarioOf(rotated(by));
        await rollCleanly(sim, sim.goal("workers", quick({ maxSurge })));
        const { movesPerPod } = sim.checker.record();
        assert.ok(movesPerPod <= mostMoves, `${movesPerPod} moves per pod`);
      }
    });
  }

  it("makes room on an old node for a pod that is down, when the server that it left returns in another zone", async () => {
    const sim = await scenarioOf(CROWDED);
    const { notices } = await rollCleanly(sim, sim.goal("workers", quick({ maxSurge: 0, maxUnavailable: 1 })));
    assert.ok(notices.some((text) => /leaves node workers-blue-\d, to make room for pod default\/db-2/.test(text)));
  });

  it("moves pods into the room that is left while the next servers boot", async () => {
    const sim = await adopted({
      pools: { workers: 2 },
      workloads: [deployment("web", 10, { cpu: 500, maxUnavailable: 1 })],
    });
    const { outcomes } = launch(sim, [sim.goal("workers", quick({ maxSurge: 1 }))]);
    const newNodes = () =>
      [...sim.world.store.nodes.values()].filter(({ name, ready }) => ready && !name.includes("blue"));
    await sim.clock.until(() => newNodes().length === 2);
    // The first old node had five pods, and the second has lost some before it had a place for them all.
    assert.ok(sim.checker.record().moves > 5);
    await sim.clock.run(outcomes);
  });
});

describe("room that is scattered over the new nodes", () => {
  /** The new nodes get 2.5 CPUs of small pods each, before the large pod is free to move. */
  async function scattered(small = {}) {
    const large = deployment("large", 1, {
      cpu: 2000,
      exclusive: true,
      pod: { annotations: { "karpenter.sh/do-not-disrupt": "true" } },
    });
    const sim = await adopted({
      pools: { workers: 2 },
      workloads: [large, deployment("small", 10, { cpu: 500, ...small })],
    });
    return { sim, goal: sim.goal("workers", quick({ workTimeout: "3m", onWorkTimeout: "evict", drainTimeout: "2m" })) };
  }

  it("is gathered by moving as few small pods again as it takes", async () => {
    const { sim, goal } = await scattered();
    const { notices } = await rollCleanly(sim, goal);
    assert.equal(notices.filter((text) => text.includes("to make room for pod default/large")).length, 1);
    assert.equal(sim.checker.record().moves, 12);
  });

  it("takes one replica of a webhook at a time", async () => {
    const pod = { annotations: { "karpenter.sh/do-not-disrupt": "true" } };
    const large = deployment("large", 1, { cpu: 3000, exclusive: true, pod, on: ["workers-blue-0"] });
    const sim = await adopted({ pools: { workers: 2 }, workloads: [large, deployment("small", 8, { cpu: 500 })] });
    const backends = [{ webhook: "policy", namespace: "default", selector: selectorOf({ app: "small" }) }];
    sim.world.store.apply({ kind: "webhooks", backends });
    const lowest = lowestReady(sim, "small");
    const { notices } = await rollCleanly(
      sim,
      sim.goal("workers", quick({ workTimeout: "3m", onWorkTimeout: "evict" })),
    );
    assert.deepEqual([notices.filter((text) => text.includes("to make room")).length, lowest.count], [2, 7]);
  });

  it("has its taint taken off the new node by a run that is cancelled", async () => {
    const { sim, goal } = await scattered();
    const { outcomes, kill } = launch(sim, [goal], { graceful: true });
    const tainted = () => [...sim.world.store.nodes.values()].filter(isMakingRoom);
    await sim.clock.until(() => tainted().length > 0);
    kill();
    await assert.rejects(sim.clock.run(outcomes));
    assert.deepEqual(tainted(), []);
  });

  it("leaves no taint behind, wherever the run is killed", async () => {
    for (let killAt = 20; killAt < 45; killAt++) {
      const { sim, goal } = await scattered({ maxUnavailable: 5 });
      await sim.clock.run(launch(sim, [goal], { killAt }).outcomes.catch(() => undefined));
      await rollCleanly(sim, goal);
    }
  });
});
