import assert from "node:assert/strict";
import { AUTOSCALER, autoscaler, startControllers } from "../sandbox/controllers/index.ts";
import { Tenant } from "../sandbox/controllers/tenant.ts";
import { until } from "../sandbox/until.ts";
import { barePod, daemonSet, deployment } from "../sandbox/workloads.ts";
import {
  adoptedPool,
  describeDraining,
  holdDaemons,
  inDefault,
  sandbox,
  servingPodsOf,
  taintKeysOf,
} from "../support/draining.ts";

const web = (replicas) => deployment("web", { replicas, budget: { maxUnavailable: "50%" } });
const removedNodes = ({ removals }) => removals.map(({ node }) => node).sort();

const SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const RANGE = { size: undefined, minSize: 1, maxSize: 4 };

async function workerGroups() {
  const groups = (await sandbox.cloud.groups("prod")).filter(({ role }) => role !== "master");
  return Object.fromEntries(groups.map((group) => [group.name, group]));
}

async function assertOnlyBlueIsLeft(blue) {
  const groups = await workerGroups();
  assert.deepEqual(Object.keys(groups), ["default-worker"]);
  assert.deepEqual(
    groups["default-worker"].serverIds,
    blue.map((node) => sandbox.serverOf(node).id),
  );
}

describeDraining("a cloud that misbehaves", () => {
  it("rolls a group that has lost one of 4 servers with a small surge, and removes only drained ones", async () => {
    const { blue, roll, assertSafe } = await adoptedPool({ size: 4 });
    const { id } = sandbox.serverOf(blue[1]);
    sandbox.servers.remove(id, 0);
    await until("its Node to take no more pods", () => !sandbox.servers.get(id) && taintKeysOf(blue[1]).length > 0);
    await sandbox.deploy(web(6));
    await sandbox.referee.start();
    await roll({ maxSurge: 1 }).ends("done");
    const record = await assertSafe({ maxServers: 5, minReadyNodes: 3 });
    assert.deepEqual(removedNodes(record), blue.toSpliced(1, 1));
    assert.equal(record.serversRequested, 4);
  });

  it("removes exactly the two nodes that finish draining moments apart, past the group's minimum", async () => {
    const stopping = (ms) => ({ replicas: 4, budget: { maxUnavailable: 4 }, annotations: { "sandbox/stop-ms": ms } });
    const { blue, roll, assertSafe } = await adoptedPool({
      size: 4,
      labels: { min_node_count: "3" },
      workloads: deployment("web", stopping("0")),
    });
    for (const [index, { metadata }] of sandbox.cluster.pods.list().entries()) {
      const annotations = { "sandbox/stop-ms": String(150 * index) };
      await sandbox.cluster.api.patch("Pod", metadata, { metadata: { annotations } });
    }
    await roll({}, { image: "old", size: 2 }).ends("done");
    const record = await assertSafe({ maxServers: 4, minReadyNodes: 2, proveFirst: false });
    assert.deepEqual(removedNodes(record), record.evictions.map(({ node }) => node).sort());
    assert.equal(record.removals.length, 2);
    await assertOnlyBlueIsLeft(blue.filter((node) => !removedNodes(record).includes(node)));
  });

  it("finds out before any drain that the API is too old to reach 0", async () => {
    const { roll, assertUntouched } = await adoptedPool({ workloads: web(2) });
    await sandbox.cloud.capMagnumVersion("1.9");
    assert.match(await roll().ends("refused"), /neither deleted nor resized to 0 .*API is too old/);
    await assertUntouched();
  });

  it("evicts nothing, and removes the new group, when its servers turn out to run the old image", async () => {
    const { blue, roll, assertSafe } = await adoptedPool({ workloads: web(2) });
    const { imageId } = sandbox.serverOf(blue[0]);
    sandbox.servers.once("requested", (server) => Object.assign(server, { imageId }));
    assert.match(await roll().ends("rolledBack"), /takes its image from the cluster template/);
    assert.deepEqual((await assertSafe()).evictions, []);
    await assertOnlyBlueIsLeft(blue);
  });

  it("shrinks by draining the whole group where the driver ignores names", async () => {
    const { blue, roll, assertSafe } = await adoptedPool({ size: 3, driver: "helm", workloads: web(4) });
    await roll({}, { image: "old", size: 2 }).ends("done");
    const record = await assertSafe({ maxServers: 5, minReadyNodes: 2, maxMovesPerPod: 1 });
    assert.deepEqual(removedNodes(record), blue.toSorted());
    assert.ok(record.evictions.at(-1).atMs < record.removals[0].atMs);
  });

  it("finishes with a warning when blue stays in DELETE_IN_PROGRESS, and rolls again", async () => {
    const labels = { auto_scaling_enabled: "true" };
    const group = { name: "blue", minNodeCount: 1, maxNodeCount: 1 };
    const { roll, assertReplaced, assertSafe } = await adoptedPool({
      driver: "vexxhost",
      labels,
      group,
      workloads: web(2),
    });
    sandbox.cloud.faults.stuckDelete = (name) => name === "blue";
    const first = roll();
    await first.ends("done");
    await assertReplaced();
    first.assertSaid(/warning: Node group blue is empty, but not yet deleted/);

    await sandbox.referee.start();
    await roll({}, { image: sandbox.cloud.addImage({ name: "third" }) }).ends("done");
    assert.equal((await assertSafe()).oldServersLeft, 0);
    assert.equal((await workerGroups()).blue.status, "DELETE_IN_PROGRESS");
  });

  it("asks again for a server that goes to ERROR halfway through", async () => {
    const { roll, assertSafe } = await adoptedPool({ size: 2, workloads: web(4) });
    sandbox.servers.once("removing", () => (sandbox.cloud.faults.failNextServers = 1));
    const run = roll({ maxSurge: 1 });
    await run.ends("done");
    run.assertSaid(/failed to boot.*Asking again/);
    const { serversRequested, oldServersLeft } = await assertSafe({ maxServers: 3 });
    assert.deepEqual([serversRequested, oldServersLeft], [3, 0]);
  });

  it("gives up on servers that keep failing after four attempts, and rolls back", async () => {
    const { blue, roll, assertSafe } = await adoptedPool({ workloads: web(2) });
    sandbox.cloud.faults.failNextServers = 100;
    assert.match(await roll().ends("rolledBack"), /failed to boot.*Gave up after 4 attempts/);
    const { serversRequested, evictions } = await assertSafe();
    assert.deepEqual([serversRequested, evictions], [4, []]);
    await assertOnlyBlueIsLeft(blue);
  });

  it("pauses when the quota runs out halfway, as onFailure says, and goes on once it is raised", async () => {
    const { roll, assertSafe } = await adoptedPool({ size: 2, workloads: [web(4), daemonSet("network")] });
    const hold = holdDaemons();
    const rollout = { maxSurge: 1, onFailure: "pause", bootTimeout: "8s" };
    const run = roll(rollout);
    await run.until("the first new node", () => hold.held().length > 0);
    sandbox.cloud.quota = { instances: sandbox.cloud.usage.instances - 1 };
    hold.release();
    assert.match(await run.ends("stopped"), /quota/i);
    assert.equal((await assertSafe({ maxServers: 3, allowLeftovers: true })).oldServersLeft, 1);
    sandbox.cloud.quota = {};
    await roll({ maxSurge: 1 }).ends("done");
    assert.equal((await assertSafe({ maxServers: 3 })).oldServersLeft, 0);
  });

  describe("with an autoscaler", () => {
    const BY_ROLE = "--node-group-auto-discovery=magnum:role=worker";
    let controllers;
    afterEach(() => controllers?.stop());

    const start = async (options) =>
      (controllers = await startControllers(sandbox, (await workerGroups())["default-worker"].cluster, options));
    const limitsOf = ({ minNodeCount, maxNodeCount }) => [minNodeCount, maxNodeCount];
    const newGroup = async () => Object.values(await workerGroups()).find(({ name }) => name.startsWith("workers-"));
    const addLoad = () => sandbox.cluster.api.create(barePod("load", { spec: { nodeSelector: { fits: "no" } } })[0]);
    const dropLoad = () => sandbox.cluster.api.delete("Pod", inDefault("load"));

    async function nextGrown() {
      controllers.deeds.length = 0;
      await addLoad();
      return (
        await until("the autoscaler to grow a group", () => controllers.deeds.find(({ action }) => action === "grow"))
      ).group;
    }

    for (const driver of ["vexxhost", "helm"]) {
      it(`that ${driver} runs out of reach, holds blue down and keeps idle green nodes`, async () => {
        const { roll, assertSafe } = await adoptedPool({
          driver,
          labels: { auto_scaling_enabled: "true" },
          group: { name: "blue", minNodeCount: 1, maxNodeCount: 2 },
          otherGroups: [{ name: "default-worker", size: 1, minNodeCount: 1, maxNodeCount: 1 }],
          workloads: daemonSet("network"),
        });
        await start({ managed: { driver, unneededMs: 500 } });
        await sandbox.deploy(deployment("web", { replicas: 3, onePerNode: true }));
        await sandbox.referee.start();
        controllers.deeds.length = 0;

        const hold = holdDaemons();
        const run = roll({ soak: "2s" }, { ...RANGE, image: "old", flavor: "m1.xlarge" });
        await run.until("two idle new nodes", () => hold.held().length === 2);
        assert.deepEqual(limitsOf((await workerGroups()).blue), [2, 2]);
        await addLoad();
        hold.release();
        await run.until("the soak", () => run.progress.phase === "soaking");
        await dropLoad();
        await run.ends("done");
        const record = await assertSafe({ maxServers: 5, minReadyNodes: 3, maxMovesPerPod: 1 });
        assert.deepEqual([record.serversRequested, record.removals.length, controllers.deeds], [2, 2, []]);

        const green = await newGroup();
        assert.deepEqual([limitsOf(green), (await workerGroups()).blue], [[1, 4], undefined]);
        assert.equal(await nextGrown(), green.name);
      });
    }

    it("that finds groups by role, gives blue back on a rollback, and removes no scale-down annotation but its own", async () => {
      const { blue, roll, assertSafe } = await adoptedPool({
        size: 2,
        group: { minNodeCount: 1, maxNodeCount: 4 },
        newImage: { node: "not-ready" },
        workloads: [deployment("web", { replicas: 2, onePerNode: true }), autoscaler(BY_ROLE)],
      });
      const annotations = { [SCALE_DOWN_DISABLED]: "true" };
      await sandbox.cluster.api.patch("Node", { name: blue[0] }, { metadata: { annotations } });
      await start();
      await sandbox.referee.start();
      await roll({ bootTimeout: "4s" }).ends("rolledBack");
      await assertSafe();
      const scaleDownDisabled = blue.map(
        (name) => sandbox.cluster.nodes.get({ name }).metadata.annotations?.[SCALE_DOWN_DISABLED],
      );
      assert.deepEqual(scaleDownDisabled, ["true", undefined]);
      assert.deepEqual(limitsOf((await workerGroups())["default-worker"]), [1, 4]);
      assert.equal(await nextGrown(), "default-worker");
    });

    it("hands it a new generation to grow from 0", async () => {
      const { roll, assertUntouched } = await adoptedPool({
        size: 0,
        workloads: autoscaler("--nodes=0:2:default-worker"),
      });
      await start();
      await roll({}, { ...RANGE, minSize: 0 }).ends("done");
      await assertUntouched();
      const green = await newGroup();
      assert.ok(green, "there is no group for the autoscaler to grow");
      await sandbox.deploy(web(1));
      assert.deepEqual([controllers.deeds, [...controllers.errors]], [[{ action: "grow", group: green.name }], []]);
    });

    it("reads sizes again when both groups are resized in mid-rollout, and then offers only green", async () => {
      const { roll, assertSafe } = await adoptedPool({
        group: { minNodeCount: 1, maxNodeCount: 4 },
        workloads: [web(2), daemonSet("network"), autoscaler(BY_ROLE)],
      });
      await start();
      const hold = holdDaemons();
      const run = roll({}, RANGE);
      await run.until("the new node", () => hold.held().length === 1);
      assert.deepEqual(servingPodsOf(AUTOSCALER.name), []);
      const green = await newGroup();
      const tenant = await Tenant.logIn(sandbox.cloud, green.cluster);
      for (const name of ["default-worker", green.name]) await tenant.resize(name, 2);
      await run.until("both groups to grow", () => hold.held().length === 3);
      hold.release();
      await run.ends("done");
      await assertSafe({ maxServers: 4 });
      const groups = await workerGroups();
      assert.deepEqual([groups[green.name].serverIds.length, groups["default-worker"].serverIds], [2, []]);
      assert.deepEqual(limitsOf(groups["default-worker"]), [0, null]);
      assert.equal(await nextGrown(), green.name);
    });
  });
});
