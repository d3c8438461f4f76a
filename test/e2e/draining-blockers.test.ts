import assert from "node:assert/strict";
import { until } from "../sandbox/until.ts";
import { barePod, budget, daemonSet, deployment, job } from "../sandbox/workloads.ts";
import {
  adoptedPool,
  changeBudget,
  describeDraining,
  evictedPods,
  finish,
  holdDaemons,
  nameOf,
  podsOf,
  sandbox,
  servingPodsOf,
} from "../support/draining.ts";

describeDraining("pods that block it", () => {
  it("refuses a pod under two budgets, though both have room", async () => {
    const pool = await adoptedPool({
      workloads: [deployment("web", { replicas: 3, budget: { maxUnavailable: 1 } })],
    });
    // Kubernetes updates only one of a pod's budgets as it turns Ready, so the second comes afterwards.
    await sandbox.deploy(budget("frontend", { app: "web", minAvailable: 1 }));
    const message = await pool.roll().ends("refused");
    assert.match(message, /pod default\/web-\S+ cannot be moved/);
    assert.match(message, /PodDisruptionBudgets default\/(web and default\/frontend|frontend and default\/web)\b/);
    assert.match(message, /Narrow their selectors/);
    await pool.assertUntouched();
  });

  it("refuses a pod with no owner, and evicts it with evictOwnerless", async () => {
    const pool = await adoptedPool({ workloads: [barePod("shell", { namespace: "tools" })] });
    assert.match(await pool.roll().ends("refused"), /rollout\.evictOwnerless: pod tools\/shell .* has no owner/);
    await pool.assertUntouched();

    await pool.roll({ evictOwnerless: true }).ends("done");
    assert.deepEqual(evictedPods(await pool.assertReplaced()), ["tools/shell"]);
  });

  it("refuses unready replicas until their budget has AlwaysAllow, and then does not roll back for them", async () => {
    const annotations = { "sandbox/never-ready": "true" };
    const pool = await adoptedPool({
      workloads: [deployment("broken", { replicas: 3, annotations, budget: { maxUnavailable: "25%" } })],
    });
    const message = await pool.roll().ends("refused");
    assert.match(message, /pod default\/broken-\S+ .* not Ready.* PodDisruptionBudget default\/broken .*AlwaysAllow/);
    await pool.assertUntouched();

    await changeBudget("broken", { unhealthyPodEvictionPolicy: "AlwaysAllow" });
    await pool.roll({ readyTimeout: "1s", soak: "2s" }).ends("done");
    const { workloads } = await pool.assertReplaced();
    assert.equal(workloads["default/broken"].evictions, 3);
    assert.equal(workloads["default/broken"].ready, 0);
  });

  it("refuses pods that select the old generation or an old host, and moves those that select the pool", async () => {
    const pool = await adoptedPool();
    const [host] = pool.blue;
    const selecting = (name, nodeSelector) => deployment(name, { spec: { nodeSelector } });
    await sandbox.deploy([
      selecting("by-group", { "magnum.openstack.org/nodegroup": "default-worker" }),
      selecting("by-host", { "kubernetes.io/hostname": host }),
      selecting("by-pool", { "node-rollout/pool": "workers" }),
    ]);
    const message = await pool.roll().ends("refused");
    const advice = "which no new node will have. Select node-rollout/pool=workers";
    assert.match(message, new RegExp(`pod default/by-group-.*nodegroup=default-worker, ${advice}`));
    assert.match(message, new RegExp(`pod default/by-host-.*hostname=${host}, ${advice}`));
    assert.doesNotMatch(message, /by-pool/);
    await pool.assertUntouched();

    for (const name of ["by-group", "by-host"]) {
      await sandbox.cluster.api.delete("Deployment", { namespace: "default", name });
      await until(`the pod of ${name} to go`, () => podsOf(name).length === 0);
    }
    await pool.roll().ends("done");
    const { workloads } = await pool.assertReplaced();
    assert.equal(workloads["default/by-pool"].ready, 1);
  });

  const protections = {
    "under maxUnavailable: 0": { budget: { maxUnavailable: 0 } },
    "marked not safe to evict": { annotations: { "cluster-autoscaler.kubernetes.io/safe-to-evict": "false" } },
  };
  for (const [protection, options] of Object.entries(protections)) {
    it(`lets a Job ${protection} finish, and replaces the other node meanwhile`, async () => {
      const pool = await adoptedPool({ size: 2, workloads: [deployment("web", { replicas: 2, onePerNode: true })] });
      // Kubernetes never counts the pods of such a budget, as a Job has no scale.
      await sandbox.deploy(job("report", options), { wait: false });
      const pod = await until("the Job to run", () => servingPodsOf("report")[0]);
      const busy = pod.spec.nodeName;

      const run = pool.roll();
      await run.waitsFor(new RegExp(`pod ${nameOf(pod)} on node ${busy} to finish`));
      await run.until("the other node goes", () => run.progress.oldNodes.removed === 1);
      run.assertSaid(/warning: These are left to finish.*Job default\/report/);
      const { removals, workloads } = await pool.assertSafe({ allowLeftovers: true });
      assert.deepEqual(
        removals.map(({ node }) => node),
        pool.blue.filter((node) => node !== busy),
      );
      assert.equal(workloads["default/web"].evictions, 2);

      await finish(pod);
      await run.ends("done");
      assert.ok(!evictedPods(await pool.assertReplaced()).includes(nameOf(pod)));
    });
  }

  it("stops at drainTimeout, and goes on in the next run once the budget is relaxed", async () => {
    const pool = await adoptedPool({
      workloads: [deployment("web", { replicas: 2, budget: { minAvailable: 1 } }), daemonSet("network")],
    });
    const network = holdDaemons();
    const run = pool.roll({ drainTimeout: "4s" });
    await run.waitsFor(/new node/);
    await changeBudget("web", { minAvailable: 2 });
    network.release();
    const message = await run.ends("stopped");
    assert.match(message, new RegExp(`no progress for 4s.* pod default/web-\\S+ on node ${pool.blue[0]}`));
    assert.match(message, /PodDisruptionBudget default\/web requires 2 of 2 .*relax the budget/);
    assert.partialDeepStrictEqual(run.outcome, { reason: "BlockedByPDB", next: "rerun" });
    const { evictions, removals } = await pool.assertSafe({ allowLeftovers: true });
    assert.deepEqual({ evictions, removals }, { evictions: [], removals: [] });

    await changeBudget("web", { minAvailable: 1 });
    await pool.roll().ends("done");
    assert.equal((await pool.assertReplaced()).serversRequested, 1);
  });

  it("with onDrainTimeout: force, deletes the blocked pod after a warning, and only then its server", async () => {
    const pool = await adoptedPool({ workloads: [deployment("db", { budget: { maxUnavailable: 0 } })] });
    const pod = nameOf(podsOf("db")[0]);
    const run = pool.roll({ drainTimeout: "3s", onDrainTimeout: "force" });
    await run.waitsFor(/PodDisruptionBudget default\/db requires 1 of 1/);
    await run.ends("done");
    run.assertSaid(/warning: These have a budget that allows no eviction.*Deployment default\/db/);
    run.assertSaid(new RegExp(`warning: Deleting ${pod}, as rollout.onDrainTimeout is force`));
    const { deletedWithoutEviction } = await pool.assertReplaced({ excused: ["default/db"] });
    assert.deepEqual(
      deletedWithoutEviction.map((deletion) => deletion.pod),
      [pod],
    );
    await until("its replacement", () => servingPodsOf("db").length === 1);
  });
});
