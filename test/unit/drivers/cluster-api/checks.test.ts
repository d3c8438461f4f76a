import assert from "node:assert/strict";
import { parsePool, tryParsePool } from "../../../../src/config/schema/pool.ts";
import { ClusterApiDriver } from "../../../../src/drivers/cluster-api/driver.ts";
import { ownerOf } from "../../../../src/drivers/cluster-api/ownership.ts";
import { preparePool } from "../../../../src/drivers/cluster-api/preflight.ts";
import { viewOf } from "../../../../src/drivers/cluster-api/view.ts";
import { drivers } from "../../../../src/drivers/index.ts";
import { node } from "../../../support/objects.ts";
import { deployment, IMAGE, infrastructure, machine, objects, resource } from "./support.ts";

const CONFIG = { image: IMAGE, flavor: "m1.large", size: 2, adopt: "md-0", clusterApi: {} };
const MARK = "cluster.x-k8s.io/delete-machine";
const poolOf = (config = {}) => ({
  driver: "cluster-api",
  name: "workers",
  specs: [parsePool("workers", { ...CONFIG, ...config })],
});

function prepare(config, found = objects([deployment()]), change = {}) {
  const pool = poolOf(config);
  return preparePool({ pool, spec: pool.specs[0], nodes: [], replacing: [], ...change }, found);
}

describe("the config of a Cluster API pool", () => {
  const cases = [
    ["clusterApi.copyOf", { clusterApi: { copyOf: "md-0" } }],
    ["clusterApi.version", { clusterApi: { version: "1.34" } }],
    ["clusterApi.imagePath", { clusterApi: { imagePath: "ami.id" } }],
    ["inPlace.method", { inPlace: { method: "rebuild" } }],
    ["agent", { agent: {} }],
    ["magnumLabels", { magnumLabels: { kube_tag: "v1.34.3" } }],
    ["nova", { adopt: undefined, nova: { networks: ["private"] } }],
  ];
  for (const [path, config] of cases) {
    it(`refuses ${JSON.stringify(config)}`, () => {
      assert.deepEqual(
        tryParsePool("workers", { ...CONFIG, ...config }).fieldErrors.map((error) => error.path),
        [path],
      );
    });
  }
});

describe("the preflight of a Cluster API pool", () => {
  it("asks what to copy, and for the flavor", () => {
    assert.throws(() => prepare({ adopt: undefined }), /copyOf: is missing\..* are: md-0\./);
    assert.throws(() => prepare({ flavor: undefined }), /flavor: is missing\. MachineDeployment md-0 has m1\.large\./);
  });

  it("refuses an image's place at which the template has nothing, and a template that is gone", () => {
    assert.throws(() => prepare({ clusterApi: { imagePath: "spec.template.spec.ami.id" } }), /has no text there/);
    assert.throws(
      () => prepare({}, objects([deployment({ bootstrap: undefined })])),
      /KubeadmConfigTemplate md-0, which does not exist/,
    );
  });

  it("knows that an upgraded control plane takes no more Machines of the version before", () => {
    const master = machine("master", {
      metadata: { labels: { "cluster.x-k8s.io/control-plane": "" } },
      spec: { version: "v1.35.1" },
    });
    const upgraded = objects([deployment()], { machines: [master] });
    assert.match(
      prepare({}, upgraded).bootErrors[0].message,
      /no Machine of v1\.34\.3 for a control plane of v1\.35\.1/,
    );
    const { bootErrors, rollbackBlockedReason } = prepare({ clusterApi: { version: "v1.35.0" } }, upgraded);
    assert.deepEqual(bootErrors, []);
    assert.match(rollbackBlockedReason, /no Machine of v1\.34\.3/);
  });

  it("wants the control plane's exact version in a cluster with a topology, unless that check is skipped", () => {
    const master = machine("master", {
      metadata: { labels: { "cluster.x-k8s.io/control-plane": "" } },
      spec: { version: "v1.34.4" },
    });
    const annotations = { "machineset.cluster.x-k8s.io/skip-preflight-checks": "ControlPlaneVersionSkew" };
    const count = (cluster, metadata) =>
      prepare({}, objects([deployment({ metadata })], { cluster, machines: [master] })).bootErrors.length;
    assert.deepEqual([count({}), count({ topology: {} }), count({ topology: {} }, { annotations })], [0, 1, 0]);
  });

  it("checks the earlier generation that a return to its image would grow", () => {
    const generations = [
      { group: "md-0", hash: "old" },
      { group: "newer", hash: "new" },
    ];
    const journal = { generations, settled: { group: "newer" } };
    const found = objects([deployment({ infrastructure: undefined }), deployment({ name: "newer" })]);
    const rollTo = (hash) => prepare({}, found, { pool: { ...poolOf(), journal }, template: { hash } });
    assert.deepEqual(rollTo("third").bootErrors, []);
    assert.throws(() => rollTo("old"), /md-0 names OpenStackMachineTemplate md-0, which does not exist/);
  });

  it("starts no rollout beside a Machine whose Node was deleted", () => {
    const lost = machine("a", { status: { conditions: [{ type: "NodeHealthy", reason: "NodeDeleted" }] } });
    assert.match(prepare({}, objects([deployment({ machines: [lost] })])).bootErrors[0].message, /delete the Machine/);
  });

  it("adopts no MachineDeployment whose image it cannot read", () => {
    const found = objects([
      deployment({ infrastructure: infrastructure({ image: { imageRef: { name: "a" } }, flavor: "m1.large" }) }),
    ]);
    assert.throws(() => prepare({}, found), /imagePath: is missing.*image\.imageRef\.name/);
    assert.deepEqual(prepare({ adopt: undefined, clusterApi: { copyOf: "md-0" } }, found).bootErrors, []);
  });

  it("does not replace a node that is unreachable, unless its server is known to be off", () => {
    const replacing = (taints) => ({
      replacing: ["a"],
      nodes: [node("a", { serverId: "a", ready: false, unreachable: true, taints })],
    });
    assert.throws(() => prepare({}, undefined, replacing([])), /Stop it in the cloud, or delete its Machine/);
    assert.deepEqual(
      prepare({}, undefined, replacing([{ key: "node.cloudprovider.kubernetes.io/shutdown" }])).warnings,
      [],
    );
  });

  const cluster = { apiVersion: "cluster.x-k8s.io/v1beta2", kind: "Cluster", name: "prod" };
  const owners = [
    [undefined, { ownerReferences: [cluster], labels: { team: "shop" } }],
    ["clusters, by its label app.kubernetes.io/instance", { labels: { "app.kubernetes.io/instance": "clusters" } }],
    ["Flux", { labels: { "kustomize.toolkit.fluxcd.io/name": "clusters" } }],
    ["Argo CD", { annotations: { "argocd.argoproj.io/tracking-id": "clusters" } }],
    ["a Helm release", { annotations: { "meta.helm.sh/release-name": "prod" } }],
    ["pulumi, by its label app.kubernetes.io/managed-by", { labels: { "app.kubernetes.io/managed-by": "pulumi" } }],
    ["Cluster prod", { ownerReferences: [cluster, { ...cluster, apiVersion: "provisioning.cattle.io/v1" }] }],
  ];
  for (const [owner, metadata] of owners) {
    it(`finds the owner ${owner ?? "to be nobody"}`, () => assert.equal(ownerOf({ metadata }), owner));
  }
});

describe("a MachineDeployment as a group", () => {
  const groupOf = (machines, nodes = []) => viewOf(objects([deployment({ machines })]), nodes, []).groups.get("md-0");
  const pending = { spec: { providerID: undefined }, status: { nodeRef: undefined } };

  it("has no member for a Machine without a server, and says why", () => {
    const conditions = [{ type: "InfrastructureReady", status: "False", message: "no image named x" }];
    const { members, status, statusReason } = groupOf([
      machine("a", { ...pending, status: { ...pending.status, conditions } }),
    ]);
    assert.deepEqual([members, status], [[], "changing"]);
    assert.equal(statusReason, "Machine a has no server (InfrastructureReady: no image named x)");
  });

  const server = (reason) => ({
    ...resource("OpenStackMachine", "a", { image: { id: "booted" } }),
    status: { conditions: [{ type: "InstanceReady", reason, message: "No valid host" }] },
  });

  it("takes the image from each server's own object, whatever the template says", () => {
    assert.equal(groupOf([machine("a", { own: server("Ready") })]).members[0].imageId, "booted");
  });

  it("knows of a server that has failed or was deleted from its provider", () => {
    const [failed] = groupOf([machine("a", { ...pending, own: server("InstanceStateError") })]).members;
    assert.deepEqual([failed.status, failed.fault], ["failed", "No valid host"]);
    assert.equal(groupOf([machine("a", { own: server("InstanceDeleted") })]).members[0].status, "off");
  });

  it("keeps its servers while clusterctl moves them away", async () => {
    const readings = [objects([deployment({ machines: [machine("a")] })]), objects([], { cluster: { paused: true } })];
    const driver = new ClusterApiDriver({ read: async () => readings.shift() }, async () => undefined);
    await driver.observe([]);
    const { serverIds, unavailable } = await driver.observe([]);
    assert.deepEqual([...serverIds], ["a"]);
    assert.match(unavailable, /is paused/);
  });

  it("calls a server off only on the cloud controller's word", () => {
    const statusWith = (taints) =>
      groupOf([machine("a")], [node("a", { unreachable: true, taints })]).members[0].status;
    assert.deepEqual(
      [statusWith([]), statusWith([{ key: "node.cloudprovider.kubernetes.io/shutdown" }])],
      ["running", "off"],
    );
  });

  it("holds up only its own pool while it is paused, or while Cluster API rolls it", () => {
    const reasonsWith = (given) => {
      const view = viewOf(
        objects([deployment(given)]),
        [],
        [poolOf(), { ...poolOf({ adopt: undefined }), name: "other" }],
      );
      return [view.forPool.get("workers").unavailable, view.forPool.get("other").unavailable].join("|");
    };
    assert.match(reasonsWith({ spec: { paused: true } }), /md-0 is paused.*\|$/);
    assert.match(reasonsWith({ machines: [machine("a"), machine("b", { set: "set-2" })] }), /itself replacing.*\|$/);
  });

  it("matches another provider's id only on a Node that Cluster API has claimed", () => {
    const annotations = { "cluster.x-k8s.io/cluster-namespace": "default", "cluster.x-k8s.io/cluster-name": "prod" };
    const ids = [annotations, {}].map((each) => drivers.serverIdOf("k3s://One", { annotations: each }));
    assert.deepEqual(ids, ["k3s://one", undefined]);
  });
});

describe("the removal of a chosen Machine", () => {
  async function removeFirst(machines, cluster = {}, method = "remove") {
    const found = objects([deployment({ machines })], { cluster });
    const writes = [];
    const object = (_kind, _namespace, name) => ({
      patch: async ({ metadata, spec }) => writes.push([name, spec ?? metadata.annotations]),
    });
    const driver = new ClusterApiDriver(
      { read: async () => found, client: { object }, cluster: {} },
      async () => undefined,
    );
    const group = viewOf(found, [], []).groups.get("md-0");
    const error = await driver[method](group, group.members.slice(0, 1)).catch((thrown) => thrown);
    return { writes, error };
  }
  const marked = (name, value) => machine(name, { metadata: { annotations: { [MARK]: value } } });

  it("first takes back the mark of a killed run, and skips Cluster API's drain only after the shrink", async () => {
    const { writes } = await removeFirst([machine("a"), marked("b", "node-rollout")]);
    assert.deepEqual(writes.slice(0, 3), [
      ["b", { [MARK]: null }],
      ["a", { [MARK]: "node-rollout" }],
      ["md-0", { replicas: 1 }],
    ]);
    assert.match(Object.keys(writes[3][1]).join(), /exclude-node-draining/);
  });

  it("lets Cluster API finish its drain of a Machine that somebody else has deleted", async () => {
    const { writes } = await removeFirst(
      [machine("a"), machine("b", { metadata: { deletionTimestamp: "now" } })],
      {},
      "empty",
    );
    assert.deepEqual(
      writes.map(([name]) => name),
      ["md-0", "a"],
    );
  });

  const refusals = [
    ["somebody has marked another", [machine("a"), marked("b", "")], {}, /Machine b would go first/],
    [
      "another is being deleted",
      [machine("a"), machine("b", { metadata: { deletionTimestamp: "now" } })],
      {},
      /has changed/,
    ],
    ["another has no server yet", [machine("a"), machine("b", { spec: { providerID: undefined } })], {}, /has changed/],
    ["the cluster is paused", [machine("a"), machine("b")], { paused: true }, /is paused/],
  ];
  for (const [when, machines, cluster, pattern] of refusals) {
    it(`sends nothing if ${when}`, async () => {
      const { writes, error } = await removeFirst(machines, cluster);
      assert.deepEqual([writes, error.transient], [[], true]);
      assert.match(error.message, pattern);
    });
  }
});
