/** The agent beside Cluster API's real manager, with exactly the documented rights and no OpenStack credentials. */
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { runAgent } from "../../src/agent/controller/index.ts";
import { parseInstallation } from "../../src/agent/install/installation.ts";
import { agentManifests } from "../../src/agent/install/manifests.ts";
import { violations } from "../sandbox/referee/index.ts";
import { createHealthCheck } from "../sandbox/cluster-api/manifests.ts";
import { until } from "../sandbox/until.ts";
import { deployment } from "../sandbox/workloads.ts";
import { useClusterApiRig } from "../support/cluster-api.ts";
import { assertWhole } from "../support/e2e.ts";
import { story } from "../support/independence.ts";
import { bindRoles, USERS } from "../support/rights.ts";

const HOOK = "pre-drain.delete.hook.machine.cluster.x-k8s.io/node-rollout";
const SKIP_DRAIN = { "machine.cluster.x-k8s.io/exclude-node-draining": "node-rollout" };
const WORKERS = "prod-md-0";
const ACCOUNT = "/api/v1/namespaces/node-rollout/serviceaccounts/node-rollout-agent";
const LOCK = { namespace: "kube-system", name: "node-rollout" };
const GUIDE = readFileSync(new URL("../../docs/guides/agent.md", import.meta.url), "utf8");

describe("the agent beside Cluster API v1beta2", () => {
  const rig = useClusterApiRig("v1beta2");
  let stopAgent, log;
  const api = () => rig.sandbox.cluster.api;
  const machines = () => rig.capi.objects.list("Machine");
  const hooked = async () => (await machines()).filter(({ metadata }) => metadata.annotations?.[HOOK]);
  const untilHooked = () => until("the hooks", async () => (await hooked()).length === (await machines()).length);
  const untilGone = (name) =>
    until(`Machine ${name} to go`, async () => !(await rig.capi.objects.get("Machine", name)));
  const logged = (pattern) => until(`the agent to log ${pattern}`, () => pattern.test(log));
  const drainedFile = () => join(rig.sandbox.dir, "drained");

  function installationOf(spec = {}) {
    const hooks = { postDrain: [{ run: ["sh", "-c", `echo "$NODE_ROLLOUT_NODE" >> ${drainedFile()}`] }] };
    const managementKubeconfig = rig.management.kubeconfigOf(USERS.plan);
    const own = { cluster: rig.capi.cluster, managementKubeconfig, clusterApi: { pollInterval: "500ms", hooks } };
    return parseInstallation({ image: "agent", cloudSecret: "own", spec: { ...own, ...spec } });
  }

  async function install(spec = {}) {
    for (const manifest of agentManifests(installationOf(spec))) await api().apply(manifest);
  }

  /** Runs a replica in this process, with its pod's variables and service account. Stopping it stands for SIGTERM. */
  async function startAgent(spec = {}) {
    const { dir, cluster } = rig.sandbox;
    const installation = installationOf(spec);
    const { url, ca } = cluster.endpointOf("guest-1");
    writeFileSync(join(dir, "token"), (await api().request("POST", `${ACCOUNT}/token`, { spec: {} })).status.token);
    writeFileSync(join(dir, "ca.crt"), ca);
    const [container] = agentManifests(installation).find(({ kind }) => kind === "Deployment").spec.template.spec
      .containers;
    const env = {
      ...Object.fromEntries(container.env.map(({ name, value }) => [name, value.replace(/^\//, `${dir}/`)])),
      ...{
        PATH: process.env.PATH,
        KUBERNETES_SERVICE_HOST: new URL(url).hostname,
        KUBERNETES_SERVICE_PORT: new URL(url).port,
      },
    };
    const stopping = new AbortController();
    log = "";
    const running = runAgent({
      ...{
        config: installation.config,
        release: "test",
        env,
        cwd: dir,
        serviceAccountDir: dir,
        signal: stopping.signal,
      },
      ...{ listen: { host: "127.0.0.1", port: 0 }, intervalMs: 500 },
      log(_level, text, reason = "") {
        log += `${text} ${reason}\n`;
        if (process.env.E2E_VERBOSE) console.log(text, reason);
      },
    });
    stopAgent = () => (stopping.abort(), running.catch(() => undefined));
    await Promise.race([running, logged(/Watching the Machines/)]);
  }

  /** Waits until the control plane's Machine and two workers run, each with a hook and a Node that takes pods. */
  async function untilReplaced() {
    const isRunning = ({ status }) => status?.phase === "Running";
    await until("the replacement", async () => (await hooked()).filter(isRunning).length === 3);
    const takesPods = ({ spec }) => !spec.taints?.length;
    await until("its Node", async () => (await api().list("Node")).filter(takesPods).length === 2);
  }

  async function untilNoRecordIsLeft() {
    const isRecord = ({ metadata }) => /^node-rollout(-guard-|\.cluster-api)/.test(metadata.name);
    const records = async () => (await api().list("ConfigMap", { namespace: "kube-system" })).filter(isRecord);
    await until("the ledger and the journals to go", async () => (await records()).length === 0);
  }

  afterEach(() => stopAgent?.());

  const test = story("drains the Machines that others delete, and leaves no hook behind");

  test.step("refuses missing rights, a wrong management cluster and a wrong Cluster, and hooks nothing", async () => {
    const workloads = [deployment("web", { replicas: 4 }), deployment("single")];
    rig.capi = await rig.management.scenario(rig.sandbox, { deployments: [{ name: WORKERS, size: 4 }], workloads });
    await install();
    await assert.rejects(
      startAgent(),
      /lacks rights in namespace \S+: get on clusters, list on machines, patch on machines/,
    );
    const role = parse(/```yaml\n( +apiVersion: rbac.*?) +```/s.exec(GUIDE)[1]);
    role.metadata.namespace = rig.capi.objects.namespace;
    await bindRoles(rig.management.api, "plan", [role]);
    const managementKubeconfig = rig.sandbox.cluster.kubeconfig;
    await assert.rejects(startAgent({ managementKubeconfig }), /managementKubeconfig: leads to \S+, which has no/);
    await assert.rejects(
      startAgent({ cluster: `${rig.capi.cluster}2` }),
      /has no Cluster \S+prod2.*nodes belong to \S+prod\./,
    );
    const spec = { paused: true, infrastructureRef: rig.capi.objects.reference("OpenStackCluster", "other") };
    await rig.capi.objects.create("Cluster", { metadata: { name: "other" }, spec });
    await assert.rejects(startAgent({ cluster: `${rig.capi.objects.namespace}/other` }), /no Machine of Cluster/);
    assert.deepEqual(await hooked(), []);
  });

  test.step("hooks every Machine, and the hooks outlast a restart and Cluster API's own apply", async () => {
    await startAgent();
    await untilHooked();
    await stopAgent();
    const template = { metadata: { annotations: { team: "shop" } } };
    await rig.capi.objects.patch("MachineDeployment", WORKERS, { spec: { template } });
    const annotated = async () => (await machines()).filter(({ metadata }) => metadata.annotations?.team);
    await until("the template's annotation to reach the Machines", async () => (await annotated()).length === 4);
    assert.equal((await hooked()).length, 5);
  });

  test.step("drains a scale-down by two with no outage, and goes on after its own pod is stopped", async () => {
    const [{ spec }] = await api().list("Pod", { namespace: "default", labelSelector: "app=single" });
    const doomed = [spec.nodeName, rig.workers().find(({ node }) => node !== spec.nodeName).node].sort();
    const annotations = { "cluster.x-k8s.io/delete-machine": "yes" };
    for (const name of doomed) await rig.capi.objects.patch("Machine", name, { metadata: { annotations } });
    await rig.sandbox.referee.start();
    await rig.capi.objects.patch("MachineDeployment", WORKERS, { spec: { replicas: 2 } });
    await startAgent();
    await until("a cordon", async () => (await api().list("Node")).some((node) => node.spec.unschedulable));
    await stopAgent();
    await startAgent();
    for (const name of doomed) await untilGone(name);
    await untilNoRecordIsLeft();
    const record = await rig.sandbox.referee.record();
    assert.deepEqual(violations(record, { singletonsStayUp: true }), [], log);
    assertWhole(record);
    assert.deepEqual([...new Set(readFileSync(drainedFile(), "utf8").trim().split("\n"))].sort(), doomed);
    assert.doesNotMatch(log, /answered 403/);
  });

  test.step("lets a Machine that a pool has drained go while its own drain waits for the lock", async () => {
    const { node } = rig.workers()[0];
    const renew = () => {
      const renewTime = new Date().toISOString().replace("Z", "000Z");
      return api().apply({ kind: "Lease", metadata: LOCK, spec: { holderIdentity: "a pool's rollout", renewTime } });
    };
    await renew();
    await rig.capi.objects.delete("Machine", node);
    await until("its drain to start", async () => (await renew()) && log.includes(`Draining node ${node}`));
    await rig.capi.objects.patch("Machine", node, { metadata: { annotations: SKIP_DRAIN } });
    await until("it to go", async () => (await renew()) && !(await rig.capi.objects.get("Machine", node)));
    assert.match(log, new RegExp(`Removed the hook of Machine ${node}: it is excluded`));
    await untilNoRecordIsLeft();
    await api().delete("Lease", LOCK);
  });

  test.step("removes the journal of a drain whose Machine was let go halfway", async () => {
    await untilReplaced();
    const slow = { annotations: { "sandbox/stop-ms": "600000" }, spec: { terminationGracePeriodSeconds: 600 } };
    await rig.sandbox.deploy(deployment("slow", slow));
    const [{ metadata, spec }] = await api().list("Pod", { namespace: "default", labelSelector: "app=slow" });
    await rig.capi.objects.delete("Machine", spec.nodeName);
    await until("its pod to be evicted", async () => (await api().get("Pod", metadata)).metadata.deletionTimestamp);
    await rig.capi.objects.patch("Machine", spec.nodeName, { metadata: { annotations: SKIP_DRAIN } });
    await untilGone(spec.nodeName);
    await untilNoRecordIsLeft();
  });

  test.step("holds a Machine for its data, and meanwhile lets a health check replace a dead one", async () => {
    await untilReplaced();
    await rig.sandbox.deploy(deployment("files", { hostPaths: [{ path: "/srv/files" }] }));
    const [{ spec }] = await api().list("Pod", { namespace: "default", labelSelector: "app=files" });
    const dead = rig.workers().find(({ node }) => node !== spec.nodeName);
    await rig.capi.objects.delete("Machine", spec.nodeName);
    await logged(/is not drained.*\/srv\/files.* LocalData/s);
    await createHealthCheck(rig.capi.objects, WORKERS, 1);
    rig.sandbox.servers.cutOff(dead.id);
    await logged(new RegExp(`Removed the hook of Machine ${dead.node}: .* NodeUnreachable`));
    await untilGone(dead.node);
    assert.ok((await hooked()).some(({ metadata }) => metadata.name === spec.nodeName));
    assert.ok(rig.workers().some(({ node }) => node === spec.nodeName));
  });

  test.step("removes the hooks when the section leaves the spec", async () => {
    await install({ clusterApi: undefined, cloud: "any", heat: {} });
    await stopAgent();
    assert.deepEqual(await hooked(), [], log);
  });

  test.step("removes the hooks when the manifests are deleted, although its own rights go first", async () => {
    await install();
    await startAgent();
    await until("a hook", async () => (await hooked()).length > 0);
    for (const { kind, metadata } of agentManifests(installationOf())) await api().delete(kind, metadata);
    await stopAgent();
    assert.deepEqual(await hooked(), [], log);
  });
});
