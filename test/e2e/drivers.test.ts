import assert from "node:assert/strict";
import { daemonSet, deployment } from "../sandbox/workloads.ts";
import { assertUntouched, assertWhole, pool, useRig } from "../support/e2e.ts";
import { sharedSetUp } from "../support/independence.ts";

const SIZE = 2;
const GROUP = { name: "batch", size: SIZE, role: "batch", dockerVolumeSize: 40, labels: { container_runtime: "crio" } };

describe("each Magnum driver", () => {
  const rig = useRig();
  const batch = (image, rest = {}) => ({ batch: pool(image, SIZE, { adopt: "batch", ...rest }) });

  async function adopt(driver): Promise<void> {
    const workloads = [deployment("web", { replicas: 4, budget: { maxUnavailable: 2 } }), daemonSet("network")];
    await rig.begin({ driver, groups: [GROUP], workloads });
    assertUntouched((await rig.up(batch("old"))).record);
  }

  async function assertInherited(): Promise<void> {
    const [{ name, role, dockerVolumeSize, labels }] = (await rig.groups()).filter(({ count }) => count > 0);
    assert.match(name, /^batch-/);
    assert.deepEqual([role, dockerVolumeSize, labels.container_runtime], ["batch", 40, "crio"]);
  }

  for (const driver of ["heat", "vexxhost"]) {
    it(`${driver} rolls with one spare server, and keeps the group's role, volume size and labels`, async () => {
      await adopt(driver);
      const image = rig.sandbox.cloud.addImage({ name: "new" });
      const limits = { maxServers: SIZE + 1, minReadyNodes: SIZE, maxMovesPerPod: 1, proveFirst: true };
      const { record } = await rig.up(batch(image, { rollout: { maxSurge: 1 } }), { limits });
      assert.deepEqual([record.serversRequested, record.oldServersLeft], [SIZE, 0]);
      assertWhole(record);
      await rig.assertSettled("batch", image, SIZE);
      await assertInherited();
    });
  }

  describe("helm", () => {
    sharedSetUp(() => adopt("helm"));

    it("cannot bring a new image, says so before any eviction, and leaves nothing behind", async () => {
      const sizes = await rig.sizes();
      const { output, record } = await rig.up(batch(rig.sandbox.cloud.addImage({ name: "new" })), { fails: true });
      assert.match(
        output,
        /pools\.batch\.image: .*takes its image from the cluster template.*node-rollout import.*docs\/guides\/nova\.md/,
      );
      assertUntouched(record);
      assert.deepEqual(await rig.sizes(), sizes);
      await rig.assertSettled("batch", rig.scenario.imageId, SIZE);
    });

    it("changes the flavor by replacing the group as a whole", async () => {
      const limits = { maxServers: 2 * SIZE, minReadyNodes: SIZE, maxMovesPerPod: 1, proveFirst: true };
      const { record } = await rig.up(batch("old", { flavor: "m1.xlarge" }), { limits });
      assertWhole(record);
      assert.deepEqual(
        rig.workers().map(({ flavor }) => flavor.name),
        ["m1.xlarge", "m1.xlarge"],
      );
      await rig.assertSettled("batch", rig.scenario.imageId, SIZE);
      await assertInherited();
    });
  });
});
