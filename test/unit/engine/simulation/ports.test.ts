import assert from "node:assert/strict";
import { deployment, scenario } from "../../../support/model/index.ts";

const listener = (waits = []) => ({ onWait: (message) => waits.push(message), onChange() {} });
const small = (timing = {}) => scenario({ pools: { workers: 1 }, workloads: [deployment("web", 3)], timing });

describe("the model's ports", () => {
  for (const [phase, evicted] of [
    ["before", 1],
    ["after", 2],
  ]) {
    it(`have no effect once the runner is killed ${phase} its second write`, async () => {
      const sim = small();
      const { cluster } = sim.runner({ killAt: 2, phase }).ports;
      const replies = await sim.clock.run(Promise.allSettled(sim.pods("web").map(cluster.evict)));
      assert.deepEqual(
        replies.map(({ status }) => status),
        ["rejected", "rejected", "rejected"],
      );
      assert.equal(sim.checker.record().moves, evicted);
      assert.deepEqual(sim.world.calls.counts, { "cluster.evict": 2 });
    });
  }

  it("lose only the reply when an interceptor throws afterwards", async () => {
    const sim = small();
    sim.world.calls.intercept(({ phase }) => assert.equal(phase, "before", "lost"));
    await assert.rejects(sim.clock.run(sim.runner().ports.journal.write("workers", "text")), /lost/);
    assert.equal(sim.world.journals.texts.get("workers"), "text");
  });

  it("deliver changes late, in order, and after an outage", async () => {
    const sim = small({ watchLagMs: 500 });
    const { cluster } = sim.runner().ports;
    const [pod] = sim.pods("web");
    const seen = [];
    const onChange = ({ object, removed }) => {
      if (object?.uid === pod.uid) seen.push(removed ? "gone" : object.deletionDeadline ? "terminating" : "listed");
    };
    await sim.clock.run(cluster.watch(onChange, (error) => seen.push(error)));
    await sim.clock.run(cluster.evict(pod));
    sim.world.watches.interrupt("down");
    await sim.clock.settle();
    sim.world.watches.restore();
    assert.deepEqual(seen, ["listed", "down", "terminating", "gone", undefined]);
  });

  it("refuse the lock while its holder lives, and wait it out once it has died", async () => {
    const sim = small();
    const [first, second] = [sim.runner(), sim.runner()];
    await sim.clock.run(first.ports.lock.acquire(listener()));
    await assert.rejects(sim.clock.run(second.ports.lock.acquire(listener())), /runner-1 holds the lock/);
    first.kill();
    await sim.clock.run(first.ports.lock.release());
    const waits = [];
    await sim.clock.run(second.ports.lock.acquire(listener(waits)));
    assert.deepEqual(
      [second.ports.lock.state(), waits.length, Math.floor(sim.clock.elapsedMs / 1000)],
      ["held", 1, 15],
    );
  });

  it("refuse a journal write over another runner's", async () => {
    const sim = small();
    const [first, second] = [sim.runner().ports.journal, sim.runner().ports.journal];
    await sim.clock.run(first.write("workers", "a"));
    await assert.rejects(sim.clock.run(second.write("workers", "b")), /Another runner/);
    await sim.clock.run(second.readAll().then(() => second.write("workers", "b")));
    assert.equal(sim.world.journals.texts.get("workers"), "b");
  });

  it("record each try of a hook", async () => {
    const sim = small();
    const [hook] = sim.goal("workers", { hooks: { preDrain: [{ run: ["x"], retries: 2 }] } }).spec.hooks.preDrain;
    sim.world.hooks.script = () => (sim.world.hooks.runs.length === 1 ? { failure: "exit 1" } : undefined);
    const result = await sim.clock.run(sim.runner().ports.hooks.run(hook, { event: "preDrain", pool: "workers" }));
    assert.deepEqual([result, sim.world.hooks.runs.map(({ ok }) => ok)], [{ ok: true }, [false, true]]);
    assert.equal(sim.clock.elapsedMs, 2000);
  });
});
