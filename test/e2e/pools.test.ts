import assert from "node:assert/strict";
import { daemonSet, deployment } from "../sandbox/workloads.ts";
import { assertUntouched, assertWhole, pool, useRig } from "../support/e2e.ts";
import { sharedSetUp } from "../support/independence.ts";

const GPU = "nvidia.com/gpu";

describe("pools", () => {
  const rig = useRig();

  describe("two in one up", () => {
    const LIMITS = { maxServers: 8, minReadyNodes: 4, maxMovesPerPod: 1, proveFirst: true };
    const both = (image, backExtras = {}) => ({
      front: pool(image, 2, { adopt: "default-worker" }),
      back: pool(image, 2, { adopt: "back", ...backExtras }),
    });

    /** When each pool's first new server was requested, and its last old one was gone. */
    async function roll(image, backExtras) {
      const old = { front: await rig.nodeNamesOf("front"), back: await rig.nodeNamesOf("back") };
      const goneAt = new Map();
      const note = ({ id }) => goneAt.set(id, Date.now());
      const idsOf = Object.fromEntries(
        Object.entries(old).map(([name, nodes]) => [name, nodes.map((node) => rig.sandbox.serverOf(node).id)]),
      );
      rig.sandbox.servers.on("removed", note);
      const { record } = await rig.up(both(image, backExtras), { limits: LIMITS });
      rig.sandbox.servers.off("removed", note);

      assert.equal(record.evictions.length, 10);
      assertWhole(record);
      const spanOf = async (name) => {
        await rig.assertSettled(name, image, 2);
        const servers = (await rig.nodeNamesOf(name)).map((node) => rig.sandbox.serverOf(node));
        return {
          from: Math.min(...servers.map(({ requestedAt }) => requestedAt)),
          to: Math.max(...idsOf[name].map((id) => goneAt.get(id))),
        };
      };
      return { front: await spanOf("front"), back: await spanOf("back") };
    }

    sharedSetUp(async () => {
      await rig.begin({
        groups: [
          { name: "default-worker", size: 2 },
          { name: "back", size: 2 },
        ],
        workloads: [
          deployment("web", { replicas: 6, budget: { maxUnavailable: 2 } }),
          deployment("cart", { replicas: 4 }),
          daemonSet("network"),
        ],
      });
      assertUntouched((await rig.up(both("old"))).record);
    });

    it("roll together, sharing budgets, and each pod moves once", async () => {
      const { front, back } = await roll(rig.sandbox.cloud.addImage({ name: "second" }));
      assert.ok(back.from < front.to && front.from < back.to, "the two rollouts overlap");
    });

    it("roll in turn with dependsOn, and each pod still moves once", async () => {
      const { front, back } = await roll(rig.sandbox.cloud.addImage({ name: "third" }), { dependsOn: ["front"] });
      assert.ok(front.to <= back.from, "back starts once front has finished");
    });
  });

  it("a GPU pool keeps its labels and taints, and nothing moves until a new GPU is allocatable", async () => {
    const taint = { key: "gpu", value: "true", effect: "NoSchedule" };
    const gpuSettings = { flavor: "g1.large", adopt: "gpu", nodeLabels: { accelerator: "t4" }, taints: [taint] };
    const gpu = (image) => ({ gpu: pool(image, 2, { ...gpuSettings, rollout: { waitForResources: [GPU] } }) });
    const keptKeys = ["accelerator", "gpu"];
    const gpuDelayMs = 3000;
    await rig.begin({
      groups: [
        { name: "default-worker", size: 1 },
        { name: "gpu", size: 2, flavor: "g1.large" },
      ],
      timing: { extendedResourcesMs: gpuDelayMs },
    });
    assertUntouched((await rig.up(gpu("old"), { limits: { keptKeys } })).record);
    const onGpuNodes = { nodeSelector: { accelerator: "t4" }, tolerations: [{ key: "gpu", operator: "Exists" }] };
    const trainer = { name: "main", image: "sandbox.test/trainer", resources: { limits: { [GPU]: "1" } } };
    await rig.sandbox.deploy([
      deployment("trainer", { replicas: 2, spec: { ...onGpuNodes, containers: [trainer] } }),
      // It needs no GPU, so only waitForResources can hold it back.
      deployment("exporter", { replicas: 2, spec: onGpuNodes }),
    ]);

    const image = rig.sandbox.cloud.addImage({ name: "new" });
    const { output, record } = await rig.up(gpu(image), { limits: { keptKeys, maxMovesPerPod: 1 } });
    assert.match(output, /waiting: new node \S+: .*nvidia\.com\/gpu/);
    assert.ok(record.firstEvictionAtMs - record.firstRequestAtMs >= gpuDelayMs);
    assert.equal(record.evictions.length, 4);
    assertWhole(record);
    await rig.assertSettled("gpu", image, 2);
    for (const { metadata, spec } of await rig.nodesOf("gpu")) {
      assert.deepEqual([metadata.labels.accelerator, spec.taints], ["t4", [taint]]);
    }
  });
});
