import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { type BareCluster, startBareCluster } from "../sandbox/cluster/bare.ts";
import {
  ArgoWorkflows,
  CloudNativePg,
  KubeVirt,
  Longhorn,
  Rook,
  Strimzi,
  ZalandoPostgres,
} from "../sandbox/operators/index.ts";
import { Referee, violations } from "../sandbox/referee/index.ts";
import { until } from "../sandbox/until.ts";

describe("the stand-in operators", () => {
  let cluster: BareCluster;
  let referee: Referee;
  let blue;
  let operators;

  before(async () => {
    cluster = await startBareCluster();
    referee = new Referee(cluster.api, cluster.servers);
    blue = await Promise.all(["blue-1", "blue-2", "blue-3"].map((name) => cluster.boot(name)));
    const world = { cluster, servers: cluster.servers };
    operators = {
      longhorn: new Longhorn(world),
      rook: new Rook(world),
      cnpg: new CloudNativePg(world),
      zalando: new ZalandoPostgres(world),
      strimzi: new Strimzi(world),
      kubevirt: new KubeVirt(world, [{ name: "vm", evictionStrategy: "LiveMigrate", disk: "ReadWriteMany" }]),
    };
    await Promise.all(Object.values(operators).map((operator) => operator.start()));
  });
  after(async () => {
    referee.stop();
    await Promise.all(Object.values(operators).map((operator) => operator.stop())).finally(() => cluster.stop());
  });

  const harm = () => Object.values(operators).flatMap((operator) => operator.harm);

  it("give a node up to kubectl drain with no harm, and the referee agrees", async () => {
    const primary = cluster.pods.get({ namespace: "cnpg", name: "pg-1" }).spec.nodeName;
    await cluster.boot("green");
    await Promise.all(Object.values(operators).map((operator) => operator.settle()));
    await referee.start();
    const cache = join(dirname(cluster.kubeconfig), "kubectl-cache");
    // kubectl retries only a 429, so it fails if it meets an OSD under two budgets, and the user runs it again.
    const drain = () =>
      promisify(execFile)("kubectl", [
        ...[`--kubeconfig=${cluster.kubeconfig}`, `--cache-dir=${cache}`],
        ...["drain", primary, "--ignore-daemonsets", "--delete-emptydir-data"],
      ]).catch((error) => assert.match(error.stderr, /more than one PodDisruptionBudget/));
    // It can also end well with a pod of Rook's on the node, which the user then sees and drains again.
    const hasNoDaemon = async () =>
      (await cluster.api.list("Pod")).every(
        ({ metadata, spec }) => metadata.namespace !== "rook-ceph" || spec.nodeName !== primary,
      );
    await until("kubectl to drain the node", async () => (await drain()) && hasNoDaemon(), 240_000);
    await Promise.all(Object.values(operators).map((operator) => operator.settle()));
    cluster.servers.remove(blue.find(({ name }) => name === primary).id, 0);
    await cluster.api.delete("Node", { name: primary });

    assert.deepEqual(harm(), []);
    assert.equal(operators.cnpg.switchovers, 1);
    assert.equal(operators.longhorn.healthyReplicas().includes(primary), false);
    assert.deepEqual(violations(await referee.record(), { allowLeftovers: true }), []);
  });

  it("each report harm when their servers go with no drain", async () => {
    operators.argo = new ArgoWorkflows({ cluster, servers: cluster.servers });
    await operators.argo.start();
    for (const { id } of cluster.servers.list()) cluster.servers.remove(id, 0);

    const expected = {
      longhorn: [/while it ran the volume's engine/, /lost its last healthy replica/],
      rook: [/monitors lost their quorum/, /failure domains set1-data-\d and set1-data-\d were down/],
      cnpg: [/primary pg-\d lost its server with no switchover/],
      zalando: [/master acid-\d lost its server with no switchover/],
      strimzi: [/Only 1 replicas were in sync/],
      kubevirt: [/machine vm was killed/],
      argo: [/step build-compile lost its server/],
    };
    for (const [name, patterns] of Object.entries(expected)) {
      for (const pattern of patterns) assert.match(operators[name].harm.join("\n"), pattern);
    }
    const found = violations(await referee.record(), { allowLeftovers: true }).join("\n");
    assert.match(found, /Budget longhorn-system\/instance-manager-\S+ requires 1 ready and fell to 0/);
    assert.match(found, /removed while it ran .*rook-ceph-osd/);
    assert.doesNotMatch(found, /crashcollector/);
  });
});
