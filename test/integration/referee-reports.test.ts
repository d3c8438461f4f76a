import assert from "node:assert/strict";
import { type BareCluster, startBareCluster } from "../sandbox/cluster/bare.ts";
import { Referee, violations } from "../sandbox/referee/index.ts";
import { deploy, deployment, statefulSet, untilWhole } from "../sandbox/workloads.ts";

describe("the referee, on what the product reports", () => {
  let cluster: BareCluster;
  let referee: Referee;
  before(async () => {
    cluster = await startBareCluster();
    referee = new Referee(cluster.api, cluster.servers);
  });
  afterEach(async () => {
    referee.stop();
    await cluster.reset();
  });
  after(() => cluster.stop());

  const verdict = async (report) => violations(await referee.record(), { allowLeftovers: true }, report);
  const planOf = (verdict: string, workloads = []) => ({ verdict, pools: [{ verdict, workloads }] });

  /** Leaves `db` down, beside a workload that was never healthy. */
  async function takeDown() {
    await cluster.boot("blue");
    await deploy(cluster.api, [
      statefulSet("db"),
      deployment("ill", { annotations: { "sandbox/never-ready": "true" } }),
    ]);
    await referee.start();
    const hold = cluster.kubelets.holdReady();
    await cluster.api.evict({ namespace: "default", name: "db-0" });
    return hold;
  }

  it("catches a success while a workload that was healthy is not", async () => {
    const hold = await takeDown();
    const outcome = { succeeded: true };
    assert.deepEqual(await verdict({ outcome }), [
      "The run succeeded while default/db, healthy before, had 0 of 1 ready.",
    ]);
    hold.release();
    await untilWhole(cluster.api, statefulSet("db"));
    assert.deepEqual(await verdict({ outcome }), []);
  });

  it("catches an outage that the plan did not name", async () => {
    await takeDown();
    const judged = (down: boolean) => verdict({ plan: planOf("ready", [{ id: "StatefulSet default/db", down }]) });
    assert.deepEqual(await judged(false), ["Workload default/db went down, and the plan did not name it."]);
    assert.deepEqual(await judged(true), []);
  });

  it("catches a success after a blocked plan, and a change even if it was undone", async () => {
    await cluster.boot("blue");
    await referee.start();
    const judged = (succeeded: boolean) =>
      verdict({ plan: planOf("blocked"), outcome: { succeeded, message: "blue" } });
    assert.deepEqual(await judged(false), []);
    assert.deepEqual(await judged(true), ["The plan said blocked, and the run succeeded."]);
    for (const unschedulable of [true, null])
      await cluster.api.patch("Node", { name: "blue" }, { spec: { unschedulable } });
    assert.deepEqual(await judged(false), ["The plan said blocked, and the run changed something (nodes marked: 1)."]);
  });

  it("catches a failure that names no object", async () => {
    await takeDown();
    const judged = (message: string) => verdict({ outcome: { succeeded: false, message } });
    assert.deepEqual(await judged("The blueprint timed out."), [
      "The run failed and named no object: The blueprint timed out.",
    ]);
    for (const message of ["Pod default/db-0 is not Ready.", "It waited for node blue.", "The soak hook failed."]) {
      assert.deepEqual(await judged(message), []);
    }
  });
});
