import assert from "node:assert/strict";
import { leavingTaintOf, nodeStateOf } from "../../../../src/engine/model/node-state.ts";
import { adopted, deployment, launch, NEW_IMAGE, OLD_IMAGE } from "../../../support/model/index.ts";
import { assertKind, logCalls, MINUTE, nodes, quick, rollCleanly, shop } from "../support.ts";

const goalOf = (sim, pool, rest = {}) => sim.goal(pool, quick({ maxDraining: 1 }, rest));
const taintedNodesOf = (sim, pool) =>
  nodes(sim).filter((node) => nodeStateOf(node)?.pool === pool && leavingTaintOf(node) === "hard" && !node.cordoned);

/** Starts every pool. The first can be cancelled. */
async function start(pools, workloads = shop()) {
  const sim = await adopted({ pools, workloads });
  sim.world.autoscalers.installed = true;
  const [first, ...rest] = Object.keys(pools);
  const cancellation = new AbortController();
  const { join } = launch(sim, []);
  const cancelled = join(goalOf(sim, first), cancellation.signal).catch((error) => error);
  const others = Promise.all(rest.map((pool) => join(goalOf(sim, pool))));
  return { sim, join, cancelled, others, cancel: () => cancellation.abort() };
}

async function inMidDrain(pools) {
  const run = await start(pools);
  const evictions = logCalls(run.sim, "cluster.evict");
  await run.sim.clock.until(() => evictions.length > 0 && taintedNodesOf(run.sim, "a").length > 0);
  return run;
}

async function assertEndsCleanly(sim, outcome, goal) {
  assertKind(await sim.clock.run(outcome), "done");
  await sim.clock.advance(MINUTE);
  assert.deepEqual(sim.checker.violations(goal), []);
}

describe("cancelling one pool", () => {
  it("cleans up after that pool alone, while the other goes on under the same lock", async () => {
    const { sim, cancelled, others, cancel } = await inMidDrain({ a: 3, b: 3 });
    const { holder } = sim.world.lock;
    cancel();
    assert.equal((await sim.clock.run(cancelled)).reason, "Interrupted");
    assert.deepEqual([[...sim.world.autoscalers.holders], taintedNodesOf(sim, "a")], [["b"], []]);
    assert.equal(sim.world.lock.holder, holder);
    const journal = sim.world.journals.texts.get("a");
    assert.ok(JSON.parse(journal).operation);
    assertKind((await sim.clock.run(others))[0], "done");
    assert.equal(sim.world.journals.texts.get("a"), journal);
    await rollCleanly(sim, goalOf(sim, "a"));
    assert.deepEqual(sim.images(), { [NEW_IMAGE]: 6 });
  });

  it("releases the lock after the last pool, and then writes nothing", async () => {
    const { sim, cancelled, cancel } = await inMidDrain({ a: 4 });
    const writes = logCalls(sim);
    cancel();
    assert.equal((await sim.clock.run(cancelled)).reason, "Interrupted");
    assert.deepEqual([[...sim.world.autoscalers.holders], taintedNodesOf(sim, "a")], [[], []]);
    await sim.clock.advance(MINUTE);
    assert.deepEqual([writes.at(-1).kind, sim.world.lock.holder], ["lock.release", undefined]);
    await rollCleanly(sim, goalOf(sim, "a"));
  });

  it("leaves no lock behind if the pool is cancelled while the lock is being taken", async () => {
    const { sim, cancelled, cancel } = await start({ a: 2 });
    cancel();
    assert.equal((await sim.clock.run(cancelled)).reason, "Interrupted");
    await sim.clock.advance(MINUTE);
    assert.deepEqual([sim.world.lock.holder, sim.images()], [undefined, { [OLD_IMAGE]: 2 }]);
  });

  for (const image of [NEW_IMAGE, OLD_IMAGE, "image-third"]) {
    it(`lets the last pool rejoin at once for ${image}, and keeps the lock`, async () => {
      const { sim, join, cancelled, cancel } = await inMidDrain({ a: 4 });
      const releases = logCalls(sim, "lock.release");
      const goal = goalOf(sim, "a", { image });
      cancel();
      await assertEndsCleanly(sim, join(goal), goal);
      assert.deepEqual([(await cancelled).reason, sim.images(), releases.length], ["Interrupted", { [image]: 4 }, 1]);
    });
  }

  it("returns a released pod, and moves it again after a rejoin", async () => {
    const { sim, join, cancelled, cancel } = await start({ a: 2 }, [deployment("solo")]);
    const returns = logCalls(sim, "cluster.returnPod");
    await sim.clock.until(() => sim.pods("solo").some(({ releasedFor }) => releasedFor));
    const goal = goalOf(sim, "a");
    cancel();
    const rejoined = join(goal);
    await sim.clock.run(cancelled);
    assert.equal(returns.length, 1);
    await assertEndsCleanly(sim, rejoined, goal);
  });

  for (const nth of [1, 3, 6, 10, 15, 21, 28, 36, 45]) {
    it(`keeps every promise when a pool is redirected during write ${nth}`, async () => {
      const { sim, join, cancelled, others, cancel } = await start({ a: 3, b: 3 });
      const goal = goalOf(sim, "a", { image: "image-third" });
      const redirected = Promise.withResolvers();
      let writes = 0;
      sim.world.calls.intercept(({ phase }) => {
        if (phase !== "before" || ++writes !== nth) return;
        cancel();
        redirected.resolve(join(goal));
      });
      const both = Promise.all([redirected.promise, others]);
      await assertEndsCleanly(
        sim,
        both.then(([outcome]) => outcome),
        goal,
      );
      assert.deepEqual([(await cancelled).reason, sim.images()], ["Interrupted", { "image-third": 3, [NEW_IMAGE]: 3 }]);
    });
  }
});
