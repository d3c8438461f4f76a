/** The main job on Cluster API's real manager, with exactly the documented rights and no OpenStack credentials. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { parse } from "yaml";
import { createHealthCheck } from "../sandbox/cluster-api/manifests.ts";
import { until } from "../sandbox/until.ts";
import { daemonSet, deployment } from "../sandbox/workloads.ts";
import { useClusterApiRig } from "../support/cluster-api.ts";
import { startCommand } from "../support/command.ts";
import { assertUntouched, assertWhole, DESTROY, sorted, UP } from "../support/e2e.ts";
import { story } from "../support/independence.ts";
import { USERS } from "../support/rights.ts";

const SIZE = 3;
const WORKLOADS = [deployment("web", { replicas: 4, budget: { maxUnavailable: 1 } }), daemonSet("network")];
const ADOPTED = { name: "prod-md-0", size: SIZE, nodeLabels: "tier=web" };
const COPIED_KINDS = ["OpenStackMachineTemplate", "KubeadmConfigTemplate", "MachineHealthCheck"];

describe("a pool of Cluster API v1beta2", () => {
  const rig = useClusterApiRig("v1beta2");
  const addImage = (name, behaviour = {}) => rig.sandbox.cloud.addImage({ name, behaviour });
  const serverIds = () => sorted(rig.workers().map(({ id }) => id));
  let imported;
  const pools = (image, rollout = {}, rest = {}) => ({
    "md-0": { ...imported, image, nodeLabels: { team: "shop" }, rollout: { soak: "0s", ...rollout }, ...rest },
  });

  const test = story("is imported, rolled through a kill, rolled back, mended and deleted");

  test.step("imports and adopts a MachineDeployment, which changes no Machine", async () => {
    await rig.beginClusterApi({ deployments: [ADOPTED], workloads: WORKLOADS });
    await createHealthCheck(rig.capi.objects, ADOPTED.name, 300);
    const env = { ...rig.commandEnv, NODE_ROLLOUT_MANAGEMENT_KUBECONFIG: rig.management.kubeconfigOf(USERS.plan) };
    const { output } = await startCommand(rig, ["import", "--cluster", rig.capi.cluster], { env }).done;
    imported = parse(output).config["node-rollout:pools"]["md-0"];
    const { imageId: image } = rig.capi;
    const clusterApi = { version: rig.sandbox.cluster.version };
    assert.deepEqual(imported, { adopt: ADOPTED.name, image, flavor: "m1.large", size: SIZE, clusterApi });
    const managementKubeconfig = readFileSync(rig.site.env.NODE_ROLLOUT_MANAGEMENT_KUBECONFIG, "utf8");
    await rig.configure(pools(image), { managementKubeconfig });
    const withoutVariable = { NODE_ROLLOUT_MANAGEMENT_KUBECONFIG: "" };
    assertUntouched((await rig.run(UP, { env: withoutVariable, limits: { keptKeys: ["team"] } })).record);
    const { output: state } = await rig.stack.start(["stack", "export"]).done;
    assert.match(state, /"managementKubeconfig": \{[^}]*"ciphertext"/);
    assert.ok(!state.includes(parse(managementKubeconfig).users[0].user.token));
    await rig.assertSettled("md-0", image, SIZE);
  });

  test.step("rolls to a new image as planned, one Machine at a time, and resumes after a kill", async () => {
    const image = addImage("new");
    await rig.configure(pools(image, { maxSurge: 1 }));
    const plan = await rig.plan();
    assert.deepEqual([plan.pools[0].to.imageId, plan.pools[0].from.group], [image, ADOPTED.name]);
    await rig.sandbox.referee.start();
    const killed = rig.start(UP);
    await until("an old Machine to go", async () => (await rig.sizes())[ADOPTED.name] < SIZE);
    killed.kill("SIGKILL");
    await killed.done;
    await rig.stack.cancel();

    const limits = { maxServers: SIZE + 1, minReadyNodes: SIZE, proveFirst: true, keptKeys: ["team"] };
    const { record } = await rig.judge(rig.start(UP), { limits, plan });
    assert.equal(record.serversRequested, SIZE);
    assertWhole(record);
    await rig.assertSettled("md-0", image, SIZE);
    const name = `prod-${(await rig.outputs())["md-0"].generation}`;
    assert.deepEqual(await rig.sizes(), { [ADOPTED.name]: 0, [name]: SIZE });
    for (const kind of COPIED_KINDS) assert.deepEqual(await rig.capi.objects.names(kind), sorted([ADOPTED.name, name]));
    for (const { nodeLabels } of rig.workers())
      assert.deepEqual(nodeLabels, { tier: "web", team: "shop", "node-rollout/pool": "md-0" });
    const watched = async () => (await rig.capi.objects.get("MachineHealthCheck", name)).status?.expectedMachines;
    await until("the copied health check to watch the new Machines", async () => (await watched()) === SIZE);
  });

  test.step("rolls back an image that breaks pods, and leaves none of its objects", async () => {
    const [before, sizes, image] = [serverIds(), await rig.sizes(), rig.workers()[0].imageId];
    const broken = pools(addImage("broken", { crashes: "workloads" }), { readyTimeout: "8s" });
    const { output, record } = await rig.up(broken, { fails: true, limits: { minReadyNodes: SIZE } });
    assert.match(output, /CrashLoopBackOff.*rolled back to /s);
    assertWhole(record);
    assert.deepEqual(serverIds(), before);
    await until("the new MachineDeployment to go", async () => Object.keys(await rig.sizes()).length === 2);
    assert.deepEqual(await rig.sizes(), sizes);
    for (const kind of COPIED_KINDS) assert.deepEqual(await rig.capi.objects.names(kind), sorted(Object.keys(sizes)));
    assertUntouched((await rig.up(pools(image))).record);
  });

  test.step("replaces exactly the node that is named", async () => {
    const [doomed, ...others] = rig.workers();
    await rig.sandbox.referee.start();
    const args = ["replace", doomed.node, "--yes", "--stack", rig.stack.name];
    const env = { ...rig.commandEnv, ...rig.stack.variables };
    const { record } = await rig.judge(startCommand(rig, args, { env, cwd: rig.stack.folder }));
    assert.deepEqual([record.serversRequested, record.removals.length], [1, 1]);
    assert.ok(others.every(({ id }) => serverIds().includes(id)) && !serverIds().includes(doomed.id));
    await rig.assertSettled("md-0", doomed.imageId, SIZE);
  });

  test.step("removes all that it made on a destroy, and leaves the adopted MachineDeployment empty", async () => {
    await rig.sandbox.cluster.api.delete("Deployment", { namespace: "default", name: "web" });
    const pods = () => rig.site.api.list("Pod", { labelSelector: "app=web" });
    await until("the workload to go", async () => (await pods()).length === 0);
    await rig.run(DESTROY);
    assert.deepEqual(rig.workers(), []);
    await until("its MachineDeployment to go", async () => Object.keys(await rig.sizes()).length === 1);
    assert.deepEqual(await rig.sizes(), { [ADOPTED.name]: 0 });
    for (const kind of COPIED_KINDS) assert.deepEqual(await rig.capi.objects.names(kind), [ADOPTED.name]);
  });
});
