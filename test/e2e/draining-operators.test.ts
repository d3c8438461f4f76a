import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { barePod, budget, deployment, statefulSet } from "../sandbox/workloads.ts";
import {
  adoptedPool,
  changeBudget,
  describeDraining,
  finish,
  holdApp,
  inDefault,
  podsOf,
  sandbox,
  servingPodsOf,
} from "../support/draining.ts";

const uidOf = ({ object }) => object.deleteOptions.preconditions.uid;

/** A pod that the webhook guards, and the webhook's only pod, on one node. */
async function guardedPool(options) {
  const pool = await adoptedPool({
    workloads: [deployment("guard", { namespace: "policy" }), deployment("web", { replicas: 3 })],
  });
  const servedBy = { app: "guard", namespace: "policy" };
  const webhook = await sandbox.cluster.webhooks.add("guard", {
    ...options,
    servedBy,
    namespace: "default",
    handle: () => undefined,
  });
  return { pool, webhook };
}

describeDraining("webhooks and operators", () => {
  it("waits while a webhook answers 500, and stops evicting once an operator has recreated the pod", async () => {
    const pool = await adoptedPool({ workloads: [statefulSet("broker", { replicas: 2 })] });
    const originals = new Set(podsOf("broker").map(({ metadata }) => metadata.uid));
    const { requests } = await sandbox.cluster.webhooks.add("restarter", {
      handle: () => ({ code: 500, message: "The operator will restart this pod" }),
    });
    const run = pool.roll();
    for (const name of ["broker-1", "broker-0"]) {
      await run.waitsFor(new RegExp(`pod default/${name} .*refused.*restarter.*The operator will restart this pod`));
      await run.until("it asks again", () => requests.filter((request) => request.name === name).length >= 2);
      await sandbox.cluster.api.delete("Pod", inDefault(name));
    }
    await run.ends("done");

    const { evictions, workloads } = await pool.assertReplaced({ excused: ["default/broker"] });
    assert.deepEqual(evictions, []);
    assert.equal(workloads["default/broker"].lowestReady, 1);
    assert.deepEqual(new Set(requests.map(uidOf)), originals);
    assert.match(requests.map(({ name }) => name).join(" "), /^(broker-1 )+(broker-0 ?)+$/);
  });

  const guards = {
    // With Ignore, an eviction that came while it was down would pass unseen.
    eviction: { resources: ["pods/eviction"], failurePolicy: "Ignore" },
    admission: { resources: ["pods"], failurePolicy: "Fail" },
  };
  for (const [kind, options] of Object.entries(guards)) {
    it(`keeps the only pod of an ${kind} webhook up while the pods that it guards move`, async () => {
      const { pool, webhook } = await guardedPool(options);
      let readyWhileDown = Infinity;
      const unsubscribe = sandbox.cluster.pods.subscribe(() => {
        if (servingPodsOf("guard").length === 0) readyWhileDown = Math.min(readyWhileDown, servingPodsOf("web").length);
      });
      // With a successor the webhook would never be down, and the order of the moves would not matter.
      const run = pool.roll({ surgeSingletons: false });
      await run.ends("done").finally(unsubscribe);
      run.assertSaid(/will be down while it moves.*Deployment policy\/guard/);
      assert.equal((await pool.assertReplaced({ surgeSingletons: false })).evictions.length, 4);
      assert.equal(readyWhileDown, 3);
      assert.equal(webhook.requests.length, 3);
    });
  }

  it("warns of an operator's budget that reads 0, and sends the one eviction that starts its migration", async () => {
    const owner = { apiVersion: "sandbox.test/v1", kind: "Machine", name: "vm", uid: randomUUID(), controller: true };
    const owned = ([manifest]) => [{ ...manifest, metadata: { ...manifest.metadata, ownerReferences: [owner] } }];
    const launcher = (name) => owned(barePod(name, { labels: { app: "vm" } }));
    const pool = await adoptedPool({ workloads: [launcher("vm-source"), owned(budget("vm", { minAvailable: 1 }))] });
    const [source] = podsOf("vm");
    const { requests } = await sandbox.cluster.webhooks.add("migrator", { handle: () => undefined });

    const run = pool.roll();
    await run.until("an eviction is tried", () => requests.length > 0);
    run.assertSaid(/warning: These have a budget that allows no eviction, so the drain relies on their operators.*vm/);
    await run.waitsFor(/pod default\/vm-source .*PodDisruptionBudget default\/vm/);
    await changeBudget("vm", { minAvailable: 2 });
    await sandbox.deploy(launcher("vm-target"));
    await finish(source);
    await run.ends("done");

    assert.deepEqual((await pool.assertReplaced()).evictions, []);
    assert.deepEqual(requests.map(uidOf), [source.metadata.uid]);
  });

  it("tells a node's own pod, a build and a machine that migrates apart, though none of them restarts", async () => {
    const pool = await adoptedPool();
    const [nodeName] = pool.blue;
    const ownedPod = (name, options = {}) => {
      const [manifest] = barePod(name, { ...options, spec: { restartPolicy: "Never", ...options.spec } });
      const owner = { apiVersion: "sandbox.test/v1", kind: "Thing", name, uid: randomUUID(), controller: true };
      return [{ ...manifest, metadata: { ...manifest.metadata, ownerReferences: [owner] } }];
    };
    // All three mount the host, so only the record of who set nodeName marks the agent as its node's own.
    const hostPaths = [{ path: "/run/agent" }];
    await sandbox.deploy([
      ownedPod("agent", { hostPaths, spec: { nodeName } }),
      ownedPod("build", { hostPaths }),
      ownedPod("machine", { hostPaths }),
    ]);
    const { requests } = await sandbox.cluster.webhooks.add("migrator", {
      handle: ({ name }) => (name === "machine" ? { code: 429, message: "A migration has begun" } : undefined),
    });
    const evicted = () => new Set(requests.filter(({ dryRun }) => !dryRun).map(({ name }) => name));

    const run = pool.roll();
    await run.until("the machine is asked to leave", () => evicted().has("machine"));
    await finish(podsOf("machine")[0]);
    await run.waitsFor(/pod default\/build .*to finish, as its restartPolicy is Never/);
    assert.deepEqual([...evicted()], ["machine"]);
    await finish(podsOf("build")[0]);
    await run.ends("done");
    assert.deepEqual([...evicted()], ["machine", "agent"]);
  });

  it("waits out a namespace that is deleted mid-drain, and does not roll back for its workloads", async () => {
    const namespace = "doomed";
    const pool = await adoptedPool({
      workloads: [
        deployment("web", { replicas: 2 }),
        deployment("stuck", { namespace, replicas: 2 }),
        deployment("late", { namespace, replicas: 2 }),
      ],
    });
    // The namespace's controller could otherwise empty it before the next eviction.
    const brake = await sandbox.cluster.webhooks.add("brake", {
      namespace,
      resources: ["pods", "deployments", "replicasets"],
      operations: ["DELETE"],
      handle: ({ userInfo }) => (userInfo.username === "sandbox" ? undefined : { message: "Not yet." }),
    });
    const [stuck, late] = [holdApp("stuck"), holdApp("late")];
    const run = pool.roll({ drainRules: [{ namespace, order: 1 }] });
    await run.until("both are halfway", () => stuck.held().length === 1 && late.held().length === 1);
    await sandbox.cluster.api.delete("Namespace", { name: namespace });
    late.release();
    await run.waitsFor(/pod doomed\/late-\S+ .*namespace doomed because it is being terminated/);
    await brake.remove();

    await run.ends("done");
    assert.deepEqual(run.warnings, []);
    assert.equal((await pool.assertReplaced()).workloads["default/web"].ready, 2);
  });
});
