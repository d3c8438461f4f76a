import assert from "node:assert/strict";
import { adopted, deployment, NEW_IMAGE, OLD_IMAGE, roll, scenario } from "../../../support/model/index.ts";
import { assertKind, assertRefused, groupSizes, journalOf, quick, serverIds } from "../support.ts";

const UPGRADED = "image-upgraded";
const POOL = { pools: { workers: 2 }, workloads: [deployment("web", 2, { maxUnavailable: 1 })] };

/** Gives every group the image, and as many servers as `count` says. */
function upgrade({ world: { cloud, servers } }, count = Infinity) {
  for (const group of cloud.groups.values()) group.imageId = UPGRADED;
  for (const server of [...servers.all.values()].slice(0, count))
    servers.all.set(server.id, { ...server, imageId: UPGRADED });
}

async function upgraded(rest = {}) {
  const sim = await adopted({ ...POOL, ...rest });
  upgrade(sim);
  return sim;
}

const goal = (sim, config) => sim.goal("workers", { ...quick(), ...config });

describe("a pool whose servers the cloud has upgraded, on the model", () => {
  it("keeps its servers once the config names their image, and then grows in the same group", async () => {
    const sim = await upgraded();
    const before = serverIds(sim);
    const { notices } = await roll(sim, goal(sim, { image: UPGRADED }));
    assert.deepEqual([serverIds(sim), journalOf(sim).settled.imageId, notices], [before, UPGRADED, []]);
    assertKind(await roll(sim, goal(sim, { image: UPGRADED, size: 3 })), "done");
    assert.deepEqual([groupSizes(sim), sim.images()], [{ "workers-blue": 3 }, { [UPGRADED]: 3 }]);
  });

  for (const [change, config] of [
    ["growth", { size: 3 }],
    ["a change of flavor", { flavor: "m1.xlarge" }],
  ]) {
    it(`refuses ${change} while the config names the former image`, async () => {
      const sim = await upgraded();
      const pattern = /image: is out of date.*Set image to image-upgraded/;
      await assertRefused(sim, goal(sim, { image: OLD_IMAGE, ...config }), pattern);
    });
  }

  it("shrinks under the former config with a warning, and still knows that the config is behind", async () => {
    const sim = await upgraded();
    const outcome = await roll(sim, goal(sim, { image: OLD_IMAGE, size: 1 }));
    assertKind(outcome, "done");
    assert.match(outcome.notices.join(), /warning: Node group workers-blue now has image image-upgraded/);
    assert.deepEqual(sim.images(), { [UPGRADED]: 1 });
    await assertRefused(sim, goal(sim, { image: OLD_IMAGE }), /is out of date/);
  });

  it("rolls back to the image that it ran, and then keeps those servers", async () => {
    const sim = await upgraded({ images: { [NEW_IMAGE]: { node: "neverReady" } } });
    const before = serverIds(sim);
    assertKind(await roll(sim, goal(sim, { flavor: "m1.xlarge" })), "rolledBack");
    assertKind(await roll(sim, goal(sim, { image: UPGRADED })), "done");
    assert.deepEqual(serverIds(sim), before);
  });

  it("goes back to an earlier image in a new group, as the spare one would boot the upgrade's", async () => {
    const sim = await adopted(POOL);
    assertKind(await roll(sim, goal(sim)), "done");
    upgrade(sim);
    assertKind(await roll(sim, goal(sim, { image: OLD_IMAGE })), "done");
    assert.deepEqual(sim.images(), { [OLD_IMAGE]: 2 });
  });

  it("says how many servers differ while only some are upgraded", async () => {
    const sim = await adopted(POOL);
    upgrade(sim, 1);
    await assertRefused(sim, goal(sim, { image: OLD_IMAGE, size: 3 }), /1 of the 2 servers .* run another image/);
  });

  it("is adopted with its servers' image, whatever its group names", async () => {
    const sim = scenario(POOL);
    upgrade(sim);
    sim.world.cloud.groups.get("workers-blue").imageId = OLD_IMAGE;
    await assertRefused(sim, goal(sim, { image: OLD_IMAGE }), /has image-upgraded/);
    assertKind(await roll(sim, goal(sim, { image: UPGRADED })), "done");
  });
});
