import assert from "node:assert/strict";
import { ClusterIndex } from "../../src/engine/model/index/cluster-index.ts";
import { type BareCluster, startBareCluster } from "../sandbox/cluster/bare.ts";
import { until } from "../sandbox/until.ts";
import { barePod, budget, daemonSet, deploy, deployment, statefulSet } from "../sandbox/workloads.ts";
import { kubeconfigFor, useFakes } from "../unit/clients/kubernetes/fake-server.ts";
import { relayTo } from "../unit/clients/kubernetes/relay.ts";
import { openKubernetes } from "../../src/service/connection/kubernetes.ts";

describe("the cluster port on a real API server", () => {
  let sandbox: BareCluster;
  const { serve, defer } = useFakes();
  before(async () => (sandbox = await startBareCluster({ audit: true })));
  afterEach(() => sandbox.reset());
  after(() => sandbox.stop());

  async function connect(kubeconfig = sandbox.kubeconfig) {
    const signal = new AbortController().signal;
    const connection = await openKubernetes({ kubeconfig, env: {}, signal, identity: "test" });
    defer(() => connection.close());
    return connection.cluster;
  }

  async function connectThrough(faultOf) {
    const relay = await serve(relayTo(sandbox.endpointOf("operator"), faultOf));
    return { relay, cluster: await connect(kubeconfigFor({ server: relay.url })) };
  }

  async function watch(cluster) {
    const seen = { index: new ClusterIndex(), changes: [], health: [] };
    const onChange = (change) => {
      seen.index.apply(change);
      seen.changes.push(change);
    };
    await cluster.watch(onChange, (error) => seen.health.push(error));
    return seen;
  }

  async function oneNodeWith(...workloads) {
    await sandbox.boot("one");
    await deploy(sandbox.api, workloads);
    const cluster = await connect();
    return { cluster, pods: (await cluster.readNodes(["one"])).get("one").pods };
  }

  const ref = (name: string) => ({ name, namespace: "default" });

  describe("watch", () => {
    it("reports every kind in the model's terms before it resolves", async () => {
      const server = await sandbox.boot("one");
      await deploy(sandbox.api, [
        deployment("web", { replicas: 2, memory: "1.5Gi", budget: { maxUnavailable: "50%" } }),
        statefulSet("db", { volumeZones: ["a"] }),
        daemonSet("network"),
      ]);
      await sandbox.webhooks.add("guard", { servedBy: { app: "web", namespace: "default" }, handle: () => undefined });
      const cluster = await connect();
      const { index, health } = await watch(cluster);

      assert.equal(await cluster.version(), sandbox.version);
      const node = index.nodes.get("one");
      assert.deepEqual(
        [node.serverId, node.machineId, node.ready, node.badConditions],
        [server.id, server.id, true, []],
      );
      assert.equal(node.allocatable.cpu, 4000);

      const [web, twin] = index.replicas.get("Deployment default/web").pods;
      assert.equal(web.constraints, twin.constraints);
      assert.deepEqual(web.constraints.requests, { cpu: 100, memory: 1.5 * 2 ** 30, pods: 1 });
      assert.equal(index.workloads.get(web.owner.id).replicas, 2);
      const [{ id, allowed, healthy, required, expected, observed }] = index.budgetsOf(web);
      assert.deepEqual([id, allowed, healthy, required, expected, observed], ["default/web", 1, 2, 1, 2, true]);

      const [db] = index.replicas.get("StatefulSet default/db").pods;
      const [volume] = index.volumesOf(db);
      assert.deepEqual([db.ordinal, index.workloads.get(db.owner.id).ordered], [0, true]);
      assert.deepEqual(node.attachedVolumes, [volume.attachedAs]);
      assert.equal([...index.attachmentsOn("one")][0].volumeName, volume.name);
      assert.deepEqual(index.csiDriversOn("one"), [volume.driver]);

      const [daemon] = index.replicas.get("DaemonSet default/network").pods;
      assert.deepEqual(
        index.daemonSets.get(daemon.owner.id).daemonConstraints.tolerations,
        daemon.constraints.tolerations,
      );
      const selector = [{ key: "app", operator: "In", values: ["web"] }];
      assert.deepEqual(index.webhooks, [{ webhook: "guard.sandbox.test", namespace: "default", selector }]);
      assert.deepEqual(health, []);
    });

    it("reports an outage, and then what happened during it", async () => {
      await sandbox.boot("one");
      await deploy(sandbox.api, statefulSet("db"));
      let down = false;
      const { relay, cluster } = await connectThrough(() => (down ? "drop" : undefined));
      const { index, changes, health } = await watch(cluster);
      const [old] = index.pods.values();

      down = true;
      relay.server.closeAllConnections();
      assert.match(await until("a watch error", () => health[0]), /The watch of \w+ is interrupted/);
      await sandbox.api.evict(ref("db-0"));
      await until("a successor", () => (sandbox.pods.get(ref("db-0"))?.metadata.uid ?? old.uid) !== old.uid);
      down = false;

      await until("recovery", () => health.at(-1) === undefined && index.pods.size === 1 && !index.pods.has(old.uid));
      assert.ok(changes.some(({ removed, object }) => removed && object.uid === old.uid));
    });

    it("names the right that a user lacks", async () => {
      const cluster = await connect(sandbox.kubeconfigOf("guest-1"));
      await assert.rejects(watch(cluster), { message: /"guest-1" cannot list resource.*Grant/, transient: false });
    });
  });

  describe("nodes", () => {
    it("reads any number of nodes with three requests", async () => {
      const names = ["a", "b", "c", "d"];
      await Promise.all(names.map((name) => sandbox.boot(name)));
      await deploy(sandbox.api, statefulSet("db", { replicas: 4, onePerNode: true, volumes: true }));
      const { relay, cluster } = await connectThrough(() => undefined);
      const readings = await cluster.readNodes(["a", "b", "c", "gone"]);

      assert.equal(relay.requests.length, 3);
      assert.ok(relay.requests.every(({ url }) => !url.searchParams.has("resourceVersion")));
      for (const name of ["a", "b", "c"]) {
        const { node, pods, attachments } = readings.get(name);
        assert.deepEqual([node.name, ...[...pods, ...attachments].map(({ nodeName }) => nodeName)], [name, name, name]);
      }
      assert.deepEqual(readings.get("gone"), { node: undefined, pods: [], attachments: [] });
      assert.deepEqual(await cluster.readNodes(["a"]), new Map([["a", readings.get("a")]]));
    });

    it("patches only the version it was given, and leaves no trace when undone", async () => {
      await sandbox.boot("one");
      const cluster = await connect();
      const [first] = await cluster.listNodes();
      const taints = [{ key: "node-rollout/leaving", effect: "PreferNoSchedule" }];
      const patch = { labels: { tier: "a" }, annotations: { "node-rollout/mark": "x" }, taints };
      const marked = await cluster.patchNode(first, patch);
      assert.deepEqual([marked.labels.tier, marked.annotations, marked.taints], ["a", patch.annotations, taints]);

      assert.deepEqual(await cluster.patchNode(first, { cordoned: true }), marked);
      const undo = { labels: { tier: null }, annotations: { "node-rollout/mark": null }, taints: [] };
      const undone = await cluster.patchNode(marked, undo);
      assert.deepEqual({ ...undone, resourceVersion: first.resourceVersion }, first);
      assert.equal((await cluster.patchNode(undone, { cordoned: true })).cordoned, true);
    });

    it("deletes by UID", async () => {
      await sandbox.boot("one");
      const cluster = await connect();
      const [node] = await cluster.listNodes();
      await cluster.deleteNode({ ...node, uid: "another" });
      assert.equal((await cluster.listNodes()).length, 1);
      await cluster.deleteNode(node);
      await cluster.deleteNode(node);
      assert.equal(await cluster.patchNode(node, { cordoned: true }), undefined);
    });

    it("shows when a new server has taken over a Node's name", async () => {
      const old = await sandbox.boot("one");
      sandbox.servers.stop(old.id);
      const successor = await sandbox.boot("one");
      const [node] = await (await connect()).listNodes();
      assert.deepEqual([node.serverId, node.machineId], [old.id, successor.id]);
    });
  });

  describe("evict", () => {
    const evictions = async () =>
      (await sandbox.audit.requests("operator")).filter(({ objectRef }) => objectRef?.subresource === "eviction");

    it("is accepted within the budget, and refused once beyond it", async () => {
      const { cluster, pods } = await oneNodeWith(deployment("web", { replicas: 2, budget: { maxUnavailable: 1 } }));
      const hold = sandbox.kubelets.holdReady(() => true);
      assert.deepEqual(await cluster.evict(pods[0]), { kind: "accepted" });
      const reply = await cluster.evict(pods[1]);
      assert.equal(reply.by, "budget");
      assert.match(reply.message, /budget web/);
      await until("both to be logged", async () => (await evictions()).length >= 2);
      assert.equal((await evictions()).length, 2);
      hold.release();
    });

    it("tells overlapping budgets", async () => {
      const web = deployment("web", { replicas: 2, budget: { maxUnavailable: 1 } });
      const { cluster, pods } = await oneNodeWith(web);
      await deploy(sandbox.api, budget("also", { app: "web", minAvailable: 1 }));
      assert.equal((await cluster.evict(pods[0])).by, "overlap");
    });

    it("tells a webhook's denial under any code", async () => {
      const { cluster, pods } = await oneNodeWith(deployment("web"));
      let code;
      const webhook = await sandbox.webhooks.add("guard", { handle: () => ({ code, message: "not now" }) });
      const codes = [400, 401, 403, 404, 409, 429, 500];
      for (code of codes) {
        const { by, message } = await cluster.evict(pods[0]);
        assert.deepEqual([code, by], [code, "webhook"]);
        assert.match(message, /guard.*not now/);
      }
      assert.equal(webhook.requests.length, codes.length);
    });

    it("tells a namespace that is being deleted", async () => {
      const { cluster, pods } = await oneNodeWith(barePod("last", { namespace: "doomed" }));
      await sandbox.api.patch("Pod", pods[0], { metadata: { finalizers: ["test/hold"] } });
      await sandbox.api.delete("Namespace", { name: "doomed" });
      // Admission learns of the deletion through a watch.
      const reply = await until("a refusal", async () => {
        const latest = await cluster.evict(pods[0]);
        return latest.kind === "refused" && latest;
      });
      assert.equal(reply.by, "namespace");
    });

    it("accepts a pod that is gone, and spares a successor of the same name", async () => {
      const { cluster, pods } = await oneNodeWith(statefulSet("db"));
      const stale = { ...pods[0], uid: "its-predecessor" };
      assert.deepEqual(await cluster.evict({ ...pods[0], name: "gone" }), { kind: "accepted" });
      assert.deepEqual(await cluster.evict(stale), { kind: "accepted" });
      assert.equal(await cluster.readPod(stale), undefined);
      await cluster.deletePod(stale);
      const { metadata } = await sandbox.api.get("Pod", ref("db-0"));
      assert.deepEqual([metadata.uid, metadata.deletionTimestamp], [pods[0].uid, undefined]);

      await cluster.deletePod(pods[0]);
      await until("the pod to go", () => sandbox.pods.get(ref("db-0"))?.metadata.uid !== pods[0].uid);
    });

    it("looks at the pod when no reply comes, and never sends again", async () => {
      const { pods } = await oneNodeWith(deployment("web"));
      const faults = ["drop", "lose-reply"];
      const { relay, cluster } = await connectThrough(({ method }) => (method === "POST" ? faults.shift() : undefined));
      assert.equal((await cluster.evict(pods[0])).by, "server");
      assert.deepEqual(await cluster.evict(pods[0]), { kind: "accepted" });
      assert.deepEqual(
        relay.requests.map(({ method }) => method),
        ["POST", "GET", "POST", "GET"],
      );
    });

    it("fails for a user who may not evict", async () => {
      const { pods } = await oneNodeWith(deployment("web"));
      const guest = await connect(sandbox.kubeconfigOf("guest-1"));
      await assert.rejects(guest.evict(pods[0]), { message: /cannot create resource "pods\/eviction"/ });
    });
  });

  it("gives an object's events, a line each", async () => {
    const { cluster, pods } = await oneNodeWith(deployment("web"), deployment("other"));
    const about = { kind: "Pod", namespace: "default", name: pods[0].name };
    const lines = await until("an event", async () => (await cluster.events(about)).at(0));
    assert.match(lines, new RegExp(`^\\d{4}-\\S+Z Normal Scheduled: .*${pods[0].name} to one$`));
  });
});
