import assert from "node:assert/strict";
import { namedAsDown } from "../sandbox/referee/index.ts";
import { assertWhole, pool, sorted, useRig } from "../support/e2e.ts";
import { STOCK_WEBHOOKS, stockWorkloads } from "../support/stock-cluster.ts";

const SIZE = 3;
/** A Deployment whose strategy is Recreate, and a StatefulSet of one. */
const CANNOT_RUN_TWICE = ["gitops/notifier", "gitops/reconciler"];

describe("a cluster of stock add-ons and applications", () => {
  const rig = useRig();
  const workers = (image) => ({ workers: pool(image, SIZE, { adopt: "default-worker", rollout: { soak: "2s" } }) });

  it("rolls with default settings, and only what the plan names goes down", async () => {
    await rig.begin({ groups: [{ name: "default-worker", size: SIZE }], workloads: stockWorkloads() });
    for (const [name, webhook] of Object.entries(STOCK_WEBHOOKS)) {
      await rig.sandbox.cluster.webhooks.add(name, { ...webhook, handle: () => undefined });
    }
    await rig.up(workers(rig.scenario.imageId));

    const image = rig.sandbox.cloud.addImage({ name: "new" });
    const limits = { maxServers: 2 * SIZE, minReadyNodes: SIZE, maxMovesPerPod: 1, proveFirst: true };
    const { plan, record } = await rig.upAsPlanned(workers(image), { limits });
    assert.equal(plan.verdict, "ready");
    assert.deepEqual(sorted(namedAsDown(plan)), CANNOT_RUN_TWICE);
    assert.deepEqual(sorted(record.wentDown.map(({ id }) => id)), CANNOT_RUN_TWICE);
    assertWhole(record);
    await rig.assertSettled("workers", image, SIZE);
  });
});
