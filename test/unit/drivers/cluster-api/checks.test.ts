import assert from "node:assert/strict";
import { parsePool, tryParsePool } from "../../../../src/config/schema/pool.ts";
import { ClusterApiDriver } from "../../../../src/drivers/cluster-api/driver.ts";
import { ownerOf } from "../../../../src/drivers/cluster-api/ownership.ts";
import { preparePool } from "../../../../src/drivers/cluster-api/preflight.ts";
import { viewOf } from "../../../../src/drivers/cluster-api/view.ts";
import { drivers } from "../../../../src/drivers/index.ts";
import { node } from "../../../support/objects.ts";
import { deployment, IMAGE, machine, objects, resource } from "./support.ts";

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
    [undefined, { ownerReferences: [cluster], labels: { "app.kubernetes.io/instance": "mine" } }],
    ["Flux", { labels: { "kustomize.toolkit.fluxcd.io/name": "clusters" } }],
    ["Argo CD", { annotations: { "argocd.argoproj.io/tracking-id": "clusters" } }],
    ["a Helm release", { annotations: { "meta.helm.sh/release-name": "prod" } }],
    ["pulumi", { labels: { "app.kubernetes.io/managed-by": "pulumi" } }],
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

  it("takes the image from each server's own object, whatever the template says", () => {
    const own = {
      ...resource("OpenStackMachine", "a", { image: { imageRef: { name: "x" } } }),
      status: { resolved: { imageID: "booted" } },
    };
    assert.equal(groupOf([machine("a", { own })]).members[0].imageId, "booted");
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
  async function removeFirst(machines, cluster = {}) {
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
    const error = await driver.remove(group, group.members.slice(0, 1)).catch((thrown) => thrown);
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
