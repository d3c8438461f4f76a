import assert from "node:assert/strict";
import { daemonSet, deployment, NEW_IMAGE, OLD_IMAGE, NO_REMOVE_BY_NAME } from "../../../support/model/index.ts";
import { operate } from "./operator.ts";

describe("the model's cloud", () => {
  for (const [driver, cloud, survives] of [
    ["removes the server that is named", {}, false],
    ["removes some other server if it ignores names", NO_REMOVE_BY_NAME, true],
  ]) {
    it(`${driver}, and leaves a stale Node`, async () => {
      const { clock, ports, run, group } = operate({ pools: { workers: 3 }, cloud });
      const before = await group("workers-blue");
      const [named] = before.members;
      await run(ports.driver.remove(before, [named]));
      await assert.rejects(run(ports.driver.remove(before, [before.members[2]])), { transient: true });
      await clock.settle();
      const { members, staleNodes, size } = await group("workers-blue");
      assert.deepEqual([size, members.length, staleNodes.length], [2, 2, 1]);
      assert.equal(
        members.some(({ id }) => id === named.id),
        survives,
      );
    });
  }

  it("fails a group on quota and on ERROR, and heals it on a retry", async () => {
    const { world, clock, ports, run, group, boot } = operate({ pools: {}, quota: { instances: 2 } });
    world.servers.failingBoots = 1;
    await boot(3);
    await clock.settle();
    const failed = await group("green");
    assert.deepEqual([failed.status, ...failed.members.map(({ status }) => status)], ["failed", "failed", "running"]);
    world.servers.quota = { ...world.servers.quota, instances: 1 };
    await run(ports.driver.retry(failed, [failed.members[0]]));
    await clock.settle();
    assert.deepEqual([(await group("green")).status, world.store.nodes.size], ["stable", 3]);
  });

  it("boots the forced image whatever is asked for", async () => {
    const { sim, boot } = operate({ pools: {}, cloud: { forcedImageId: OLD_IMAGE } });
    await boot(2);
    assert.deepEqual(sim.images(), { [OLD_IMAGE]: 2 });
  });

  for (const [traits, expected] of [
    [{}, [true, true, true]],
    [{ node: "neverReady" }, [false, true, false]],
    [{ daemonDelayMs: Infinity }, [true, false, true]],
    [{ crashes: ["web"] }, [true, true, false]],
  ]) {
    it(`readies node, daemon and pod as ${expected} on an image with ${Object.keys(traits)[0] ?? "no fault"}`, async () => {
      const plan = { pools: {}, images: { [NEW_IMAGE]: traits }, workloads: [daemonSet("network"), deployment("web")] };
      const { sim, clock, node, boot } = operate(plan);
      await boot(1);
      await clock.settle();
      assert.deepEqual([node("green-0").ready, sim.pods("network")[0].ready, sim.pods("web")[0].ready], expected);
    });
  }
});
