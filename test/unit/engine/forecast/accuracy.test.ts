import assert from "node:assert/strict";
import { forecast } from "../../../../src/engine/forecast/forecast.ts";
import { parseJournals } from "../../../../src/engine/journal.ts";
import { adopted, daemonSet, deployment, launch, standardMix, statefulSet } from "../../../support/model/index.ts";
import { assertNear, planOf, timeRoll } from "./support.ts";

/** The plan is told none of the model's times, and learns them from this rollout. */
async function rolledOnce(mix) {
  const sim = await adopted(mix);
  await timeRoll(sim, sim.goal("workers", { image: "first", rollout: { soak: "0" } }));
  return sim;
}

describe("the estimate, after one earlier rollout", () => {
  it("is within 15% on the standard mix", async () => {
    const sim = await rolledOnce(standardMix());
    const goal = sim.goal("workers", { rollout: { soak: "0" } });
    assertNear((await planOf(sim, [goal])).estimatedSeconds, await timeRoll(sim, goal));
  });

  it("is within 15% of the whole at each phase of a rollout under way", async () => {
    const db = statefulSet("db", 3, { maxUnavailable: 1, volumes: 1, startMs: 20_000 });
    const workloads = [daemonSet("network"), deployment("web", 6, { maxUnavailable: 2 }), db];
    const sim = await rolledOnce({ pools: { workers: 3 }, workloads, timing: { bootMs: 90_000, removeMs: 20_000 } });
    const goal = sim.goal("workers", { rollout: { soak: "1m" } });
    const start = sim.clock.now();
    const { outcomes, observer } = launch(sim, [goal]);
    const ends = [];
    for (const [phase, intoMs] of [
      ["booting", 45_000],
      ["draining", 10_000],
      ["soaking", 30_000],
      ["removing", 1000],
    ]) {
      await sim.clock.until(() => observer.reports.at(-1)?.phase === phase);
      await sim.clock.advance(intoMs);
      const plan = await planOf(sim, [goal]);
      assert.deepEqual([plan.verdict, plan.pools[0].action], ["ready", "resume"], JSON.stringify(plan));
      ends.push((sim.clock.now() - start) / 1000 + plan.estimatedSeconds);
    }
    await sim.clock.run(outcomes);
    for (const end of ends) assertNear(end, (sim.clock.now() - start) / 1000);
  });

  describe("from a sample", () => {
    const many = Array.from({ length: 24 }, (_, index) => deployment(`app${index}`, 3, { maxUnavailable: 1 }));
    const cases = [
      ["in many waves", { maxSurge: 1 }, many],
      ["with a workload too large to keep whole", {}, [deployment("slow", 48, { maxUnavailable: 1 }), ...many]],
    ];
    for (const [title, rollout, workloads] of cases) {
      it(`is within 15% ${title}`, async () => {
        const sim = await rolledOnce({ pools: { workers: 24 }, workloads });
        const { store, cloud, journals, version: apiVersion } = sim.world;
        const goal = sim.goal("workers", { rollout: { soak: "0", ...rollout } });
        const snapshot = {
          now: sim.clock.now(),
          apiVersion,
          objects: [...store.allObjects()],
          cloud: cloud.observe([...store.nodes.values()]),
          journals: parseJournals(journals.texts),
        };
        const { pools, assumptions } = await forecast(snapshot, [{ goal }], { nodes: 12, pods: 100, waves: 12 });
        assert.match(assumptions.at(-1), /sample of 12 of 24 nodes/);
        assert.equal(
          pools[0].waves.reduce((sum, { servers }) => sum + servers, 0),
          24,
        );
        assertNear(pools[0].estimatedSeconds, await timeRoll(sim, goal));
      });
    }
  });
});
