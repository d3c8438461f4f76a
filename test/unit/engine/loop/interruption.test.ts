import assert from "node:assert/strict";
import { RolloutError } from "../../../../src/lib/errors.ts";
import { leavingTaintOf } from "../../../../src/engine/model/node-state.ts";
import { adopted, deployment, launch, NEW_IMAGE, roll } from "../../../support/model/index.ts";
import { assertKind, logCalls, nodes, quick, shop } from "../support.ts";

const goalsOf = (sim, pools) => pools.map((pool) => sim.goal(pool, quick({ maxDraining: 1 })));
const closedButNotDraining = (sim) => nodes(sim).filter((node) => leavingTaintOf(node) === "hard" && !node.cordoned);

/** Runs until a pod is being evicted, with the autoscaler parked and old nodes tainted NoSchedule. */
async function inMidDrain(pools = { workers: 4 }) {
  const sim = await adopted({ pools, workloads: shop() });
  sim.world.autoscalers.installed = true;
  const evictions = logCalls(sim, "cluster.evict");
  const run = launch(sim, goalsOf(sim, Object.keys(pools)), { graceful: true });
  await sim.clock.until(() => evictions.length > 0 && closedButNotDraining(sim).length > 0);
  assert.deepEqual([...sim.world.autoscalers.holders].sort(), Object.keys(pools));
  return { sim, ...run };
}

describe("a run that ends early", () => {
  it("restores the controllers of all its pools and reopens old nodes, before it gives up the lock", async () => {
    const { sim, outcomes, kill } = await inMidDrain({ a: 3, b: 3 });
    const writes = logCalls(sim);
    kill();
    await assert.rejects(sim.clock.run(outcomes), /was interrupted/);
    assert.deepEqual([[...sim.world.autoscalers.holders], closedButNotDraining(sim)], [[], []]);
    assert.deepEqual([writes.at(-1).kind, sim.world.lock.holder], ["lock.release", undefined]);
  });

  it("returns a released pod to its ReplicaSet", async () => {
    const sim = await adopted({ pools: { workers: 2 }, workloads: [deployment("solo")] });
    const released = () => sim.pods("solo").filter(({ releasedFor }) => releasedFor);
    const { outcomes, kill } = launch(sim, goalsOf(sim, ["workers"]), { graceful: true });
    await sim.clock.until(() => released().length > 0);
    kill();
    await assert.rejects(sim.clock.run(outcomes), /was interrupted/);
    assert.deepEqual([released(), sim.pods("solo").some(({ ready }) => ready)], [[], true]);
  });

  it("is finished by the next, which parks the controllers again", async () => {
    const { sim, outcomes, kill } = await inMidDrain();
    kill();
    await assert.rejects(sim.clock.run(outcomes));
    const parks = logCalls(sim, "controllers.park");
    const [goal] = goalsOf(sim, ["workers"]);
    assertKind(await roll(sim, goal), "done");
    assert.ok(parks.length > 0);
    assert.deepEqual([sim.images(), sim.checker.violations(goal)], [{ [NEW_IMAGE]: 4 }, []]);
  });

  it("does the same when it gives up on a cloud that is out of reach", async () => {
    const { sim, outcomes } = await inMidDrain();
    const outage = ({ kind }) => {
      if (kind.startsWith("driver.")) throw new RolloutError("CloudUnreachable", "No answer.", { transient: true });
    };
    sim.world.calls.intercept(outage, { reads: true });
    await assert.rejects(sim.clock.run(outcomes), /Gave up/);
    assert.deepEqual([[...sim.world.autoscalers.holders], closedButNotDraining(sim)], [[], []]);
  });

  it("touches nothing once another runner has the lock", async () => {
    const { sim, outcomes } = await inMidDrain();
    sim.world.lock.force("lost");
    await assert.rejects(sim.clock.run(outcomes), /taken over/);
    assert.deepEqual([...sim.world.autoscalers.holders], ["workers"]);
  });

  it("says what it could not restore, and still does the rest", async () => {
    const { sim, outcomes, observer, kill } = await inMidDrain();
    sim.world.calls.intercept(({ kind }) => {
      if (kind === "controllers.release") throw new RolloutError("KubernetesForbidden", "Forbidden.");
    });
    kill();
    await assert.rejects(sim.clock.run(outcomes), /was interrupted/);
    assert.match(observer.notices.at(-1), /^warning: An autoscaler or healer may still be parked: Forbidden/);
    assert.deepEqual([closedButNotDraining(sim), sim.world.lock.holder], [[], undefined]);
  });
});
