import assert from "node:assert/strict";
import { deployment } from "../sandbox/workloads.ts";
import { startCommand } from "../support/command.ts";
import { assertUntouched, assertWhole, pool, UP, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";

const HELD = { limits: { allowLeftovers: true } };

describe("a pool with whenHeld: return", () => {
  const rig = useRig();
  const ask = (...args) => startCommand(rig, [...args, "--cluster", "prod"]).done;
  const pools = (image, rollout = {}) => ({
    workers: pool(image, 2, { adopt: "default-worker", rollout: { whenHeld: "return", approval: true, ...rollout } }),
    batch: pool(image, 1, { adopt: "batch", dependsOn: ["workers"] }),
  });
  const holds = async () =>
    Object.values(await rig.outputs())
      .map(({ held }) => held?.reason)
      .sort();
  let image;

  before(async () => {
    await rig.begin({
      groups: [
        { name: "default-worker", size: 2 },
        { name: "batch", size: 1 },
      ],
      workloads: [deployment("web", { replicas: 4, budget: { maxUnavailable: 1 } })],
    });
    image = rig.sandbox.cloud.addImage({ name: "new" });
    await rig.up(pools("old"));
  });

  const test = story("goes through a window and an approval by updates of which none waits");

  test.step("begins nothing while its window is closed, and holds its dependent too", async () => {
    const hour = (new Date().getUTCHours() + 12) % 24;
    const { output, record } = await rig.up(
      pools("new", { windows: [{ start: `0 ${hour} * * *`, duration: "1h", timeZone: "UTC" }] }),
    );
    assert.match(output, /Pool workers is held, and waits for the next maintenance window, at/);
    assertUntouched(record);
    assert.deepEqual(await holds(), ["OutsideMaintenanceWindow", "WaitingForDependency"]);
    assert.equal(new Date((await rig.outputs()).workers.held.until).getUTCHours(), hour);
    assert.match((await ask("status")).output, /workers: held before its rollout.*\n.*the next maintenance window/);
  });

  test.step("returns at the approval, with the lock released", async () => {
    const { record } = await rig.up(pools("new"), HELD);
    assert.deepEqual([record.evictions.length, await rig.lease()], [1, undefined]);
    assertWhole(record);
    assert.deepEqual(await holds(), ["AwaitingApproval", "WaitingForDependency"]);
  });

  test.step("takes an approval while nothing runs, and finishes both pools in the next update", async () => {
    const { code, output } = await ask("resume", "workers");
    assert.equal(code, 0, output);
    assert.match((await ask("status")).output, /workers: .*held.*\n.*the next "pulumi up"/);
    await rig.run(UP, HELD);
    await rig.assertSettled("workers", image, 2);
    await rig.assertSettled("batch", image, 1);
    assert.deepEqual(await holds(), [undefined, undefined]);
    await rig.run(["preview", "--expect-no-changes"]);
  });
});
