import assert from "node:assert/strict";
import { parsePool } from "../../src/config/schema/pool.ts";
import { planText } from "../../src/reports/plan/text.ts";
import { planPools } from "../../src/service/plan/plan.ts";
import { findImportProposals } from "../../src/service/import/import.ts";
import { StatusReader } from "../../src/service/status/status-reader.ts";
import { statusLines } from "../../src/cli/view/status.ts";
import { assertUntouched, pool, useRig } from "../support/e2e.ts";

describe("after openstack coe cluster upgrade", function () {
  this.timeout(600_000);
  const rig = useRig();
  const place = () => ({ access: { cluster: "prod" }, env: rig.sandbox.env, cwd: rig.sandbox.dir });

  const planOf = (pools) =>
    planPools({ ...place(), specs: Object.entries(pools).map(([name, config]) => parsePool(name, config)) });

  async function statusText(): Promise<string> {
    const reader = new StatusReader(place(), AbortSignal.timeout(120_000));
    const status = await reader.read().finally(() => reader.close());
    return statusLines(status, { isInteractive: false }).join("\n");
  }

  for (const driver of ["vexxhost", "helm"]) {
    it(`under ${driver}, a pool reports the drift and keeps the nodes that run the new image`, async () => {
      const workers = (image, size = 1) => ({ workers: pool(image, size, { adopt: "default-worker" }) });
      const { cloud } = rig.sandbox;
      const groups = ["default-worker", "extra"].map((name) => ({ name, size: 1 }));
      await rig.begin({ driver, groups });
      await rig.up(workers("old"));
      const image = cloud.addImage({ name: "upgraded" });
      await rig.sandbox.upgradeCluster("prod", image);
      cloud.deleteImage("old");
      const recorded = (await rig.groups()).map(({ imageId }) => imageId);
      assert.deepEqual(recorded, Array(2).fill(driver === "helm" ? rig.scenario.imageId : image));

      const drift = new RegExp(`Node group default-worker now has image ${image}.*Set image to ${image}`);
      assert.match((await rig.run(["refresh", "--yes", "--skip-preview"])).output, drift);
      assert.match(await statusText(), drift);
      assert.match(planText(await planOf(workers("old"))), drift);

      const proposals = await findImportProposals(place(), AbortSignal.timeout(120_000));
      const { config: extra } = proposals.find(({ kind }) => kind === "adopt");
      assert.equal(extra.image, image);

      const before = rig.workers().map(({ id }) => id);
      const pools = { ...workers(image, 2), extra };
      const plan = await planOf(pools);
      const { record } = await rig.up(pools, { plan });
      assert.deepEqual(plan.pools.map(({ name, action, warnings }) => [name, action, warnings]).sort(), [
        ["extra", "adopt", []],
        ["workers", "resize", []],
      ]);
      assertUntouched({ ...record, serversRequested: record.serversRequested - 1 });
      assert.ok(before.every((id) => rig.sandbox.servers.get(id)));
      await rig.assertSettled("workers", image, 2);
      await rig.assertSettled("extra", image, 1);
      assert.doesNotMatch(await statusText(), /DriftDetected/);
    });
  }
});
