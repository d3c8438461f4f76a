import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { stringify } from "yaml";
import { parseInstallation } from "../../src/agent/install/installation.ts";
import { agentManifests } from "../../src/agent/install/manifests.ts";
import { startHeat } from "../sandbox/heat/index.ts";
import { NodeStack } from "../sandbox/heat/stack.ts";
import { startSandbox } from "../sandbox/index.ts";
import { bootByHand } from "../sandbox/nova-scenario.ts";
import { violations } from "../sandbox/referee/index.ts";
import { until } from "../sandbox/until.ts";
import { deployment } from "../sandbox/workloads.ts";
import { story } from "../support/independence.ts";

const COMMAND = join(import.meta.dirname, "../../dist/cli/main.js");
const PATIENCE_MS = 120_000;
const NODES = ["edge-node-0", "edge-node-1", "edge-node-2"];
const KEPT = NODES.slice(0, 2);
const WEB = { replicas: 4, budget: { maxUnavailable: 1 } };

const ACCOUNT = "/api/v1/namespaces/node-rollout/serviceaccounts/node-rollout-agent";

const nodesOf = (records) => records.map(({ node }) => node).sort();

describe("the agent beside the real Heat", function () {
  this.timeout(400_000);
  let sandbox, heat, stack, agent, newImage, firstToken;
  let log = "";

  /** Only the account and the roles that the manifests give an agent with nothing but a heat section. */
  async function grantRights() {
    const spec = { cloud: "any", heat: { stacks: ["edge"] } };
    const manifests = agentManifests(parseInstallation({ spec, image: "any", cloudSecret: "any" }));
    for (const manifest of manifests.filter(({ kind }) => /Namespace|Account|Role/.test(kind))) {
      await sandbox.cluster.api.apply(manifest);
    }
    await writeFile(join(sandbox.dir, "ca.crt"), sandbox.cluster.endpointOf("guest-1").ca);
  }

  /** The token is valid for as long as the Secret of this name exists. */
  async function mountToken(name) {
    const { api } = sandbox.cluster;
    const secret = { apiVersion: "v1", kind: "Secret" };
    await api.apply({ ...secret, metadata: { namespace: "node-rollout", name } });
    const { status } = await api.request("POST", `${ACCOUNT}/token`, { spec: { boundObjectRef: { ...secret, name } } });
    await writeFile(join(sandbox.dir, "token.new"), status.token);
    await rename(join(sandbox.dir, "token.new"), join(sandbox.dir, "token"));
    return status.token;
  }

  async function isValid(token) {
    const path = "/apis/authentication.k8s.io/v1/tokenreviews";
    return (await sandbox.cluster.api.request("POST", path, { spec: { token } })).status.authenticated === true;
  }

  async function startAgent(settings = {}) {
    const spec = join(sandbox.dir, "agent.yaml");
    const section = { stacks: ["edge"], stackHooks: "install", pollInterval: "1s", ...settings };
    await writeFile(spec, stringify({ heat: section }));
    const { hostname, port } = new URL(sandbox.cluster.endpointOf("guest-1").url);
    const inPod = { ...sandbox.cloud.env, KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port };
    const flags = ["--spec", spec, "--listen", "127.0.0.1:0", "--service-account-dir", sandbox.dir];
    agent = spawn(process.execPath, [COMMAND, "agent", ...flags], {
      // The variable must not let a node go undrained.
      env: { PATH: process.env.PATH, HOME: sandbox.dir, NODE_ROLLOUT_ON_DELETE: "force", ...inPod },
      cwd: sandbox.dir,
    });
    for (const stream of [agent.stdout, agent.stderr]) {
      stream.on("data", (text) => {
        log += text;
        if (process.env.E2E_VERBOSE) process.stdout.write(text);
      });
    }
  }

  async function stopAgent() {
    if (agent?.exitCode !== null) return;
    agent.kill("SIGTERM");
    await once(agent, "exit");
  }

  async function logged(pattern) {
    await until(`the agent to log ${pattern}`, () => pattern.test(log) || agent.stderr.closed, PATIENCE_MS);
    assert.match(log, pattern);
  }

  const ledger = () => sandbox.cluster.api.get("ConfigMap", { namespace: "kube-system", name: "node-rollout.heat" });
  const nodeNames = async () => (await sandbox.cluster.api.list("Node")).map(({ metadata }) => metadata.name).sort();

  async function judge(limits = {}) {
    await stack.untilComplete();
    await until("the last turn to end", async () => !(await ledger()), PATIENCE_MS).catch((error) =>
      assert.fail(`${error.message}\n${log}`),
    );
    const record = await sandbox.referee.record();
    assert.deepEqual(violations(record, limits), [], log);
    assert.doesNotMatch(log, /secret-key|answered 403|^\s+at \S.*:\d+/m);
    return record;
  }

  before(async () => {
    sandbox = await startSandbox({ magnum: false });
    heat = await startHeat(sandbox);
    // As in a real cluster, a Node goes on saying Ready while its server is rebuilt.
    const timing = { bootMs: 200, podStartMs: 100, podStopMs: 50, nodeLostMs: 50_000 };
    await sandbox.novaScenario({ joinToken: "", timing });
    newImage = sandbox.cloud.addImage({ name: "new", behaviour: { node: "not-ready" } });
    stack = await NodeStack.create(heat, "edge", { number_of_minions: 3, minion_image: "old" });
    await sandbox.deploy([deployment("web", WEB)]);
    await grantRights();
    firstToken = await mountToken("first");
  });

  async function startNewRecord() {
    log = "";
    await sandbox.referee.start();
  }

  after(async () => {
    await stopAgent();
    await heat?.stop();
    await sandbox?.stop();
  });

  const test = story("installs its hooks, drains for each kind of update, and removes them", {
    beforeStep: startNewRecord,
  });

  test.step("refuses a path that leads to no resource, before it changes the stack", async () => {
    await startAgent({ servers: ["workers/*/server"] });
    await logged(/heat\.servers: matches nothing in stack edge, whose resources are kube_minions/);
    await stopAgent();
    assert.equal((await stack.status()).stack_status, "CREATE_COMPLETE");
  });

  test.step("installs its hooks, and drains nothing for that update", async () => {
    await startAgent({ warnBefore: "50m" });
    await logged(/Began an update of stack edge/);
    const { evictions, interruptions } = await judge();
    for (const node of NODES) await logged(new RegExp(`the update changes nothing on ${node}`));
    assert.deepEqual([evictions, interruptions], [[], []]);
    assert.doesNotMatch(log, /Draining/);
  });

  test.step("warns of the timeout while a budget holds the drain before a scale-down, and then removes the Node", async () => {
    const { api, kubelets } = sandbox.cluster;
    const offer = (name) => api.patch("Node", { name }, { metadata: { labels: { db: "yes" } } });
    await offer(NODES[2]);
    const spec = { nodeSelector: { db: "yes" } };
    await sandbox.deploy([deployment("db", { replicas: 2, budget: { maxUnavailable: 1 }, spec })]);
    await Promise.all(NODES.map(offer));
    const slow = kubelets.holdReady(({ metadata }) => metadata.name.startsWith("db-"));
    await sandbox.referee.start();

    await stack.update({ number_of_minions: 2 }, { timeout_mins: 30 });
    await logged(/Stack edge times out in \d+m.*the drain of node edge-node-2: .*default\/db/);
    assert.equal(sandbox.serverOf(NODES[2]).deleting, false);
    slow.release();

    const { removals, evictions } = await judge();
    assert.deepEqual(nodesOf(removals), [NODES[2]]);
    assert.deepEqual([...new Set(nodesOf(evictions))], [NODES[2]]);
    assert.deepEqual(await nodeNames(), KEPT);
  });

  test.step("drains each node for a new image, and waits for one that is not back, even when restarted", async () => {
    await stack.update({ minion_image: "new" }, { timeout_mins: 30 });
    await logged(/node edge-node-\d is drained/);
    await stopAgent();
    log = "";
    await startAgent({ warnBefore: "50m", rollout: { bootTimeout: "1s" } });
    await logged(/Stack edge times out .* (to be a Ready node|to restart)/);
    await logged(/Node edge-node-\d is not back after 1s/);
    const rebuilt = (await sandbox.referee.record()).interruptions;
    assert.equal(rebuilt.length, 1);

    Object.assign(sandbox.cloud.compute.inventory.resolveImage("new"), { behaviour: {} });
    sandbox.servers.stage(rebuilt[0].serverId, { node: undefined });
    sandbox.servers.reboot(rebuilt[0].serverId);
    const { interruptions, evictions } = await judge({ minReadyNodes: 1 });
    assert.deepEqual(nodesOf(interruptions.filter(({ action }) => action === "rebuild")), KEPT);
    assert.deepEqual([...new Set(nodesOf(evictions))], KEPT);
    for (const node of KEPT) assert.equal(sandbox.serverOf(node).imageId, newImage);
  });

  test.step("drains a server that is replaced, and opens the Node that its successor takes over, as its token rotates", async () => {
    await mountToken("second");
    await sandbox.cluster.api.delete("Secret", { namespace: "node-rollout", name: "first" });
    await stack.update({ boot_script: "join again" });
    assert.deepEqual(nodesOf((await judge()).removals), KEPT);
    // So that the same process has to do what follows with the second.
    await until("the first token to be refused", async () => !(await isValid(firstToken)), PATIENCE_MS);
  });

  test.step("drains before a deployment whose hidden input changes, and keeps a cordon that is not its own", async () => {
    const { api } = sandbox.cluster;
    bootByHand(sandbox.cloud.compute, { name: "spare", imageId: "old", nodeLabels: { db: "yes" } });
    await until("the spare node", async () => (await nodeNames()).includes("spare"));
    await api.patch("Node", { name: NODES[1] }, { spec: { unschedulable: true } });
    await sandbox.deploy([deployment("probe", { spec: { nodeSelector: { "kubernetes.io/hostname": "spare" } } })]);
    await sandbox.referee.start();

    await stack.update({ service_key: "second-secret-key" });
    const { interruptions, evictions } = await judge();
    assert.deepEqual(interruptions, []);
    assert.ok(evictions.length >= 6);
    assert.equal(log.match(/as Heat runs upgrade_kubernetes_deployment on it/g).length, 2);
    assert.equal((await api.get("Node", { name: NODES[1] })).spec.unschedulable, true);
  });

  test.step("keeps a node closed after a deployment that has yet to reboot it", async () => {
    const { api } = sandbox.cluster;
    await api.patch("Node", { name: NODES[1] }, { spec: { unschedulable: false } });
    await sandbox.referee.start();
    await stack.update({ ostree_commit: "abc" });
    const waiting = new Set(KEPT);
    while (waiting.size > 0) {
      const pattern = new RegExp(`Waiting for node (${[...waiting].join("|")}) to restart`);
      await logged(pattern);
      const [, name] = pattern.exec(log);
      waiting.delete(name);
      assert.equal((await api.get("Node", { name })).spec.unschedulable, true);
      sandbox.servers.reboot(sandbox.serverOf(name).id);
    }
    assert.deepEqual(nodesOf((await judge()).interruptions), KEPT);
  });

  test.step("takes its hooks off again", async () => {
    await stopAgent();
    await startAgent({ stackHooks: "remove" });
    await logged(/Began an update of stack edge to remove its hooks/);
    await stopAgent();
    assert.deepEqual((await judge()).evictions, []);
    assert.doesNotMatch(JSON.stringify(await heat.call("GET", `${stack.path}/environment`)), /pre-/);
  });
});
