import assert from "node:assert/strict";
import { forecast } from "../../../../src/engine/forecast/forecast.ts";
import { parseJournals } from "../../../../src/engine/journal.ts";
import { adopted, asControlPlane, daemonSet, deployment, OLD_IMAGE } from "../../../support/model/index.ts";
import { assertNear, planOf, timeRoll } from "./support.ts";

const pool = () =>
  adopted({ pools: { workers: 3 }, workloads: [daemonSet("network"), deployment("web", 4, { maxUnavailable: 1 })] });

describe("a plan for", () => {
  for (const config of [
    { inPlace: { method: "rebuild" } },
    { image: OLD_IMAGE, inPlace: { method: "hook", version: "2" }, hooks: { update: [{ run: ["true"] }] } },
  ]) {
    it(`an update in place by ${config.inPlace.method} needs no quota, and has a time`, async () => {
      const sim = await pool();
      const { verdict, pools, estimatedSeconds } = await planOf(sim, [sim.goal("workers", config)]);
      assert.partialDeepStrictEqual(pools[0], { action: "updateInPlace", quota: null, podsToMove: 4, blockers: [] });
      assert.equal(verdict, "ready");
      assert.ok(estimatedSeconds > 300);
    });
  }

  it("a pool with a range starts at the live count", async () => {
    const sim = await pool();
    const { pools } = await planOf(sim, [sim.goal("workers", { size: undefined, minSize: 1, maxSize: 9 })]);
    assert.deepEqual([pools[0].action, pools[0].to.size, pools[0].waves[0].servers], ["replace", 3, 3]);
  });

  it("a control plane has a wave for each node", async () => {
    const sim = await pool();
    const { world } = sim;
    world.etcd.runOn("workers", ["workers-blue"]);
    await timeRoll(sim, asControlPlane(sim.goal("workers", { image: "image-between" })));
    const goal = asControlPlane(sim.goal("workers"));
    const snapshot = {
      ...{ now: sim.clock.now(), apiVersion: world.version, objects: [...world.store.allObjects()] },
      ...{ cloud: world.cloud.observe([...world.store.nodes.values()]), journals: parseJournals(world.journals.texts) },
    };
    const { pools } = await forecast(snapshot, [{ goal }]);
    assert.deepEqual(
      pools[0].waves.map(({ servers }) => servers),
      [1, 1, 1],
    );
    assertNear(pools[0].estimatedSeconds, await timeRoll(sim, goal));
  });
});
