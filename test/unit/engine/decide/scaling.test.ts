import assert from "node:assert/strict";
import { adopted, deployment, launch, NEW_IMAGE, OLD_IMAGE, roll } from "../../../support/model/index.ts";
import { assertKind, groupSizes, logCalls, nodes, quick } from "../support.ts";
import { NO_SCALE_DOWN } from "../../../../src/engine/model/well-known.ts";

const RANGE = { min: 2, max: 6 };
const ranged = (sim, config = {}) =>
  sim.goal("workers", { ...quick(), size: undefined, minSize: 2, maxSize: 6, ...config });
const ranges = (sim) => [...sim.world.cloud.groups.values()].map(({ size, range }) => [size, range]);
const pinned = (sim) =>
  nodes(sim)
    .filter(({ annotations }) => annotations[NO_SCALE_DOWN])
    .map(({ name }) => name);

/** An autoscaler has grown it from 3 to 4. */
async function autoscaled(rest = {}) {
  const sim = await adopted({
    pools: { workers: 3 },
    workloads: [deployment("web", 4, { maxUnavailable: 1 })],
    ...rest,
  });
  sim.world.autoscalers.installed = true;
  assertKind(await roll(sim, ranged(sim, { image: OLD_IMAGE })), "done");
  sim.world.cloud.grow("workers-blue", 4);
  await sim.clock.advance(60_000);
  sim.resetChecker();
  return sim;
}

describe("a pool with a range, on the model", () => {
  it("leaves the count alone, and parks nothing", async () => {
    const sim = await autoscaled();
    const parks = logCalls(sim, "controllers.park");
    assertKind(await roll(sim, ranged(sim, { image: OLD_IMAGE, nodeLabels: { a: "b" } })), "done");
    assert.deepEqual([ranges(sim), parks], [[[4, RANGE]], []]);
  });

  it("brings the count into a new range, with a drain", async () => {
    const sim = await autoscaled();
    assertKind(await roll(sim, ranged(sim, { image: OLD_IMAGE, maxSize: 3 })), "done");
    assert.deepEqual([ranges(sim), sim.checker.violations()], [[[3, { min: 2, max: 3 }]], []]);
  });

  it("rolls at the live count with the autoscaler kept away, and hands the new group over", async () => {
    const sim = await autoscaled();
    const { autoscalers, calls, cloud } = sim.world;
    calls.intercept(({ kind }) => {
      if (!/driver.(create|empty)|evict/.test(kind)) return;
      assert.deepEqual([[...autoscalers.holders], cloud.groups.get("workers-blue").range], [["workers"], undefined]);
      if (kind === "cluster.evict") assert.equal(pinned(sim).length, 8);
    });
    const { journal } = await roll(sim, ranged(sim));
    assert.deepEqual(ranges(sim), [
      [0, undefined],
      [4, RANGE],
    ]);
    assert.deepEqual(autoscalers.successions.at(-1), {
      from: ["workers-blue"],
      to: { group: journal.settled.group, range: RANGE },
    });
    assert.deepEqual([autoscalers.holders.size, sim.checker.violations()], [0, []]);
  });

  it("follows a count that something it cannot park has raised", async () => {
    const sim = await autoscaled();
    const { outcomes } = launch(sim, [ranged(sim)]);
    await sim.clock.advance(10_000);
    sim.world.cloud.grow("workers-blue", 5);
    assertKind((await sim.clock.run(outcomes))[0], "done");
    assert.deepEqual(sim.images(), { [NEW_IMAGE]: 5 });
  });

  it("goes back to the old group, its count and its range after a bad image", async () => {
    const sim = await autoscaled({ images: { [NEW_IMAGE]: { crashes: true } } });
    assertKind(await roll(sim, ranged(sim)), "rolledBack");
    assert.deepEqual([ranges(sim), sim.world.autoscalers.holders.size], [[[4, RANGE]], 0]);
    assert.equal(sim.world.autoscalers.successions.at(-1).to.group, "workers-blue");
  });

  it("lets the controllers go when it stops", async () => {
    const sim = await autoscaled();
    assertKind(await roll(sim, ranged(sim, quick({ maxRunTime: "10s" }))), "stopped");
    assert.equal(sim.world.autoscalers.holders.size, 0);
  });

  it("lets them go in whatever operation follows a kill", async () => {
    const sim = await autoscaled();
    const { outcomes, kill } = launch(sim, [ranged(sim)]);
    const stop = sim.world.calls.intercept(({ kind }) => kind === "controllers.release" && kill());
    await assert.rejects(sim.clock.run(outcomes));
    stop();
    assertKind(await roll(sim, sim.goal("workers", { size: 4, nodeLabels: { a: "b" } })), "done");
    assert.equal(sim.world.autoscalers.holders.size, 0);
  });

  it("does not take a failed replacement for the autoscaler's doing", async () => {
    const sim = await autoscaled();
    sim.world.servers.images.set(OLD_IMAGE, { node: "neverRegisters" });
    const replace = { serverIds: [nodes(sim)[0].serverId], mayStop: false };
    assertKind(await roll(sim, { ...ranged(sim, { image: OLD_IMAGE }), replace }), "rolledBack");
    assert.deepEqual(ranges(sim), [[4, RANGE]]);
  });

  it("keeps an annotation that was there before", async () => {
    const sim = await autoscaled({ images: { [NEW_IMAGE]: { crashes: true } } });
    sim.world.store.updateNode("workers-blue-1", { annotations: { [NO_SCALE_DOWN]: "true" } });
    await roll(sim, ranged(sim));
    assert.deepEqual(pinned(sim), ["workers-blue-1"]);
  });

  it("takes the range away when the config gives a size again", async () => {
    const sim = await autoscaled();
    assertKind(await roll(sim, sim.adoption("workers", { size: 4 })), "done");
    assert.deepEqual(ranges(sim), [[4, undefined]]);
  });

  it("gives a group back the range that somebody else had set", async () => {
    const sim = await adopted({ pools: { workers: 3 }, images: { [NEW_IMAGE]: { node: "neverReady" } } });
    sim.world.cloud.setRange("workers-blue", RANGE);
    assertKind(await roll(sim, sim.goal("workers", quick())), "rolledBack");
    assert.deepEqual([ranges(sim), groupSizes(sim)], [[[3, RANGE]], { "workers-blue": 3 }]);
  });
});
