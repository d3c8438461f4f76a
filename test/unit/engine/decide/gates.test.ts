import assert from "node:assert/strict";
import { adopted, deployment, NEW_IMAGE, OLD_IMAGE, roll } from "../../../support/model/index.ts";
import { assertKind, logCalls, rollCleanly } from "../support.ts";

const pool = () => adopted({ pools: { workers: 3 }, workloads: [deployment("web", 9, { maxUnavailable: 3 })] });
const gated = (sim, event) => sim.goal("workers", { rollout: { soak: "2m" }, hooks: { [event]: [{ run: ["true"] }] } });

describe("canary and soak hooks, on the model", () => {
  it("moves one pod before the canary hooks, and none while they run", async () => {
    const sim = await pool();
    const evictions = logCalls(sim, "cluster.evict");
    const seen = [];
    sim.world.hooks.script = () => {
      seen.push(evictions.length);
      sim.clock.schedule(59_000, () => seen.push(evictions.length));
      return { durationMs: 60_000 };
    };
    await rollCleanly(sim, gated(sim, "canary"));
    assert.deepEqual(seen, [1, 1]);
  });

  it("checks through the soak, and last at its end", async () => {
    const sim = await pool();
    await rollCleanly(sim, gated(sim, "soak"));
    const { runs } = sim.world.hooks;
    assert.deepEqual(
      runs.map(({ startedAt }) => Math.round((startedAt - runs[0].startedAt) / 1000)),
      [0, 30, 60, 90, 120],
    );
  });

  it("runs one round at a time when they are slow", async () => {
    const sim = await pool();
    sim.world.hooks.script = () => ({ durationMs: 70_000 });
    await rollCleanly(sim, gated(sim, "soak"));
    const { runs } = sim.world.hooks;
    assert.equal(runs.length, 3);
    assert.ok(runs.slice(1).every(({ startedAt }, index) => startedAt >= runs[index].endedAt));
  });

  for (const [event, round] of [
    ["canary", 1],
    ["soak", 2],
    ["soak", 5],
  ]) {
    it(`rolls back with no boot when round ${round} of the ${event} hooks fails`, async () => {
      const sim = await pool();
      sim.world.hooks.script = () => (sim.world.hooks.runs.length === round ? { failure: "errors rose" } : undefined);
      const removals = logCalls(sim, "driver.grow");
      assertKind(await roll(sim, gated(sim, event)), "rolledBack", /errors rose/);
      assert.deepEqual([sim.images()[OLD_IMAGE], sim.images()[NEW_IMAGE], removals], [3, undefined, []]);
    });
  }
});
