import assert from "node:assert/strict";
import { deployment, job, statefulSet } from "../sandbox/workloads.ts";
import {
  adoptedPool,
  describeDraining,
  evictedPods,
  finish,
  holdApp,
  podsOf,
  sandbox,
  servingPodsOf,
  taintKeysOf,
} from "../support/draining.ts";

const ZONES = ["a", "b", "c"];
const zonedPool = () =>
  adoptedPool({
    size: 3,
    zones: ZONES,
    workloads: [statefulSet("db", { replicas: 3, volumeZones: ZONES, podManagementPolicy: "Parallel" })],
  });

describeDraining("room to land", () => {
  it("spends two budgets on emptying one node when there is room for only one node's pods", async () => {
    const app = (name) =>
      deployment(name, { replicas: 2, cpu: "1800m", onePerNode: true, budget: { maxUnavailable: 1 } });
    const pool = await adoptedPool({ size: 2, workloads: [app("shop"), app("blog")] });
    const run = pool.roll({ maxSurge: 1 });
    await run.ends("done");
    assert.deepEqual(run.warnings, []);
    const { evictions, removals } = await pool.assertReplaced({ maxServers: 3 });
    const [first, second] = removals.map(({ node }) => node);
    assert.deepEqual(
      evictions.map(({ node }) => node),
      [first, first, second, second],
    );
  });

  it("moves each pod of 10 half-empty nodes once while the new nodes arrive one by one", async () => {
    const app = (name) => deployment(name, { replicas: 10, cpu: "1", onePerNode: true, budget: { maxUnavailable: 3 } });
    const pool = await adoptedPool({ size: 10, workloads: [app("shop"), app("blog")] });
    sandbox.cloud.faults.bootMs = (ordinal) => ordinal * 300;
    const run = pool.roll();
    await run.ends("done");
    assert.deepEqual(run.warnings, []);
    const { evictions } = await pool.assertReplaced();
    assert.equal(evictions.length, 20);
    assert.deepEqual(new Set(evictions.map(({ node }) => node)), new Set(pool.blue));
  });

  it("refuses new nodes that are confined to one zone while volumes are in others", async () => {
    const pool = await zonedPool();
    const message = await pool.roll({}, { magnumLabels: { availability_zone: "a" } }).ends("refused");
    assert.match(message, /pod default\/db-[12] cannot be moved: .*no node could run it.*volume/);
    await pool.assertUntouched();
  });

  it("holds the pod whose volume's zone got no new node, until that zone has room", async () => {
    const pool = await zonedPool();
    const stranded = podsOf("db").find(({ metadata }) => metadata.name === "db-2").spec.nodeName;
    sandbox.cloud.zones = ["a", "b"];
    const run = pool.roll();
    await run.waitsFor(new RegExp(`pod default/db-2 on node ${stranded}: it fits on no other node.*volume`));
    await run.until("the other two nodes go", () => run.progress.oldNodes.removed === 2);
    assert.deepEqual(evictedPods(await pool.assertSafe({ allowLeftovers: true })).sort(), [
      "default/db-0",
      "default/db-1",
    ]);

    const { imageId, flavor } = sandbox.serverOf(stranded);
    sandbox.servers.create({
      name: "spare",
      imageId,
      flavor,
      zone: "c",
      behaviour: {},
      nodeLabels: {},
      nodeTaints: [],
    });
    await run.ends("done");
    assert.equal((await pool.assertReplaced()).workloads["default/db"].ready, 3);
  });

  it("with maxSurge: 0 and maxUnavailable: 1, never has an extra server", async () => {
    const pool = await adoptedPool({
      size: 2,
      workloads: [deployment("web", { replicas: 4, budget: { maxUnavailable: 1 } })],
    });
    const run = pool.roll({ maxSurge: 0, maxUnavailable: 1 });
    await run.ends("done");
    assert.deepEqual(run.warnings, []);
    const limits = { maxServers: 2, minReadyNodes: 1, maxMovesPerPod: 2, proveFirst: false };
    const { evictions, removals, firstNewNodeReadyAtMs } = await pool.assertReplaced(limits);
    const early = evictions.filter(({ atMs }) => atMs < firstNewNodeReadyAtMs);
    assert.deepEqual(new Set(early.map(({ node }) => node)), new Set([removals[0].node]));
  });

  it("lowers the surge to what the quota allows, and says so", async () => {
    const pool = await adoptedPool({ size: 2, workloads: [deployment("web", { replicas: 2, onePerNode: true })] });
    sandbox.cloud.quota = { instances: sandbox.cloud.usage.instances + 1 };
    const run = pool.roll();
    await run.ends("done");
    run.assertSaid(/The surge is lowered from 2 to 1: .*quota .*instances: 2 needed, 1 free/);
    assert.deepEqual(run.warnings, []);
    assert.equal((await pool.assertReplaced({ maxServers: 3 })).serversRequested, 2);
  });

  const closedNodes = [
    { state: "fenced", size: 2, cordoned: false },
    { state: "cordoned", size: 1, cordoned: true },
  ];
  for (const { state, size, cordoned } of closedNodes) {
    it(`lets somebody's new pod onto a ${state} old node when it fits nowhere else`, async () => {
      const pool = await adoptedPool({ size, workloads: [deployment("web", { replicas: 2, onePerNode: size > 1 })] });
      const hold = holdApp("web");
      const run = pool.roll({ maxSurge: 1 }, { flavor: "m1.medium" });
      await run.until("the first pod moves", () => hold.held().length > 0);
      await sandbox.cluster.nodes.catchUp();
      const node = pool.blue.find((name) => !!sandbox.cluster.nodes.get({ name }).spec.unschedulable === cordoned);
      assert.ok(taintKeysOf(node).includes("node-rollout/leaving"));

      await sandbox.deploy(job("import", { cpu: "3" }), { wait: false });
      const pod = await run.until("the new pod runs", () => servingPodsOf("import")[0]);
      assert.equal(pod.spec.nodeName, node);
      hold.release();
      await run.waitsFor(new RegExp(`pod default/import-\\S+ on node ${node} to finish`));
      await finish(pod);
      await run.ends("done");
      assert.equal((await pool.assertReplaced({ maxServers: size + 1 })).evictions.length, 2);
    });
  }
});
