import assert from "node:assert/strict";
import { isServing } from "../sandbox/cluster/index.ts";
import { AUTOSCALER, autoscaler, HEALER, healer, startControllers } from "../sandbox/controllers/index.ts";
import { until } from "../sandbox/until.ts";
import { daemonSet, deployment } from "../sandbox/workloads.ts";
import { assertUntouched, assertWhole, pool, UP, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";

const WEB = { name: "web", namespace: "default" };

describe("a pool with a range, an autoscaler and a healer", () => {
  const rig = useRig();
  let controllers, image, green;

  const workers = (imageId) => ({
    workers: pool(imageId, undefined, { minSize: 2, maxSize: 4, adopt: "default-worker" }),
  });
  const podsOf = ({ name }) => rig.sandbox.cluster.pods.list().filter(({ metadata }) => metadata.labels.app === name);
  const groupsActedOn = () => [...new Set(controllers.deeds.flatMap(({ group }) => group ?? []))];

  async function nodeFlags() {
    const { spec } = await rig.sandbox.cluster.api.get("Deployment", AUTOSCALER);
    return spec.template.spec.containers[0].command.filter((flag) => flag.startsWith("--nodes"));
  }

  const untilServing = (count) =>
    until(`${count} web pods on as many nodes, and Magnum at rest`, async () => {
      const isAtRest = (await rig.groups()).every(({ status }) => status.endsWith("_COMPLETE"));
      return isAtRest && podsOf(WEB).filter(isServing).length === count && rig.workers().length === count;
    });

  async function raiseLoad(replicas): Promise<void> {
    await rig.sandbox.cluster.api.patch("Deployment", WEB, { spec: { replicas } });
    await untilServing(replicas);
  }

  before(async () => {
    await rig.begin({
      groups: [{ name: "default-worker", size: 2 }],
      workloads: [
        deployment("web", { replicas: 2, onePerNode: true, budget: { maxUnavailable: 1 } }),
        daemonSet("network"),
        autoscaler("--nodes=1:3:default-worker", "--scale-down-unneeded-time=1s"),
        healer(),
      ],
    });
    // The autoscaler leaves the Node of a server that it removes to the cloud controller.
    rig.sandbox.cluster.kubelets.deleteNodesOfGoneServers = true;
    controllers = await startControllers(rig.sandbox, rig.scenario.clusterId);
  });
  after(() => controllers?.stop());

  const test = story("is adopted, rolled through a kill, and handed back to both");

  test.step("is adopted at the count that the autoscaler has reached, and hands it the range", async () => {
    await raiseLoad(3);
    assertUntouched((await rig.up(workers("old"))).record);
    assert.deepEqual(await nodeFlags(), ["--nodes=2:4:default-worker"]);
  });

  test.step("keeps whatever count it has through refresh and up", async () => {
    await raiseLoad(4);
    assertUntouched((await rig.run([...UP, "--refresh"])).record);
    assert.deepEqual(await rig.sizes(), { "default-worker": 4 });
    await rig.sandbox.cluster.api.patch("Deployment", WEB, { spec: { replicas: 3 } });
    await untilServing(3);
  });

  test.step("starts a new generation at the live count, and has both controllers back while a kill keeps it waiting", async () => {
    image = rig.sandbox.cloud.addImage({ name: "new" });
    await rig.configure(workers(image));
    await rig.sandbox.referee.start();
    controllers.deeds.length = 0;
    const hold = rig.sandbox.cluster.kubelets.holdReady(({ metadata }) => metadata.labels.app === "network");
    const up = rig.start(UP);
    await until("three idle new nodes", () => hold.held().length === 3, 120_000);
    assert.deepEqual([podsOf(AUTOSCALER), podsOf(HEALER)], [[], []]);
    up.kill("SIGKILL");
    await up.done;
    await rig.stack.cancel();
    await until("the provider to stop", async () => !(await rig.lease()));
    await until("both controllers to run", () => podsOf(AUTOSCALER).length > 0 && podsOf(HEALER).length > 0);
    hold.release();

    const limits = { maxServers: 6, minReadyNodes: 3, maxMovesPerPod: 1, proveFirst: true };
    const { record } = await rig.judge(rig.start(UP), { limits });
    assert.deepEqual([record.serversRequested, record.oldServersLeft, controllers.deeds], [3, 0, []]);
    assertWhole({ workloads: { web: record.workloads["default/web"] } });
    await rig.assertSettled("workers", image, 3);
    green = (await rig.groups()).find(({ count }) => count > 0);
    assert.deepEqual([green.minNodeCount, green.maxNodeCount], [2, 4]);
    assert.deepEqual(await nodeFlags(), [`--nodes=2:4:${green.name}`]);
  });

  test.step("then has the new generation grown and healed, and never the emptied one", async () => {
    await rig.sandbox.referee.start();
    await raiseLoad(4);
    const [sick] = rig.workers();
    rig.sandbox.servers.cutOff(sick.id);
    await until("the healer to replace the node", () => !rig.sandbox.servers.get(sick.id));
    await until("its successor", () => rig.workers().filter(({ status }) => status === "ACTIVE").length === 4);

    const { serversRequested, removals } = await rig.sandbox.referee.record();
    assert.deepEqual([serversRequested, removals.map(({ node }) => node)], [2, [sick.node]]);
    assert.deepEqual(
      controllers.deeds.map(({ action }) => action),
      ["grow", "reboot", "replace"],
    );
    assert.deepEqual([groupsActedOn(), [...controllers.errors]], [[green.name], []]);
    assert.deepEqual(
      rig.workers().map(({ imageId }) => imageId),
      Array(4).fill(image),
    );
    assert.deepEqual(await rig.sizes(), { "default-worker": 0, [green.name]: 4 });
  });
});
