import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { ignoring } from "../sandbox/cluster/api.ts";
import { type BareCluster, startBareCluster } from "../sandbox/cluster/bare.ts";
import { isServing } from "../sandbox/cluster/index.ts";
import { LOCAL_CLASS, LOCAL_NODE_KEY, startLocalProvisioner } from "../sandbox/cluster/local-provisioner.ts";
import { DISPOSABLE_PATHS, SERVES_ITS_NODE, STOPPED_BY_OPERATOR } from "../sandbox/referee/annotations.ts";
import { formatRecord, Referee, violations } from "../sandbox/referee/index.ts";
import { EXCLUSION_LABEL } from "../sandbox/routers/membership.ts";
import { until } from "../sandbox/until.ts";
import {
  barePod,
  daemonSet,
  deploy,
  deployment,
  loadBalancer,
  statefulSet,
  untilWhole,
  volume,
} from "../sandbox/workloads.ts";

describe("the referee", () => {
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

  const kubectl = (...args: string[]) => {
    const cache = join(dirname(cluster.kubeconfig), "kubectl-cache");
    return promisify(execFile)("kubectl", [`--kubeconfig=${cluster.kubeconfig}`, `--cache-dir=${cache}`, ...args]);
  };
  const podsOf = (app: string) => cluster.pods.list().filter(({ metadata }) => metadata.labels.app === app);

  it("catches a delete with no drain", async () => {
    const blue = await cluster.boot("blue");
    await deploy(cluster.api, [
      deployment("web", { replicas: 2, budget: { maxUnavailable: 1 } }),
      [volume("data"), barePod("db", { claims: ["data"] })],
      [volume("logs"), daemonSet("agent", { claims: ["logs"] })],
    ]);
    await referee.start();
    cluster.servers.remove(blue.id, 0);
    await until("the server to go", () => !cluster.servers.get(blue.id));

    const record = await referee.record();
    assert.equal(record.workloads["default/web"].lowestReady, 0);
    assert.deepEqual([record.removals[0].pods.length, record.removals[0].volumes.length], [3, 1]);
    assert.equal(record.finishedAtMs, undefined);
    const found = violations(record, { minReadyNodes: 1 });
    const expected = [
      /^Server blue was removed while it ran default\/db, default\/web-/,
      /^Server blue was removed with pv-\S+ attached/,
      /^Budget default\/web requires 1 ready and fell to 0 .*server removed/,
      /^Workload default\/web went down/,
      /^Ready nodes fell to 0/,
      /^Node blue has no server/,
    ];
    assert.equal(found.length, expected.length, found.join("\n"));
    expected.forEach((pattern, index) => assert.match(found[index], pattern));
  });

  it("passes a real kubectl drain", async () => {
    cluster.kubelets.deleteNodesOfGoneServers = true;
    await cluster.boot("master", {
      nodeLabels: { "node-role.kubernetes.io/control-plane": "" },
      nodeTaints: [{ key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" }],
    });
    const blue = await cluster.boot("blue");
    const web = deployment("web", { replicas: 2, budget: { maxUnavailable: "50%" } });
    await deploy(cluster.api, [web, daemonSet("agent")]);
    await referee.start();
    await cluster.boot("green");
    await kubectl("drain", "blue", "--ignore-daemonsets");
    cluster.servers.remove(blue.id);
    await until("the Node to go", () => !cluster.nodes.get({ name: "blue" }));
    await untilWhole(cluster.api, web);

    const record = await referee.record();
    assert.deepEqual(violations(record, { maxServers: 2, minReadyNodes: 1, maxMovesPerPod: 1, proveFirst: true }), []);
    assert.deepEqual([record.peakServers, record.lowestReadyNodes, record.movesPerPod], [2, 1, 1]);
    assert.ok(record.firstRequestAtMs < record.firstEvictionAtMs && record.firstEvictionAtMs < record.finishedAtMs);
    assert.match(formatRecord(record), /default\/web +2 +1 +2 +2\n[^]*No violations/);
  });

  it("catches hasty evictions and a plain delete, but not a scale-down", async () => {
    await cluster.boot("blue");
    await deploy(
      cluster.api,
      ["hasty", "deleted", "shrunk"].map((name) => deployment(name, { replicas: 4 })),
    );
    await referee.start();
    cluster.kubelets.holdReady();
    for (const { metadata } of podsOf("hasty").slice(0, 2)) await cluster.api.evict(metadata);
    await cluster.api.delete("Pod", podsOf("deleted")[0].metadata);
    await cluster.api.patch("Deployment", { name: "shrunk", namespace: "default" }, { spec: { replicas: 1 } });
    await until("the scale-down", () => podsOf("shrunk").length === 1);

    const found = violations(await referee.record(), { proveFirst: true });
    assert.equal(found.length, 3, found.join("\n"));
    assert.match(found[0], /^Workload default\/hasty should keep 3 ready and fell to 2 .*evicted/);
    assert.match(found[1], /^Pod default\/deleted-\S+ on blue was deleted without an eviction/);
    assert.match(found[2], /before any new node was Ready/);
  });

  it("excuses only what a pod's annotations declare", async () => {
    const blue = await cluster.boot("blue");
    const hostPaths = [{ path: "/var/lib/locks" }, { path: "/var/lib/data" }];
    const helper = { annotations: { [SERVES_ITS_NODE]: "true" } };
    const restarted = { annotations: { [STOPPED_BY_OPERATOR]: "true" } };
    await deploy(cluster.api, [
      deployment("helper", { annotations: { ...helper.annotations, [DISPOSABLE_PATHS]: "/var/lib/locks" }, hostPaths }),
      barePod("guarded", { ...helper, budget: { minAvailable: 1 } }),
      barePod("restarted", { ...restarted, budget: { minAvailable: 1 } }),
      barePod("evicted", restarted),
    ]);
    await referee.start();
    await cluster.api.delete("Pod", podsOf("restarted")[0].metadata);
    await cluster.api.evict(podsOf("evicted")[0].metadata);
    await until("both to go", () => podsOf("restarted").length + podsOf("evicted").length === 0);
    cluster.servers.remove(blue.id, 0);

    const record = await referee.record();
    assert.deepEqual(
      record.evictions.map(({ pod }) => pod),
      ["default/evicted"],
    );
    assert.deepEqual(violations(record, { allowLeftovers: true }), [
      "Budget default/guarded requires 1 ready and fell to 0 on losing default/guarded (server removed).",
      "Server blue was removed while it alone held /var/lib/data of workload default/helper.",
    ]);
  });

  it("lets a stopped server go with its pods", async () => {
    const blue = await cluster.boot("blue");
    await deploy(cluster.api, deployment("web", { budget: { minAvailable: 1 } }));
    await referee.start();
    cluster.servers.stop(blue.id);
    cluster.servers.remove(blue.id);

    const record = await referee.record();
    assert.equal(record.workloads["default/web"].lowestReady, 0);
    assert.deepEqual(violations(record, { excused: ["default/web"], allowLeftovers: true }), []);
  });

  it("lists what was left on nodes, and what was taken from them", async () => {
    await Promise.all([cluster.boot("marked"), cluster.boot("parked")]);
    await cluster.api.patch("Node", { name: "parked" }, { spec: { unschedulable: true } });
    await referee.start();
    const metadata = { labels: { pool: "workers" }, annotations: { note: "left" } };
    const spec = { unschedulable: true, taints: [{ key: "retiring", effect: "NoSchedule" }] };
    await cluster.api.patch("Node", { name: "marked" }, { metadata, spec });
    await cluster.api.patch("Node", { name: "parked" }, { spec: { unschedulable: null } });

    assert.deepEqual(violations(await referee.record(), { keptKeys: ["pool"] }).toSorted(), [
      "Node marked had its annotation note added.",
      "Node marked had its cordon added.",
      "Node marked had its taint retiring added.",
      "Node parked had its cordon removed.",
    ]);
  });

  const inDefault = (name: string) => ({ name, namespace: "default" });
  const verdict = async (limits = {}) => violations(await referee.record(), { allowLeftovers: true, ...limits });

  async function scaleToZero(kind, ...names: string[]) {
    for (const name of names) await cluster.api.patch(kind, inDefault(name), { spec: { replicas: 0 } });
    await until("the pods to go", () => names.flatMap(podsOf).length === 0);
  }

  describe("on local data", () => {
    /** A bound volume of another source than Cinder. */
    function volumeOf(claim: string, source: object, [key, ...values]: string[] = []) {
      const [pv, pvc] = volume(claim);
      const nodeAffinity = key && {
        required: { nodeSelectorTerms: [{ matchExpressions: [{ key, operator: "In", values }] }] },
      };
      return [{ ...pv, spec: { ...pv.spec, csi: undefined, ...source, nodeAffinity } }, pvc];
    }
    const untilBound = () =>
      until("the volumes to be bound", async () =>
        (await cluster.api.list("PersistentVolume")).every(({ status }) => status.phase === "Bound"),
      );

    it("catches the loss of a volume that no pod uses, even if its claim was deleted first", async () => {
      const blue = await cluster.boot("blue");
      const stopProvisioner = await startLocalProvisioner(cluster.api);
      try {
        await deploy(cluster.api, statefulSet("db", { replicas: 2, storageClass: LOCAL_CLASS }));
        await cluster.boot("green");
        await scaleToZero("StatefulSet", "db");
        await referee.start();
        await cluster.api.delete("PersistentVolumeClaim", inDefault("data-db-1"));
        await until("its volume to go", async () => (await cluster.api.list("PersistentVolume")).length === 1);
        cluster.servers.remove(blue.id);
      } finally {
        await stopProvisioner();
      }

      const lost = (claim) => `Server blue was removed while it alone held the volume of claim default/${claim}.`;
      const limits = { keptKeys: [LOCAL_NODE_KEY] };
      assert.deepEqual((await verdict(limits)).toSorted(), [lost("data-db-0"), lost("data-db-1")]);
      assert.deepEqual(await verdict({ ...limits, discardLocalData: ["default/data-db-0", "default/d.*"] }), [
        lost("data-db-1"),
      ]);
      assert.deepEqual(await verdict({ ...limits, discardLocalData: ["default/data-db-*"] }), []);
    });

    it("catches the rebuild of a server that is off, but not a reboot or a volume that others reach", async () => {
      const [blue] = await Promise.all([cluster.boot("blue"), cluster.boot("green", { zone: "b" })]);
      const [disk, host] = [{ local: { path: "/mnt/disk" } }, "kubernetes.io/hostname"];
      await deploy(cluster.api, [
        volumeOf("alone", disk, [host, "blue"]),
        volumeOf("shared", disk, [host, "blue", "green"]),
        volume("cinder", { zone: "a" }),
      ]);
      await untilBound();
      await referee.start();
      cluster.servers.reboot(blue.id);
      await until("the reboot", () => blue.status === "ACTIVE");
      assert.deepEqual(await verdict(), []);

      cluster.servers.stop(blue.id);
      cluster.servers.rebuild(blue.id, { imageId: "new", behaviour: {} });
      assert.deepEqual(await verdict(), [
        "Server blue was rebuilt while it alone held the volume of claim default/alone.",
      ]);
    });

    it("catches the loss of host directories that pods wrote to, but not of the node's own", async () => {
      const blue = await cluster.boot("blue");
      const harmless = [
        { path: "/srv/models", readOnly: true },
        { path: "/srv/agent", type: "Socket" },
        { path: "/dev/fuse" },
        { path: "/var/log/pods" },
        { path: "/var/lib/kubelet/plugins/driver", type: "DirectoryOrCreate" },
      ];
      await deploy(cluster.api, [
        deployment("wiki", { hostPaths: [{ path: "/srv/wiki" }] }),
        [volumeOf("files", { hostPath: { path: "/srv/files" } }), deployment("share", { claims: ["files"] })],
        deployment("tool", { hostPaths: harmless }),
        daemonSet("cache", { hostPaths: [{ path: "/srv/cache" }] }),
      ]);
      await referee.start();
      await scaleToZero("Deployment", "wiki", "share", "tool");
      cluster.servers.remove(blue.id);

      assert.deepEqual(await verdict(), [
        "Server blue was removed while it alone held the volume of claim default/files.",
        "Server blue was removed while it alone held /srv/wiki of workload default/wiki.",
      ]);
      assert.deepEqual(await verdict({ discardLocalData: ["default/files", "default/wiki"] }), []);
    });
  });

  describe("on single replicas", () => {
    it("catches the eviction of one that could have run twice, and of no other", async () => {
      await cluster.boot("blue");
      await deploy(cluster.api, [
        deployment("app"),
        deployment("recreated", { strategy: { type: "Recreate" } }),
        deployment("surgeless", { strategy: { rollingUpdate: { maxSurge: "0%", maxUnavailable: 1 } } }),
        [volume("data"), deployment("attached", { claims: ["data"] })],
        statefulSet("db"),
      ]);
      await referee.start();
      for (const { metadata } of cluster.pods.list()) await cluster.api.evict(metadata);

      assert.equal((await referee.record()).takenDown.length, 5);
      assert.match(
        (await verdict()).join("\n"),
        /^Workload default\/app may run two pods, and went down .*\(evicted\)\.$/,
      );
      assert.deepEqual(await verdict({ surgeSingletons: false }), []);
    });

    it("counts a pod that was released from its ReplicaSet as its Deployment's", async () => {
      await cluster.boot("blue");
      await deploy(cluster.api, deployment("app", { budget: { minAvailable: 1 } }));
      const [{ metadata: old }] = podsOf("app");
      const { name, uid } = (await cluster.api.get("Deployment", inDefault("app"))).metadata;
      const ownerReferences = [...old.ownerReferences, { apiVersion: "apps/v1", kind: "Deployment", name, uid }];
      const hold = cluster.kubelets.holdReady();
      await cluster.api.patch("Pod", old, { metadata: { labels: { "pod-template-hash": null }, ownerReferences } });
      await until("a successor", () => hold.held().length === 1);
      await referee.start();
      const record = await referee.record();
      assert.equal(record.workloads["default/app"].readyAtStart, 1);
      assert.deepEqual(violations(record), [`Pod default/${old.name} was left released from its ReplicaSet.`]);

      hold.release();
      await until("the budget to allow it", () => cluster.api.evict(old).then(() => true, ignoring(429)));
      const after = await referee.record();
      assert.deepEqual(violations(after, { singletonsStayUp: true }), []);
      assert.deepEqual([after.workloads["default/app"].evictions, after.takenDown], [1, []]);
    });
  });

  describe("on load balancers", () => {
    const EXCLUDED = { [EXCLUSION_LABEL]: "" };
    const exclude = (name: string, value: string | null = "true") =>
      cluster.api.patch("Node", { name }, { metadata: { labels: { [EXCLUSION_LABEL]: value } } });

    it("catches members that are not Ready or lack a DaemonSet's pod, unless they are excluded or not selected", async () => {
      const edge = { edge: "yes" };
      await cluster.boot("blue", { nodeLabels: edge });
      const annotations = { "loadbalancer.openstack.org/node-selector": "edge" };
      await deploy(cluster.api, [loadBalancer("web", { annotations }), daemonSet("network")]);
      await referee.start();
      const notReady = { node: "not-ready" };
      await Promise.all([
        cluster.boot("unready", { behaviour: notReady, nodeLabels: edge }),
        cluster.boot("crashing", { behaviour: { crashes: "daemonsets" }, nodeLabels: edge }),
        cluster.boot("excluded", { behaviour: notReady, nodeLabels: { ...edge, ...EXCLUDED } }),
        cluster.boot("unselected", { behaviour: notReady }),
        cluster.boot("proven", { nodeLabels: { ...edge, ...EXCLUDED } }),
      ]);
      await until("its DaemonSet", () =>
        podsOf("network").some((pod) => pod.spec.nodeName === "proven" && isServing(pod)),
      );
      await exclude("proven", null);

      const found = await until("the grace to run out", async () => {
        const lines = await verdict({ unprovenGraceMs: 500 });
        return lines.length >= 2 && lines.toSorted();
      });
      assert.match(found[0], /^Node crashing was in the balancer of default\/web for \d+ ms, unproven/);
      assert.match(found[1], /^Node unready was in/);
      assert.equal((await referee.record()).unprovenMembers.length, 2);
      assert.deepEqual(await verdict({ unprovenGraceMs: 600_000 }), []);
    });

    it("catches the removal of a member, but not a failure or the end of the last members", async () => {
      const [cordoned, excluded, failing, last] = await Promise.all(
        ["cordoned", "excluded", "failing", "last"].map((name) => cluster.boot(name)),
      );
      await deploy(cluster.api, loadBalancer("web"));
      await referee.start();
      await cluster.api.patch("Node", { name: "cordoned" }, { spec: { unschedulable: true } });
      await Promise.all([exclude("excluded"), exclude("cordoned", "false")]);
      cluster.servers.stop(failing.id);
      for (const { id } of [cordoned, excluded, failing]) cluster.servers.remove(id);
      assert.deepEqual(await verdict(), ["Server cordoned was removed while it was in the balancer of default/web."]);

      cluster.servers.remove(last.id);
      assert.deepEqual(await verdict(), []);
    });

    it("catches the exclusion of every node that can serve", async () => {
      await cluster.boot("blue");
      const local = loadBalancer("local", { app: "web", externalTrafficPolicy: "Local" });
      await deploy(cluster.api, [deployment("web"), loadBalancer("web"), local]);
      await cluster.boot("green");
      await referee.start();
      await exclude("blue");
      assert.deepEqual(await verdict(), ["Every node that could serve default/local was excluded: blue."]);
      await exclude("green");
      assert.equal((await verdict())[1], "Every node that could serve default/web was excluded: blue, green.");
    });

    it("catches an eviction that leaves local traffic with an excluded node alone", async () => {
      await Promise.all([cluster.boot("blue"), cluster.boot("green", { nodeLabels: EXCLUDED })]);
      const web = deployment("web", { replicas: 2, onePerNode: true });
      await deploy(cluster.api, [web, loadBalancer("web", { externalTrafficPolicy: "Local" })]);
      await referee.start();
      await cluster.api.evict(podsOf("web").find(({ spec }) => spec.nodeName === "blue").metadata);
      assert.deepEqual(await verdict(), ["Every node that could serve default/web was excluded: green."]);
    });
  });
});
