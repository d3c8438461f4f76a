import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { type BareCluster, startBareCluster } from "../../sandbox/cluster/bare.ts";
import { formatRecord, Referee, violations } from "../../sandbox/referee/index.ts";
import { until } from "../../sandbox/until.ts";
import { barePod, daemonSet, deploy, deployment, untilWhole, volume } from "../../sandbox/workloads.ts";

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
    const metadata = { labels: { pool: "workers" }, annotations: { fence: "up" } };
    const spec = { unschedulable: true, taints: [{ key: "retiring", effect: "NoSchedule" }] };
    await cluster.api.patch("Node", { name: "marked" }, { metadata, spec });
    await cluster.api.patch("Node", { name: "parked" }, { spec: { unschedulable: null } });

    assert.deepEqual(violations(await referee.record(), { keptKeys: ["pool"] }).toSorted(), [
      "Node marked had its annotation fence added.",
      "Node marked had its cordon added.",
      "Node marked had its taint retiring added.",
      "Node parked had its cordon removed.",
    ]);
  });
});
