import assert from "node:assert/strict";
import { deployment, job, statefulSet } from "../sandbox/workloads.ts";
import {
  adoptedPool,
  describeDraining,
  evictedPods,
  finish,
  holdApp,
  nameOf,
  podsOf,
  sandbox,
} from "../support/draining.ts";

describeDraining("order and pace", () => {
  it("moves a StatefulSet one pod at a time from the highest ordinal down, across nodes", async () => {
    const pool = await adoptedPool({
      size: 3,
      workloads: [statefulSet("db", { replicas: 3, onePerNode: true })],
    });
    const run = pool.roll();
    await run.ends("done");
    assert.deepEqual(run.warnings, []);
    const record = await pool.assertReplaced();
    assert.deepEqual(evictedPods(record), ["default/db-2", "default/db-1", "default/db-0"]);
    assert.equal(record.workloads["default/db"].lowestReady, 2);
  });

  it("follows drain rules that skip, wait, evict and order", async () => {
    const pool = await adoptedPool({
      workloads: [["agent", "session", "proxy", "web"].map((name) => deployment(name)), job("batch")],
    });
    const [node] = pool.blue;
    const [[agent], [session]] = [podsOf("agent"), podsOf("session")];
    const run = pool.roll({
      drainRules: [
        { labels: { app: "agent" }, action: "skip" },
        { labels: { app: "session" }, action: "wait" },
        { labels: { app: "proxy" }, order: 10 },
        { labels: { app: "batch" }, action: "evict", order: -10 },
      ],
    });
    const moved = ({ evictions }) => evictions.map(({ pod }) => /\/(\w+)-/.exec(pod)[1]);
    await run.waitsFor(new RegExp(`pod ${nameOf(session)} on node ${node} to finish, as a drain rule says to wait`));
    await run.until("web has moved", async () => moved(await sandbox.referee.record()).includes("web"));
    assert.deepEqual(moved(await pool.assertSafe({ allowLeftovers: true })), ["batch", "web"]);

    await finish(session);
    // The run waits for the skipped pod's workload, and Kubernetes would take a minute to collect that pod.
    await run.until("the old Node has gone", () => !sandbox.cluster.nodes.get({ name: node }));
    await sandbox.cluster.api.delete("Pod", agent.metadata, { gracePeriodSeconds: 0 });
    await run.ends("done");
    const record = await pool.assertReplaced({
      expected: [`Server ${node} was removed while it ran ${nameOf(agent)}.`],
    });
    assert.deepEqual(moved(record), ["batch", "web", "proxy"]);
  });

  it("stops at maxRunTime, and the next run goes on from there", async () => {
    const pool = await adoptedPool({ size: 2, workloads: [deployment("web", { replicas: 2, onePerNode: true })] });
    const hold = holdApp("web");
    const run = pool.roll({ maxRunTime: "3s" });
    assert.match(await run.ends("stopped"), /used its rollout\.maxRunTime of 3s\./);
    assert.partialDeepStrictEqual(run.outcome, { reason: "Interrupted", next: "rerun" });
    assert.deepEqual((await pool.assertSafe({ allowLeftovers: true })).removals, []);

    hold.release();
    const resumed = pool.roll();
    await resumed.ends("done");
    resumed.assertSaid(/Going on with the rollout that an earlier run began/);
    const { serversRequested, evictions } = await pool.assertReplaced();
    assert.deepEqual([serversRequested, evictions.length], [2, 2]);
  });
});
