import assert from "node:assert/strict";
import { isReady } from "../sandbox/cluster/index.ts";
import { until } from "../sandbox/until.ts";
import { daemonSet, deployment, volume } from "../sandbox/workloads.ts";
import { adoptedPool, describeDraining, holdDaemons, podsOf, sandbox, taintKeysOf } from "../support/draining.ts";

const OUT_OF_SERVICE = "node.kubernetes.io/out-of-service";
const WEB_AND_NETWORK = [deployment("web", { replicas: 2 }), daemonSet("network")];

/** It attaches to the new node while still on the old, so that no Ready pod implies that it has detached. */
const sharedVolume = (claim) =>
  volume(claim).map((manifest) => ({ ...manifest, spec: { ...manifest.spec, accessModes: ["ReadWriteMany"] } }));

async function poolWithLostNode(lose) {
  const pool = await adoptedPool({ workloads: [deployment("db", { budget: { minAvailable: 1 } })] });
  lose(pool.blue[0]);
  await until("the pod to be unready", () => !podsOf("db").some(isReady));
  return pool;
}

const powerOff = (node) => sandbox.servers.stop(sandbox.serverOf(node).id);

describeDraining("nodes and volumes", () => {
  it("evicts nothing until the new node's network pod is Ready", async () => {
    const pool = await adoptedPool({ workloads: WEB_AND_NETWORK });
    const network = holdDaemons();
    const run = pool.roll();
    await run.waitsFor(/new node \S+: pod default\/network-\S+ of DaemonSet default\/network is not Ready/);
    await run.until("that pod runs", () => network.held().length === 1);
    const { evictions, firstNewNodeReadyAtMs } = await pool.assertSafe({ allowLeftovers: true });
    assert.notEqual(firstNewNodeReadyAtMs, undefined);
    assert.deepEqual(evictions, []);

    network.release();
    await run.ends("done");
    assert.equal((await pool.assertReplaced()).evictions.length, 2);
  });

  it("removes a new node whose network pod is never Ready, and leaves the old one intact", async () => {
    const pool = await adoptedPool({ workloads: WEB_AND_NETWORK, newImage: { crashes: "daemonsets" } });
    const message = await pool.roll({ bootTimeout: "10s" }).ends("rolledBack");
    assert.match(
      message,
      /New node \S+ was not proven within 10s: pod default\/network-\S+ .*not Ready.*Fix the image/,
    );
    const { evictions, removals, oldServersLeft, serversRequested } = await pool.assertSafe();
    assert.deepEqual(
      { evictions, removed: removals.length, oldServersLeft, serversRequested },
      { evictions: [], removed: 1, oldServersLeft: 1, serversRequested: 1 },
    );
  });

  it("removes a server after a pod's 10 volumes detach, without waiting for a DaemonSet's volume", async () => {
    const claims = Array.from({ length: 10 }, (_, index) => `disk-${index}`);
    const pool = await adoptedPool({
      timing: { detachMs: 2000 },
      workloads: [
        [...claims, "logs"].map(sharedVolume),
        deployment("store", { claims }),
        daemonSet("collector", { claims: ["logs"] }),
      ],
    });
    const [name] = pool.blue;
    const attached = () => sandbox.cluster.nodes.get({ name }).status.volumesAttached.length;
    assert.equal(attached(), 11);
    let attachedAtRemoval;
    sandbox.servers.once("removing", () => (attachedAtRemoval = attached()));

    const run = pool.roll();
    await run.waitsFor(new RegExp(`node ${name}: pv-.* still attached`));
    await run.ends("done");
    await pool.assertReplaced();
    assert.equal(attachedAtRemoval, 1);
  });

  it("releases the pod of a server that is off, whatever its budget", async () => {
    const pool = await poolWithLostNode(powerOff);
    const run = pool.roll();
    await run.ends("done");
    await until("the pod's replacement", () => podsOf("db").some(isReady));
    const { removals } = await pool.assertReplaced({ excused: ["default/db"], minReadyNodes: 0, proveFirst: false });
    assert.equal(removals[0].wasRunning, false);
    assert.deepEqual(run.warnings, []);
  });

  it("does not force a node that is only unreachable, and goes on once its server is off", async () => {
    const pool = await poolWithLostNode((node) => sandbox.cluster.kubelets.cutOff(node));
    const [node] = pool.blue;
    const limits = { excused: ["default/db"], minReadyNodes: 0 };
    const message = await pool.roll({ drainTimeout: "2s" }).ends("stopped");
    const { removals, deletedWithoutEviction } = await pool.assertSafe({ ...limits, allowLeftovers: true });
    assert.deepEqual({ removals, deletedWithoutEviction }, { removals: [], deletedWithoutEviction: [] });
    assert.ok(!taintKeysOf(node).includes(OUT_OF_SERVICE));

    powerOff(node);
    await pool.roll().ends("done");
    await until("the pod's replacement", () => podsOf("db").some(isReady));
    assert.equal((await pool.assertReplaced(limits)).removals[0].wasRunning, false);
    assert.match(message, new RegExp(`pod default/db-\\S+ on node ${node}: its node is not Ready.* stop its server`));
  });
});
