import assert from "node:assert/strict";
import { adopted, deployment, launch, OLD_IMAGE, planAhead, roll, statefulSet } from "../../../support/model/index.ts";
import { ZONE } from "../../../support/objects.ts";
import { assertKind, MINUTE, rollCleanly, rollThroughKills } from "../support.ts";

const IN_TURN = ["a", "b", "c"];
/** A Nova pool fills its zones in this way when it goes zone by zone. */
const IN_ORDER = ["a", "a", "b", "b", "c", "c"];
const workloads = () => [
  deployment("web", 12, { maxUnavailable: 6 }),
  statefulSet("db", 3, { maxUnavailable: 1, volumes: 1 }),
];
const cluster = (rest = {}) =>
  adopted({ pools: { workers: 6 }, workloads: workloads(), cloud: { zones: IN_TURN }, ...rest });
const byZone = (sim, rollout = {}, config = {}) =>
  sim.goal("workers", { rollout: { byZone: true, ...rollout }, ...config });

/** Records each span of time in which pods left one zone, and no other. */
function recordDepartures(sim) {
  const spans = [];
  sim.world.store.onPod.push((pod, previous) => {
    if (pod.deletionDeadline === undefined || previous?.deletionDeadline !== undefined) return;
    const zone = sim.world.store.nodes.get(pod.nodeName)?.labels[ZONE];
    if (spans.at(-1)?.zone !== zone) spans.push({ zone, from: sim.clock.now() });
    spans.at(-1).to = sim.clock.now();
  });
  return spans;
}

function assertZoneByZone(spans, soakMs = 5 * MINUTE) {
  assert.deepEqual(
    spans.map(({ zone }) => zone),
    IN_TURN,
  );
  for (const [index, { from }] of spans.entries()) if (index > 0) assert.ok(from - spans[index - 1].to >= soakMs);
}

describe("going zone by zone, on the model", () => {
  it("empties one zone at a time, and soaks after each, the last too", async () => {
    const sim = await cluster();
    const spans = recordDepartures(sim);
    assertKind(await roll(sim, byZone(sim)), "done");
    assertZoneByZone(spans);
    assert.ok(sim.clock.now() - spans.at(-1).to >= 5 * MINUTE);
    assert.deepEqual([sim.checker.violations(), sim.checker.record().movesPerPod], [[], 1]);
  });

  it("mixes the zones without the setting", async () => {
    const sim = await cluster();
    const spans = recordDepartures(sim);
    await rollCleanly(sim, sim.goal("workers"));
    assert.ok(spans.length > 3);
  });

  for (const [name, rollout] of [
    ["a surge of one", { maxSurge: 1 }],
    ["no surge", { maxSurge: 0, maxUnavailable: 1 }],
  ]) {
    it(`keeps to one zone with ${name}`, async () => {
      const sim = await cluster({ cloud: { zones: IN_ORDER } });
      const spans = recordDepartures(sim);
      await rollCleanly(sim, byZone(sim, rollout));
      assertZoneByZone(spans);
    });
  }

  it("keeps to one zone in an update in place", async () => {
    const sim = await cluster();
    const spans = recordDepartures(sim);
    const rebuiltAt = [];
    sim.world.servers.onRestart.push(() => rebuiltAt.push(sim.clock.now()));
    await rollCleanly(sim, byZone(sim, { maxUnavailable: 2 }, { inPlace: { method: "rebuild" } }));
    for (const { from } of spans.slice(1)) assert.ok(rebuiltAt.every((at) => at > from || from - at >= 5 * MINUTE));
    assertZoneByZone(spans);
  });

  it("keeps two pools in step", async () => {
    const sim = await cluster({
      pools: { workers: 3, batch: 6 },
      workloads: [deployment("web", 18, { maxUnavailable: 1 })],
    });
    const spans = recordDepartures(sim);
    const goals = [byZone(sim, { soak: "1m" }), sim.goal("batch", { rollout: { byZone: true } })];
    for (const outcome of await sim.clock.run(launch(sim, goals).outcomes)) assertKind(outcome, "done");
    assertZoneByZone(spans, MINUTE);
  });

  it("does not wait for a pool that needs the quota which it holds", async () => {
    const sim = await cluster({
      pools: { workers: 3, batch: 3 },
      workloads: [deployment("web", 6)],
      quota: { instances: 1 },
    });
    const goals = ["workers", "batch"].map((pool) => sim.goal(pool, { rollout: { byZone: true, maxSurge: 1 } }));
    for (const outcome of await sim.clock.run(launch(sim, goals).outcomes)) assertKind(outcome, "done");
  });

  it("runs the soak hooks for each zone, and rolls back from the second before the third is touched", async () => {
    const sim = await cluster();
    const spans = recordDepartures(sim);
    let zonesAtFailure;
    sim.world.hooks.script = () => {
      if (spans.length < 2) return undefined;
      zonesAtFailure = spans.map(({ zone }) => zone);
      return { failure: "errors rose" };
    };
    assertKind(await roll(sim, byZone(sim, {}, { hooks: { soak: [{ run: ["true"] }] } })), "rolledBack", /errors rose/);
    assert.deepEqual([zonesAtFailure, sim.images()], [["a", "b"], { [OLD_IMAGE]: 6 }]);
  });

  it("keeps the order and the soaks through a kill at every tenth write", async () => {
    const sim = await cluster();
    const spans = recordDepartures(sim);
    await rollThroughKills(sim, byZone(sim), 10);
    assertZoneByZone(spans);
  });

  it("counts every zone's soak in the plan", async () => {
    const sim = await cluster();
    const goal = byZone(sim, { soak: "1h" });
    const { estimatedSeconds } = await planAhead(sim, goal);
    const start = sim.clock.now();
    assertKind(await roll(sim, goal), "done");
    const seconds = (sim.clock.now() - start) / 1000;
    assert.ok(Math.abs(estimatedSeconds / seconds - 1) < 0.1, `${estimatedSeconds} s planned, ${seconds} s taken`);
  });
});
