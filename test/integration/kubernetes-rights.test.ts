import assert from "node:assert/strict";
import { connectKubernetes } from "../../src/clients/kubernetes/index.ts";
import { type BareCluster, startBareCluster } from "../sandbox/cluster/bare.ts";
import { until } from "../sandbox/until.ts";
import { deploy, deployment } from "../sandbox/workloads.ts";
import { bindRoles, rolesTo, USERS } from "../support/rights.ts";

describe("the roles in docs/reference/kubernetes.md", () => {
  let sandbox: BareCluster;
  let connection;
  before(async () => (sandbox = await startBareCluster()));
  after(async () => {
    await connection?.close();
    await sandbox.stop();
  });

  it("let nobody read Secrets, and a planner change nothing", () => {
    const rulesTo = (purpose) => rolesTo(purpose).flatMap(({ rules }) => rules);
    assert.doesNotMatch(JSON.stringify([rulesTo("plan"), rulesTo("apply")]), /secrets|\*/);
    assert.deepEqual(new Set(rulesTo("plan").flatMap(({ verbs }) => verbs)), new Set(["get", "list", "watch"]));
  });

  it("allow every call of the ports", async () => {
    const web = { name: "web", namespace: "default" };
    const scaleTargetRef = { apiVersion: "apps/v1", kind: "Deployment", name: "web" };
    const autoscaler = { kind: "HorizontalPodAutoscaler", metadata: web, spec: { scaleTargetRef, maxReplicas: 3 } };
    await bindRoles(sandbox.api, "apply");
    await sandbox.boot("one");
    await deploy(sandbox.api, [deployment("web"), autoscaler]);
    const kubeconfig = sandbox.kubeconfigOf(USERS.apply);
    connection = await connectKubernetes({ kubeconfig, env: {}, signal: new AbortController().signal, identity: "me" });
    const { cluster, journal, lock, control, controlClient, eventRecorders } = connection;
    await journal.readAll();

    await cluster.watch(() => undefined, assert.fail);
    await lock.acquire({ onWait: assert.fail, onChange: () => undefined });
    for (const text of ["created", "patched"]) await journal.write("workers", text);
    const { node, pods } = (await cluster.readNodes(["one"])).get("one");
    assert.equal((await cluster.readPod(pods[0])).uid, pods[0].uid);
    await cluster.releasePod(pods[0], web, "workers");
    await until("the second pod", () => sandbox.pods.list().length === 2);
    assert.deepEqual(await cluster.evict(pods[0]), { kind: "accepted" });
    await cluster.deletePod(pods[0]);
    assert.equal((await cluster.restoreReplicas(web)).surgedFor, undefined);
    assert.deepEqual(await cluster.listVolumes(), []);
    assert.ok(Array.isArray(await cluster.listDaemonSets()));
    let commands;
    await control.watch((latest) => (commands = latest));
    await controlClient.sendCommand("workers", { kind: "pause", id: "1", operation: "op", by: "me" });
    await until("the command", () => commands.has("workers"));
    assert.equal((await controlClient.runner()).identity, "me");
    const view = { loadOf: () => ({ movable: new Set(pods) }), nodes: new Map([["one", node]]) };
    for (const recorder of eventRecorders) recorder.onStart?.(view);
    const nodeState = JSON.stringify({ version: 1, pool: "workers", step: "draining", since: 0 });
    view.nodes.set("one", { ...node, annotations: { "node-rollout/mark": nodeState } });
    await control.onOutcome("workers", { kind: "held" });
    assert.equal((await controlClient.commands()).size, 1);
    for (const recorder of eventRecorders) await recorder.onOutcome?.("workers", { kind: "done" });
    assert.equal((await controlClient.commands()).size, 0);
    await until("the Event", async () => /RolloutDraining/.test(await cluster.events({ kind: "Node", name: "one" })));
    await cluster.patchNode(await cluster.patchNode(node, { cordoned: true }), { cordoned: false });
    await cluster.deleteNode(node);
    await journal.remove("workers");
    await lock.release();
    assert.equal(await sandbox.api.get("Lease", { name: "node-rollout", namespace: "kube-system" }), undefined);
  });
});
