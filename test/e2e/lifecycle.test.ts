import assert from "node:assert/strict";
import { daemonSet, deployment } from "../sandbox/workloads.ts";
import { assertUntouched, assertWhole, DESTROY, POOL_LABEL, pool, sorted, UP, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";

/** Only a preference, so that the pods have somewhere to go when their nodes do. */
function preferring(requirement) {
  const terms = [{ weight: 100, preference: { matchExpressions: [requirement] } }];
  return { affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: terms } } };
}

describe("a pool's life", () => {
  const rig = useRig();
  const resources = async () => (await rig.stack.exportState()).deployment.resources ?? [];

  describe("from nothing to its destruction", () => {
    const ROLL = { maxServers: 1 + 2 * 2, minReadyNodes: 1 + 2, maxMovesPerPod: 1, proveFirst: true };
    const images = {};
    let first;

    const apps = (image, size = 2) => ({ apps: pool(image, size) });
    const generations = async () => (await rig.groups()).filter(({ name }) => name !== "default-worker");
    const describeGenerations = async () =>
      Object.fromEntries((await generations()).map(({ imageId, count }) => [imageId, count]));

    before(async () => {
      await rig.begin({ groups: [{ name: "default-worker", size: 1 }], workloads: [daemonSet("network")] });
      for (const name of ["a", "b", "c"]) images[name] = rig.sandbox.cloud.addImage({ name });
    });

    const test = story("is created, bumped, resized, repaired, renamed and destroyed");

    test.step("is created, from an image's name", async () => {
      const { record } = await rig.up(apps("a"), { limits: { maxServers: 3 } });
      assert.deepEqual([record.serversRequested, record.removals], [2, []]);
      await rig.assertSettled("apps", images.a, 2);
      [first] = await generations();
      assert.deepEqual(await rig.sizes(), { "default-worker": 1, [first.name]: 2 });
    });

    test.step("keeps the emptied generation after a bump", async () => {
      const spec = preferring({ key: POOL_LABEL, operator: "Exists" });
      await rig.sandbox.deploy([deployment("web", { replicas: 4, budget: { maxUnavailable: 2 }, spec })]);
      const { record } = await rig.up(apps("b"), { limits: ROLL });
      assert.ok(record.evictions.length > 0);
      await rig.assertSettled("apps", images.b, 2);
      assert.deepEqual(await describeGenerations(), { [images.a]: 0, [images.b]: 2 });
    });

    test.step("fills that generation again on a bump back", async () => {
      await rig.up(apps("a"), { limits: ROLL });
      await rig.assertSettled("apps", images.a, 2);
      assert.deepEqual(await describeGenerations(), { [images.a]: 2, [images.b]: 0 });
      assert.equal((await generations()).find(({ count }) => count > 0).uuid, first.uuid);
    });

    test.step("prunes the older emptied generation on a third image", async () => {
      await rig.up(apps("c"), { limits: ROLL });
      await rig.assertSettled("apps", images.c, 2);
      assert.deepEqual(await describeGenerations(), { [images.a]: 0, [images.c]: 2 });
    });

    test.step("grows within its generation, moving nothing", async () => {
      const { record } = await rig.up(apps("c", 3));
      assert.deepEqual([record.serversRequested, record.removals, record.evictions], [1, [], []]);
      await rig.assertSettled("apps", images.c, 3);
      assert.deepEqual(await describeGenerations(), { [images.a]: 0, [images.c]: 3 });
    });

    test.step("shrinks by draining the nodes that it picks, and no others", async () => {
      // Leaves it no empty node to pick.
      const residents = (await rig.nodeNamesOf("apps")).map((node, index) => {
        const spec = preferring({ key: "kubernetes.io/hostname", operator: "In", values: [node] });
        return deployment(`resident-${index}`, { spec });
      });
      await rig.sandbox.deploy(residents);
      const { record } = await rig.up(apps("c", 1), { limits: { minReadyNodes: 2, maxMovesPerPod: 1 } });
      const removed = record.removals.map(({ node }) => node);
      assert.deepEqual([record.serversRequested, removed.length], [0, 2]);
      assert.deepEqual(new Set(record.evictions.map(({ node }) => node)), new Set(removed));
      assertWhole(record);
      await rig.assertSettled("apps", images.c, 1);
    });

    test.step("shows drift on refresh, and repairs it on the next up", async () => {
      const [name, ...others] = await rig.nodeNamesOf("apps");
      await rig.sandbox.cluster.api.patch("Node", { name }, { metadata: { labels: { [POOL_LABEL]: null } } });
      const refresh = await rig.run(["refresh", "--yes", "--skip-preview"]);
      assert.match(refresh.output, new RegExp(`warning: .*missing .*${name}.*"pulumi up" repairs`));
      assertUntouched(refresh.record);
      assert.deepEqual(await rig.nodeNamesOf("apps"), others);

      assertUntouched((await rig.run(UP)).record);
      assert.deepEqual(await rig.nodeNamesOf("apps"), [name, ...others]);
    });

    test.step("loses no server to up --replace", async () => {
      const rollout = async () => (await resources()).find(({ type }) => type.endsWith(":Rollout"));
      const before = await rollout();
      const { record } = await rig.run([...UP, "--replace", before.urn]);
      assertUntouched(record);
      const after = await rollout();
      assert.notEqual(after.id, before.id);
      assert.deepEqual(after.outputs.nodes, before.outputs.nodes);
      await rig.assertSettled("apps", images.c, 1);
    });

    test.step("loses no server to a rename", async () => {
      const [nodes, sizes] = [await rig.nodeNamesOf("apps"), await rig.sizes()];
      const { output, record } = await rig.up({ shop: pool("c", 1, { renamedFrom: "apps" }) });
      assert.match(output, /apps deleted/);
      assertUntouched(record);
      assert.deepEqual(await rig.nodeNamesOf("shop"), nodes);
      assert.deepEqual(await rig.sizes(), sizes);
      assert.deepEqual(await rig.journals(), ["node-rollout-shop"]);
    });

    test.step("is drained by destroy, which leaves nothing of it", async () => {
      const nodes = await rig.nodeNamesOf("shop");
      const { record } = await rig.run(DESTROY, { limits: { maxMovesPerPod: 1 } });
      assert.deepEqual(sorted(record.removals.map(({ node }) => node)), nodes);
      assert.ok(record.evictions.length > 0);
      assertWhole(record);
      assert.deepEqual(await rig.sizes(), { "default-worker": 1 });
      assert.deepEqual([await rig.journals(), await resources()], [[], []]);
      await rig.assertSettled("shop", images.c, 0);
    });
  });

  describe("as the cluster's only one", () => {
    before(async () => {
      await rig.begin({
        groups: [{ name: "default-worker", size: 2 }],
        workloads: [deployment("web", { replicas: 2, budget: { maxUnavailable: 1 } })],
      });
      await rig.up({ workers: pool("old", 2, { adopt: "default-worker" }) });
    });

    const test = story("is destroyed only by force");

    test.step("refuses destroy, naming onDelete, since its pods have nowhere to go", async () => {
      const { output, record } = await rig.run(DESTROY, { fails: true });
      assert.match(output, /pools\.workers\.onDelete: .*default\/web.*no node could run it.*NODE_ROLLOUT_ON_DELETE/);
      assertUntouched(record);
      await rig.assertSettled("workers", rig.scenario.imageId, 2);
    });

    test.step("is destroyed with its pods by the override, which empties default-worker", async () => {
      await rig.sandbox.referee.start();
      const { code, output } = await rig.start(DESTROY, { NODE_ROLLOUT_ON_DELETE: "force" }).done;
      assert.equal(code, 0, output);
      const { removals, evictions, leftovers } = await rig.sandbox.referee.record();
      assert.deepEqual([removals.length, removals.flatMap(({ pods }) => pods).length], [2, 2]);
      assert.deepEqual([evictions, leftovers], [[], []]);
      assert.deepEqual(await rig.sizes(), { "default-worker": 0 });
      assert.deepEqual([await rig.journals(), await resources()], [[], []]);
    });
  });

  it("counts as deleted once its cluster is gone", async () => {
    await rig.begin({ groups: [{ name: "default-worker", size: 1 }] });
    await rig.up({ workers: pool("old", 1, { adopt: "default-worker" }) });
    await rig.sandbox.cloud.deleteCluster("prod");
    // The sandbox's control plane outlives the cluster, with its Nodes, but a real one would be out of reach.
    const { output, record } = await rig.run(DESTROY, {
      env: { KUBECONFIG: "/dev/null" },
      limits: { allowLeftovers: true },
    });
    assert.match(output, new RegExp(`warning: .*${rig.scenario.clusterId}`));
    assertUntouched(record);
    assert.deepEqual(await resources(), []);
  });
});
