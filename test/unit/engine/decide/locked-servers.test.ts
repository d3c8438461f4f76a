import assert from "node:assert/strict";
import { adopted, deployment, launch, OLD_IMAGE } from "../../../support/model/index.ts";
import { planOf } from "../forecast/support.ts";
import { assertKind, assertRefused, groupSizes, newServers, quick, rollCleanly } from "../support.ts";

describe("a locked server", () => {
  const LOCKED = "workers-blue-1";
  const cluster = () => adopted({ pools: { workers: 3 }, workloads: [deployment("web", 6, { maxUnavailable: 1 })] });
  const podsOn = (sim) => sim.world.store.podsOn(LOCKED).map(({ uid }) => uid);

  it("blocks the plan and the run before anything changes", async () => {
    const sim = await cluster();
    sim.world.servers.setLocked(LOCKED, true);
    const goal = sim.goal("workers", quick());
    assert.equal((await planOf(sim, [goal])).pools[0].blockers[0].reason, "ServerLocked");
    await assertRefused(sim, goal, /server workers-blue-1 \(.+\) is locked/);
  });

  it("is passed over by a shrink", async () => {
    const sim = await cluster();
    sim.world.servers.setLocked(LOCKED, true);
    await rollCleanly(sim, sim.goal("workers", quick({}, { image: OLD_IMAGE, size: 1 })));
    assert.deepEqual([...sim.world.store.nodes.keys()], [LOCKED]);
  });

  it("keeps its pods if the lock comes in mid-rollout, and goes once it is unlocked", async () => {
    const sim = await cluster();
    const [goal, before] = [sim.goal("workers", quick()), podsOn(sim)];
    assert.notEqual(before.length, 0);
    const run = launch(sim, [goal]);
    await sim.clock.until(() => newServers(sim) > 0);
    sim.world.servers.setLocked(LOCKED, true);
    const [outcome] = await sim.clock.run(run.outcomes);
    assertKind(outcome, "stopped", /workers-blue-1 .* is locked/);
    assert.equal(outcome.reason, "ServerLocked");
    assert.deepEqual(podsOn(sim), before);
    sim.world.servers.setLocked(LOCKED, false);
    await rollCleanly(sim, goal);
    assert.equal(groupSizes(sim)["workers-blue"], 0);
  });

  it("is not asked to go if the lock comes after its drain", async () => {
    const sim = await cluster();
    const run = launch(sim, [sim.goal("workers", quick({ soak: "5m" }))]);
    await sim.clock.until(() => podsOn(sim).length === 0);
    sim.world.servers.setLocked(LOCKED, true);
    assertKind((await sim.clock.run(run.outcomes))[0], "stopped", /is locked/);
    assert.ok(sim.world.store.nodes.has(LOCKED));
  });
});
