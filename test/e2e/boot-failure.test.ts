import assert from "node:assert/strict";
import { daemonSet, deployment } from "../sandbox/workloads.ts";
import { pool, sorted, useRig } from "../support/e2e.ts";

const SIZE = 3;
const BOUNDS = { maxServers: 2 * SIZE, minReadyNodes: SIZE, proveFirst: true };

describe("an image whose nodes do not come up", () => {
  const rig = useRig();
  const workers = (image, rollout = {}) => ({ workers: pool(image, SIZE, { adopt: "default-worker", rollout }) });
  const serverIds = () => sorted(rig.workers().map(({ id }) => id));

  before(async () => {
    await rig.begin({
      groups: [{ name: "default-worker", size: SIZE }],
      workloads: [deployment("web", { replicas: 4, budget: { maxUnavailable: 1 } }), daemonSet("network")],
    });
    await rig.up(workers(rig.scenario.imageId));
  });

  it("rolls back nodes that never get Ready, evicting nothing, and saves the diagnostics", async () => {
    const [before, sizes] = [serverIds(), await rig.sizes()];
    const broken = rig.sandbox.cloud.addImage({ name: "never-ready", behaviour: { node: "not-ready" } });
    const { output, record } = await rig.up(workers(broken, { bootTimeout: "12s" }), { fails: true, limits: BOUNDS });
    assert.match(output, /node prod-workers\S+.*not Ready/);
    assert.match(output, /bootTimeout/);
    const diagnostics = await rig.diagnostics(output);
    assert.match(diagnostics, new RegExp(`Image: ${broken}\nNode: \\S+, not Ready.*\nCondition: \\S`));
    assert.match(diagnostics, /## Events of node .*## Console log of server \S+\n(?!None|Could not)\S/s);

    assert.deepEqual(record.evictions, []);
    assert.equal(record.serversRequested, SIZE);
    assert.deepEqual(serverIds(), before);
    assert.deepEqual(await rig.sizes(), sizes);
    await rig.assertSettled("workers", rig.scenario.imageId, SIZE);
  });
});
