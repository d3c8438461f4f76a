/** Parking and restoring, against the real API server and controller manager. */
import assert from "node:assert/strict";
import { createControllerPort } from "../../src/clients/kubernetes/autoscalers/index.ts";
import { connectKubernetes } from "../../src/clients/kubernetes/index.ts";
import { startBareCluster } from "../sandbox/cluster/bare.ts";
import { AUTOSCALER, autoscaler, HEALER, healer } from "../sandbox/controllers/index.ts";
import { until } from "../sandbox/until.ts";
import { deploy, deployment } from "../sandbox/workloads.ts";

const TO_GREEN = { from: ["blue"], to: { group: "green", range: { min: 2, max: 8 } } };

describe("the controller port", () => {
  const connections = [];
  let sandbox;

  /** Each connection knows only what is stored, as after a kill. */
  async function connect(kubeconfig = sandbox.kubeconfig) {
    const signal = new AbortController().signal;
    connections.push(await connectKubernetes({ kubeconfig, env: {}, signal, identity: "me" }));
    return connections.at(-1);
  }
  const port = async (kubeconfig) => (await connect(kubeconfig)).controllers;
  const scaler = () => sandbox.api.get("Deployment", AUTOSCALER);
  const replicas = async () => (await scaler()).spec.replicas;
  const scaleTo = (count) => sandbox.api.patch("Deployment", AUTOSCALER, { spec: { replicas: count } });
  const systemPods = () => sandbox.api.list("Pod", { namespace: "kube-system" });
  const install = () => deploy(sandbox.api, [autoscaler("--nodes=1:5:blue"), healer()]);

  async function guest(user, rules) {
    const metadata = { name: user };
    const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: user };
    await sandbox.api.apply({ kind: "ClusterRole", metadata, rules });
    await sandbox.api.apply({
      kind: "ClusterRoleBinding",
      metadata,
      roleRef,
      subjects: [{ kind: "User", name: user }],
    });
    const controllers = await port(sandbox.kubeconfigOf(user));
    await until("the role to apply", () =>
      controllers.release("none", undefined).then(
        () => true,
        () => false,
      ),
    );
    return controllers;
  }

  before(async () => (sandbox = await startBareCluster()));
  beforeEach(async () => {
    await sandbox.reset();
    await sandbox.boot("master", { nodeLabels: { "node-role.kubernetes.io/control-plane": "" } });
  });
  after(async () => {
    await Promise.all(connections.map((connection) => connection.close()));
    await sandbox?.stop();
  });

  it("returns once no pod runs, and leaves nothing behind but the new group's name", async () => {
    await install();
    const before = await sandbox.api.get("DaemonSet", HEALER);
    sandbox.timing.podStopMs = 500;
    assert.deepEqual(await (await port()).park("workers"), [
      "Deployment kube-system/cluster-autoscaler",
      "DaemonSet kube-system/magnum-auto-healer",
    ]);
    assert.deepEqual(await systemPods(), []);
    await (await port()).park("workers");
    await (await port()).release("workers", TO_GREEN);

    await until("both to run", async () => (await systemPods()).length === 2);
    const commands = (await systemPods()).flatMap(({ spec }) => spec.containers[0].command ?? []);
    assert.deepEqual(commands, ["./cluster-autoscaler", "--cloud-provider=magnum", "--nodes=2:8:green"]);
    assert.deepEqual((await sandbox.api.get("DaemonSet", HEALER)).spec, before.spec);
    for (const kind of ["Deployment", "ReplicaSet", "DaemonSet"]) {
      assert.doesNotMatch(
        JSON.stringify(await sandbox.api.list(kind)),
        /node-rollout\/parked|"manager":"node-rollout"/,
      );
    }
  });

  it("is restored by the last pool to let go, and waits for no pool that has lost its journal", async () => {
    await install();
    const { controllers, journal } = await connect();
    for (const pool of ["a", "b"]) await journal.write(pool, "{}");
    await Promise.all(["a", "b", "renamed"].map((pool) => controllers.park(pool)));
    for (let times = 0; times < 2; times++) await controllers.release("a", TO_GREEN);
    assert.equal(await replicas(), 0);
    await controllers.release("b", undefined);
    assert.equal(await replicas(), 1);
    assert.ok((await scaler()).spec.template.spec.containers[0].command.includes("--nodes=2:8:green"));
  });

  it("keeps the owner's count: 0 from before, and any that was set meanwhile", async () => {
    await install();
    const controllers = await port();
    const around = async (meanwhile) => {
      await controllers.park("workers");
      await meanwhile?.();
      await controllers.release("workers", undefined);
      return replicas();
    };
    await scaleTo(0);
    assert.equal(await around(), 0);
    assert.equal(await around(() => scaleTo(2)), 2);
    assert.equal(await around(() => scaleTo(3).then(() => controllers.park("workers"))), 3);
  });

  it("lists what is parked and for whom, and an autoscaler that cannot be handed a new group", async () => {
    await deploy(sandbox.api, [autoscaler("--nodes=1:5:$(GROUP)")]);
    const controllers = await port();
    const [hidden] = await controllers.list();
    assert.deepEqual([hidden.shouldPark, hidden.parked], [true, undefined]);
    assert.match(hidden.blockedReason, /cannot be pointed at a new generation/);

    await install();
    await controllers.park("workers");
    const holders = async () =>
      (await controllers.list()).map(({ parked, blockedReason }) => blockedReason ?? parked?.pools);
    assert.deepEqual(await holders(), [["workers"], ["workers"]]);
    await scaleTo(1);
    assert.deepEqual(await holders(), [undefined, ["workers"]]);
  });

  it("names a pod that does not stop", async () => {
    await install();
    sandbox.timing.podStopMs = 60_000;
    const impatient = createControllerPort((await connect()).api, 0);
    await assert.rejects(impatient.park("workers"), /cluster-autoscaler was parked .* ago, but/);
    await until("the pod to be named", () =>
      impatient.park("workers").catch(({ message }) => /its pod cluster-autoscaler-\S+ still runs/.test(message)),
    );
  });

  it("needs only the right to list where there is no controller, and names the right where there is", async () => {
    const lists = { apiGroups: ["apps", ""], resources: ["deployments", "daemonsets", "pods"], verbs: ["list"] };
    const reader = await guest("guest-1", [lists]);
    await deploy(sandbox.api, deployment("web"));
    assert.deepEqual(await reader.park("workers"), []);
    await reader.release("workers", TO_GREEN);

    await install();
    await assert.rejects(
      reader.park("workers"),
      /cluster-autoscaler adds or .*cannot patch resource "deployments".*park=false/,
    );
    const writer = await guest("guest-2", [
      lists,
      { apiGroups: ["apps"], resources: ["deployments", "daemonsets"], verbs: ["get", "patch"] },
      { apiGroups: ["apps"], resources: ["replicasets"], verbs: ["list", "patch"] },
    ]);
    await writer.park("workers");
    await writer.release("workers", TO_GREEN);
    assert.equal(await replicas(), 1);
  });
});
