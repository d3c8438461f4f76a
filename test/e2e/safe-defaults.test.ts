/** What the defaults do where only Kubernetes' own controllers, or real requests, can show it. */
import assert from "node:assert/strict";
import { ignoring } from "../sandbox/cluster/api.ts";
import { LOCAL_CLASS, LOCAL_NODE_KEY, startLocalProvisioner } from "../sandbox/cluster/local-provisioner.ts";
import { Octavia } from "../sandbox/routers/octavia.ts";
import { LISTEN_PORT, serveRouterPods } from "../sandbox/routers/router-pods.ts";
import { balanceService } from "../sandbox/routers/service-controller.ts";
import { sendTraffic } from "../sandbox/routers/traffic.ts";
import { until } from "../sandbox/until.ts";
import { daemonSet, deployment, loadBalancer, statefulSet } from "../sandbox/workloads.ts";
import { assertUntouched, assertWhole, pool, sorted, UP, useRig } from "../support/e2e.ts";

const SIZE = 2;
const BOUNDS = { maxServers: 2 * SIZE, minReadyNodes: SIZE, proveFirst: true };
const inDefault = (name) => ({ namespace: "default", name });

describe("default settings", () => {
  const octavia = new Octavia();
  const rig = useRig({ extensions: [octavia.extension] });
  let api;
  let cleanUps = [];
  afterEach(async () => {
    for (const cleanUp of cleanUps.toReversed()) await cleanUp();
    cleanUps = [];
  });

  const workers = (image, rollout = {}) => ({ workers: pool(image, SIZE, { adopt: "default-worker", rollout }) });
  const nodes = () => sorted(rig.workers().map(({ node }) => node));

  /** Resolves with the id of the image "new". */
  async function adopt(workloads) {
    await rig.begin({ groups: [{ name: "default-worker", size: SIZE }], workloads });
    api = rig.sandbox.cluster.api;
    await rig.up(workers(rig.scenario.imageId));
    return rig.sandbox.cloud.addImage({ name: "new" });
  }

  it("move a single replica with no downtime while GitOps keeps resetting its count", async () => {
    // The successor starts more slowly than GitOps resets, so a raised count would never last long enough.
    const app = deployment("app", { budget: { minAvailable: 1 }, annotations: { "sandbox/start-ms": "3000" } });
    const image = await adopt(app);
    const generation = async () => (await api.get("Deployment", inDefault("app"))).metadata.generation;
    const before = await generation();
    const reset = () => api.patch("Deployment", inDefault("app"), { spec: { replicas: 1 } }).catch(ignoring(404));
    const gitOps = setInterval(reset, 2000);
    cleanUps.push(() => clearInterval(gitOps));

    const { record } = await rig.upAsPlanned(workers(image), { limits: { ...BOUNDS, singletonsStayUp: true } });
    const { lowestReady, evictions } = record.workloads["default/app"];
    assert.deepEqual({ lowestReady, evictions }, { lowestReady: 1, evictions: 1 });
    assert.equal(await generation(), before);
    await rig.assertSettled("workers", image, SIZE);
  });

  it("keep single replicas serving under a quota that admits no new pod, and name the quota", async () => {
    const image = await adopt(["api", "auth", "mail"].map((name) => deployment(name)));
    const pods = async () => (await api.list("Pod")).map(({ metadata: { uid, labels } }) => ({ uid, labels }));
    const before = await pods();
    // A quota on memory admits only pods that request some, and these request none.
    const quota = {
      kind: "ResourceQuota",
      metadata: inDefault("frugal"),
      spec: { hard: { "requests.memory": "8Gi" } },
    };
    await api.apply(quota);
    await until("the quota to be in force", async () => (await api.get(quota.kind, quota.metadata)).status?.used);

    const limits = { ...BOUNDS, singletonsStayUp: true, allowLeftovers: true };
    const { output, record } = await rig.upAsPlanned(workers(image, { readyTimeout: "10s" }), { fails: true, limits });
    assert.match(output, /error: [^]*quota.*\bfrugal\b/i);
    assertWhole(record);
    assert.deepEqual([record.evictions, record.removals, record.releasedPods, await pods()], [[], [], [], before]);

    await api.delete(quota.kind, quota.metadata);
    await rig.configure(workers(image));
    await rig.judge(rig.start(UP), { limits: { ...limits, allowLeftovers: false } });
    await rig.assertSettled("workers", image, SIZE);
  });

  it("refuse to lose local volumes, and with consent move one replica at a time", async () => {
    const image = await adopt([]);
    cleanUps.push(await startLocalProvisioner(api));
    await rig.sandbox.deploy(statefulSet("db", { replicas: 3, storageClass: LOCAL_CLASS }));

    const refusal = await rig.upAsPlanned(workers(image, { maxSurge: 1 }), { fails: true });
    assert.equal(refusal.plan.verdict, "blocked");
    for (const ordinal of [0, 1, 2]) assert.match(refusal.output, new RegExp(`default/data-db-${ordinal}`));
    assert.match(refusal.output, /discardLocalData/);
    assertUntouched(refusal.record);

    const discardLocalData = ["default/data-db-*"];
    const limits = { ...BOUNDS, maxServers: SIZE + 1, discardLocalData, keptKeys: [LOCAL_NODE_KEY] };
    const { record } = await rig.upAsPlanned(workers(image, { maxSurge: 1, discardLocalData }), { limits });
    const { lowestReady, ready } = record.workloads["default/db"];
    assert.deepEqual({ lowestReady, ready }, { lowestReady: 2, ready: 3 });
    assert.equal(record.dataLost.length, 3);
    await rig.assertSettled("workers", image, SIZE);
  });

  describe("with a LoadBalancer Service that has no hook and no health monitor", () => {
    const PORT = 30080;
    let image;
    let backends;

    // A DaemonSet stands in for kube-proxy, which answers on every node that is Ready.
    beforeEach(async () => {
      const { cluster, servers } = rig.sandbox;
      const proxy = daemonSet("proxy", { annotations: { [LISTEN_PORT]: String(PORT) } });
      image = await adopt([proxy, loadBalancer("proxy", { nodePort: PORT })]);
      cleanUps.push(serveRouterPods(cluster, servers));
      const { balancer, stop } = await balanceService(cluster, octavia, inDefault("proxy"));
      cleanUps.push(stop);
      [backends] = balancer.pools;
    });
    const untilMembersAreTheNodes = () =>
      until("the members to be the nodes", () => {
        const names = rig.sandbox.cluster.nodes.list().map(({ metadata }) => metadata.name);
        return String(sorted(backends.members.map(({ name }) => name))) === String(sorted(names));
      });

    it("take each old node out before its server goes, and let each new one in", async () => {
      const blue = rig.workers();
      const removedAsMembers = [];
      const onRemoving = ({ name, address }) => {
        if (backends.members.some((member) => member.address === address)) removedAsMembers.push(name);
      };
      rig.sandbox.servers.on("removing", onRemoving);
      cleanUps.push(() => rig.sandbox.servers.off("removing", onRemoving));

      const { record } = await rig.upAsPlanned(workers(image, { deregistrationDelay: "3s" }), { limits: BOUNDS });
      assert.deepEqual([record.removals.length, removedAsMembers], [blue.length, []]);
      await untilMembersAreTheNodes();
      const traffic = sendTraffic(backends.url);
      cleanUps.push(() => traffic.stop());
      await until("answers from the new nodes", () => nodes().every((node) => traffic.answered[node]));
      assert.deepEqual(traffic.failures, []);
    });

    it("keep out nodes that never get Ready, and the old ones in", async () => {
      const blue = nodes();
      const broken = rig.sandbox.cloud.addImage({ name: "broken", behaviour: { node: "not-ready" } });
      // This is longer than the referee's grace, so that a node which nobody excludes is caught.
      const config = workers(broken, { bootTimeout: "12s" });
      const { output, record } = await rig.up(config, { fails: true, limits: BOUNDS });
      assert.match(output, /was not proven within/);
      assert.deepEqual([record.serversRequested, nodes()], [SIZE, blue]);
      await untilMembersAreTheNodes();
    });
  });
});
