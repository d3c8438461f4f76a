import assert from "node:assert/strict";
import { type BareCluster, startBareCluster } from "../sandbox/cluster/bare.ts";
import { Api, isReady, isServing } from "../sandbox/cluster/index.ts";
import { until } from "../sandbox/until.ts";
import { barePod, daemonSet, deploy, deployment, job, untilWhole, volume } from "../sandbox/workloads.ts";

describe("the sandbox's cluster", () => {
  let cluster: BareCluster;
  before(async () => (cluster = await startBareCluster({ audit: true })));
  afterEach(() => cluster.reset());
  after(() => cluster.stop());

  const ref = (name: string) => ({ name, namespace: "default" });
  const pod = (name: string) => cluster.pods.get(ref(name));
  const node = (name: string) => cluster.nodes.get({ name });
  const readiness = (name: string) => node(name)?.status?.conditions?.find(({ type }) => type === "Ready")?.status;

  it("registers a Node that describes its server, with extended resources that may come late", async () => {
    cluster.timing.extendedResourcesMs = 200;
    const versions = [];
    const unsubscribe = cluster.nodes.subscribe((seen) => versions.push(seen));
    const flavor = { id: "g", name: "g1", vcpus: 8, ramMiB: 1024, resources: { "nvidia.com/gpu": "1" } };
    const taint = { key: "gpu", value: "yes", effect: "NoSchedule" };
    const server = await cluster.boot("gpu", { flavor, zone: "b", nodeLabels: { tier: "gpu" }, nodeTaints: [taint] });
    await until("the GPU", () => node("gpu").status.allocatable["nvidia.com/gpu"]);
    unsubscribe();

    const { metadata, spec, status } = node("gpu");
    assert.equal(versions[0].status.allocatable["nvidia.com/gpu"], undefined);
    assert.deepEqual(spec, { providerID: `openstack:///${server.id}`, taints: [taint] });
    assert.equal(metadata.labels.tier, "gpu");
    assert.equal(metadata.labels["topology.cinder.csi.openstack.org/zone"], "b");
    assert.equal(status.allocatable.cpu, "8");
    assert.equal(status.nodeInfo.kubeletVersion, cluster.version);
  });

  it("holds pods back until released, and lets a Job finish", async () => {
    await cluster.boot("one");
    const hold = cluster.kubelets.holdReady(({ metadata }) => metadata.labels.app === "web");
    const web = deployment("web", { replicas: 2 });
    await deploy(cluster.api, [web, job("report", { runMs: 50 })], { wait: false });
    await until("both pods to be held", () => hold.held().length === 2);
    await until("the Job to succeed", async () => (await cluster.api.get("Job", ref("report"))).status.succeeded);
    assert.deepEqual(cluster.pods.list().filter(isServing), []);

    hold.release();
    await untilWhole(cluster.api, web);
  });

  it("does what a broken image says", async () => {
    cluster.timing.crashBackoffMs = 20;
    await cluster.boot("absent", { behaviour: { node: "absent" } });
    await cluster.boot("unready", { behaviour: { node: "not-ready" } });
    await cluster.boot("crashy", { behaviour: { crashes: "workloads" } });
    await deploy(cluster.api, [barePod("app"), daemonSet("net")], { wait: false });
    await until("two restarts", () => pod("app")?.status.containerStatuses?.[0].restartCount >= 2);
    const serving = await until("the DaemonSet's pod", () => cluster.pods.list().find(isServing));

    assert.equal(pod("app").status.containerStatuses[0].state.waiting.reason, "CrashLoopBackOff");
    assert.equal(serving.spec.nodeName, "crashy");
    assert.deepEqual(["absent", "unready", "crashy"].map(readiness), [undefined, "False", "True"]);
  });

  it("finishes no deletion while a kubelet is cut off", async () => {
    cluster.timing.podStopMs = 0;
    await cluster.boot("one");
    await deploy(cluster.api, barePod("app"));
    const reconnect = cluster.kubelets.cutOff("one");
    await cluster.api.evict(ref("app"));
    await until("the node and its pod to be lost", () => readiness("one") === "Unknown" && !isReady(pod("app")));
    assert.ok(pod("app").metadata.deletionTimestamp);

    reconnect();
    await until("the pod to go", () => !pod("app") && readiness("one") === "True");
  });

  it("hands a stale Node to the next server of its name, unless the cloud controller deletes it", async () => {
    const first = await cluster.boot("one");
    const { uid } = node("one").metadata;
    cluster.servers.remove(first.id, 0);
    await until("the node to be lost", () => readiness("one") === "Unknown");
    const second = await cluster.boot("one");
    assert.equal(node("one").metadata.uid, uid);
    assert.equal(node("one").spec.providerID, `openstack:///${first.id}`);

    cluster.kubelets.deleteNodesOfGoneServers = true;
    cluster.servers.remove(second.id, 0);
    await until("the Node to go", () => !node("one"));
    const third = await cluster.boot("one");
    assert.equal(node("one").spec.providerID, `openstack:///${third.id}`);
  });

  it("attaches a volume in its zone before its pod starts, and detaches it afterwards", async () => {
    await Promise.all([cluster.boot("in-a"), cluster.boot("in-b", { zone: "b" })]);
    await deploy(cluster.api, [volume("data", { zone: "b" }), barePod("db", { claims: ["data"] })]);
    const { status } = await cluster.api.get("Node", { name: "in-b" });
    assert.equal(status.volumesAttached.length, 1);
    assert.deepEqual(status.volumesInUse, [status.volumesAttached[0].name]);

    await cluster.api.evict(ref("db"));
    await until("the volume to detach", async () => (await cluster.api.list("VolumeAttachment")).length === 0);
  });

  it("lets a webhook refuse an eviction", async () => {
    await cluster.boot("one");
    await deploy(cluster.api, barePod("broker"));
    const webhook = await cluster.webhooks.add("guard", { handle: () => ({ code: 500, message: "not now" }) });
    await assert.rejects(cluster.api.evict(ref("broker")), { code: 500, message: /admission webhook.*not now/ });
    assert.equal(webhook.requests[0].name, "broker");

    await webhook.remove();
    await cluster.api.evict(ref("broker"));
  });

  it("takes a webhook down with the workload that serves it", async () => {
    await cluster.boot("one");
    await deploy(cluster.api, [barePod("guard"), barePod("app")]);
    await cluster.webhooks.add("guard", { servedBy: { app: "guard", namespace: "default" }, handle: () => undefined });
    await until("the Service to answer", () =>
      cluster.api.evict(ref("guard")).then(
        () => true,
        () => false,
      ),
    );
    await until("the webhook's pod to go", () => !pod("guard"));
    await assert.rejects(cluster.api.evict(ref("app")), { message: /failed calling webhook.*502/ });
  });

  it("enforces RBAC and counts each user's requests", async () => {
    const [operator, guest] = [new Api(cluster.endpointOf("operator")), new Api(cluster.endpointOf("guest-1"))];
    try {
      await Promise.all([operator.list("Node"), operator.list("Pod")]);
      await assert.rejects(guest.list("Node"), { code: 403 });
      await until("the audit log", async () => {
        const counts = await cluster.audit.countByUser();
        return counts.operator === 2 && counts["guest-1"] === 1;
      });
    } finally {
      operator.close();
      guest.close();
    }
  });

  it("is empty after a reset", async () => {
    await cluster.boot("one");
    const web = deployment("web", { namespace: "shop", replicas: 3, budget: { minAvailable: 3 } });
    await deploy(cluster.api, [web, job("report"), volume("data")]);
    const lease = { name: "node-rollout", namespace: "kube-system" };
    await cluster.api.create({ kind: "Lease", metadata: lease });
    await cluster.reset();

    for (const kind of ["Node", "Pod", "ReplicaSet", "Job", "PodDisruptionBudget", "PersistentVolume"] as const) {
      assert.deepEqual(await cluster.api.list(kind), [], kind);
    }
    assert.equal(await cluster.api.get("Lease", lease), undefined);
  });
});
