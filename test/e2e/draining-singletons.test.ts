import assert from "node:assert/strict";
import { until } from "../sandbox/until.ts";
import { deployment } from "../sandbox/workloads.ts";
import { adoptedPool, describeDraining, holdApp, inDefault, podsOf, sandbox } from "../support/draining.ts";

const NO_SURGE = { surgeSingletons: false };
const BUDGET = { minAvailable: 1 };

const slowApp = (budget) => deployment("app", { budget, annotations: { "sandbox/start-ms": "400" } });

const autoscaler = {
  kind: "HorizontalPodAutoscaler",
  metadata: inDefault("app"),
  spec: { scaleTargetRef: { apiVersion: "apps/v1", kind: "Deployment", name: "app" }, minReplicas: 1, maxReplicas: 1 },
};

/** All that the owner would notice, down to who owns which field. */
async function ownersView() {
  const kinds = ["Deployment", "ReplicaSet", "HorizontalPodAutoscaler", "PodDisruptionBudget"];
  const lists = await Promise.all(kinds.map((kind) => sandbox.cluster.api.list(kind, { namespace: "default" })));
  return lists.flat().map(({ spec, metadata: { name, labels, annotations, managedFields } }) => {
    const managers = managedFields.filter(({ subresource }) => !subresource).map(({ manager }) => manager);
    return { name, labels, annotations, spec, managers };
  });
}

const podsView = () =>
  podsOf("app").map(({ metadata: { uid, labels, annotations, ownerReferences } }) => ({
    uid,
    labels,
    annotations,
    ownerReferences,
  }));

async function untilSuccessor(run, hold) {
  await run.until("a successor starts", () => hold.held().some(({ status }) => status.phase === "Running"));
  assert.equal(podsOf("app").length, 2);
}

function assertNeverDown({ workloads }) {
  const { lowestReady, ready, desired } = workloads["default/app"];
  assert.deepEqual({ lowestReady, ready, desired }, { lowestReady: 1, ready: 1, desired: 1 });
}

function assertDownForAWhile({ workloads }) {
  const { lowestReady, ready } = workloads["default/app"];
  assert.deepEqual({ lowestReady, ready }, { lowestReady: 0, ready: 1 });
}

describeDraining("a workload of one replica", () => {
  it("with no budget, stays up", async () => {
    const pool = await adoptedPool({ workloads: [slowApp()] });
    const before = await ownersView();
    const run = pool.roll();
    await run.ends("done");
    assert.deepEqual(run.warnings, []);
    assertNeverDown(await pool.assertReplaced({ singletonsStayUp: true }));
    assert.deepEqual(await ownersView(), before);
  });

  it("that may not run twice, goes down with a warning", async () => {
    const pool = await adoptedPool({ workloads: [deployment("app", { strategy: { type: "Recreate" } })] });
    const run = pool.roll();
    await run.ends("done");
    run.assertSaid(/warning: .*will be down while it moves.*cannot run twice: Deployment default\/app/);
    assertDownForAWhile(await pool.assertReplaced());
  });

  it("with surgeSingletons off, goes down with a warning", async () => {
    const pool = await adoptedPool({ workloads: [slowApp()] });
    const run = pool.roll(NO_SURGE);
    await run.ends("done");
    run.assertSaid(/warning: .*will be down while it moves.*rollout\.surgeSingletons.*: Deployment default\/app/);
    assertDownForAWhile(await pool.assertReplaced(NO_SURGE));
  });

  it("with minAvailable: 1, is refused with surgeSingletons off, and stays up by default", async () => {
    const pool = await adoptedPool({ workloads: [slowApp(BUDGET)] });
    const before = await ownersView();
    const message = await pool.roll(NO_SURGE).ends("refused");
    assert.match(message, /pod default\/app-\S+ .*PodDisruptionBudget default\/app requires 1 of 1.*surgeSingletons/);
    await pool.assertUntouched();

    const run = pool.roll();
    await run.ends("done");
    assert.deepEqual(run.warnings, []);
    assertNeverDown(await pool.assertReplaced({ singletonsStayUp: true }));
    assert.deepEqual(await ownersView(), before);
  });

  it("under an autoscaler that allows one replica, stays up with no change to either", async () => {
    const pool = await adoptedPool({ workloads: [slowApp(BUDGET), autoscaler] });
    const before = await ownersView();
    const hold = holdApp("app");
    const run = pool.roll();
    await untilSuccessor(run, hold);
    await run.waitsFor(/default\/app/);
    assert.deepEqual(await ownersView(), before);

    hold.release();
    await run.ends("done");
    assertNeverDown(await pool.assertReplaced({ singletonsStayUp: true }));
    assert.deepEqual(await ownersView(), before);
  });

  it("is moved by the next run when one is cut short beside its successor", async () => {
    const pool = await adoptedPool({ workloads: [slowApp(), autoscaler] });
    const before = await ownersView();
    const hold = holdApp("app");
    const first = pool.roll();
    await untilSuccessor(first, hold);
    await first.interrupt();

    const second = pool.roll();
    await second.waitsFor(/default\/app/);
    hold.release();
    await second.ends("done");
    second.assertSaid(/Going on with the rollout that an earlier run began/);
    assertNeverDown(await pool.assertReplaced({ singletonsStayUp: true }));
    assert.deepEqual(await ownersView(), before);
  });

  it("is given back to its ReplicaSet when the next run has the old image and surgeSingletons off", async () => {
    const pool = await adoptedPool({ workloads: [slowApp(BUDGET)] });
    const [ownersBefore, podsBefore] = [await ownersView(), podsView()];
    const first = pool.roll();
    await untilSuccessor(first, holdApp("app"));
    await first.interrupt();

    await pool.roll(NO_SURGE, { image: "old" }).ends("done");
    await until("the successor to go", () => podsOf("app").length === 1);
    const record = await pool.assertSafe({ singletonsStayUp: true });
    assertNeverDown(record);
    assert.equal(record.oldServersLeft, 1);
    assert.deepEqual([await ownersView(), podsView()], [ownersBefore, podsBefore]);
  });
});
