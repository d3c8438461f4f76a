import assert from "node:assert/strict";
import { WriteTracker } from "../../../../src/drivers/magnum/write-tracker.ts";
import { isUpgrading } from "../../../../src/drivers/magnum/upgrade-detection.ts";
import { capabilitiesOf, driverOf } from "../../../../src/drivers/magnum/backend.ts";
import { creationBody } from "../../../../src/drivers/magnum/group-mapping.ts";
import { nodesToRemove, unsafeScaleDownReason, vacantIndexes } from "../../../../src/drivers/magnum/scale-down.ts";
import { node } from "../../../support/objects.ts";
import { cluster, record, server, STACK_ID } from "../../clients/openstack/support.ts";

const heatServer = (index, rest) => server(`prod-blue-bbbbbbbbbbbb-node-${index}`, { id: `id-${index}`, ...rest });
const backend = (driver, rest) => ({ driver, minor: 12, labels: {}, autoscaled: false, ...rest });
const UPDATING = { status: "UPDATE_IN_PROGRESS" };

describe("a shrink", () => {
  const [a, b, c] = [0, 1, 2].map((index) => heatServer(index));
  const failed = { ...c, status: "failed" };
  const shrink = (rest) => {
    const { members = [a, b, c], size = 3 } = rest;
    return unsafeScaleDownReason({
      driver: "heat",
      given: { size, members },
      size,
      members,
      leaving: new Set([a.id]),
      ...rest,
    });
  };

  it("goes out when count, servers and names agree", () => {
    assert.equal(shrink({}), undefined);
    assert.equal(shrink({ members: [a, b, failed] }), undefined);
    assert.equal(shrink({ size: 2, members: [a, b, { ...c, status: "deleting" }] }), undefined);
  });

  it("goes out for a Heat group at rest that has lost a server", () => {
    assert.equal(shrink({ members: [a, c] }), undefined);
  });

  const blocked = [
    ["the size has changed", { given: { size: 4, members: [a, b, c] } }, /from 4 to 3/],
    ["a server was swapped", { given: { size: 3, members: [a, b, heatServer(3)] } }, /servers have changed/],
    ["a target is not a member", { leaving: new Set(["other"]) }, /not one of its own/],
    ["vexxhost misses a server", { driver: "vexxhost", members: [a, b] }, /2 servers for a size of 3/],
    ["a server is missing and another is renamed", { members: [a, server("renamed")] }, /2 servers for a size of 3/],
    [
      "a server may be yet to come",
      { members: [a, b], given: { size: 3, members: [a, b], status: "changing" } },
      /2 servers for a size of 3/,
    ],
    ["an earlier shrink has not begun", { size: 2 }, /3 servers for a size of 2/],
    ["vexxhost has a server that has not booted", { driver: "vexxhost", members: [a, b, failed] }, /has not booted/],
  ];
  for (const [when, rest, words] of blocked) it(`is held when ${when}`, () => assert.match(shrink(rest), words));

  it("names what each driver understands", () => {
    assert.deepEqual(nodesToRemove("heat", [a, failed], 1), ["id-0", "id-2", "2"]);
    assert.deepEqual(nodesToRemove("heat", [a, failed], 0), ["id-0", "id-2"]);
    assert.deepEqual(nodesToRemove("vexxhost", [a], 1), ["id-0"]);
    assert.deepEqual([nodesToRemove("vexxhost", [a], 0), nodesToRemove("helm", [a], 0)], [[], []]);
  });

  it("calls an index vacant only below the highest, and only if every server shows its own", () => {
    assert.deepEqual(vacantIndexes([b, heatServer(4)]), ["0", "2", "3"]);
    assert.deepEqual([vacantIndexes([c, server("renamed")]), vacantIndexes([])], [[], []]);
  });
});

describe("a Magnum driver", () => {
  const helmNode = node("a", { labels: { "capi.stackhpc.com/node-group": "blue" } });
  const cases = [
    [STACK_ID, [], "heat"],
    ["kube-a1b2c", [], "vexxhost"],
    ["prod-abcdefghijkl", [helmNode], "helm"],
    [STACK_ID, [helmNode], "unknown"],
    [null, [], "unknown"],
  ];
  for (const [id, nodes, driver] of cases) {
    it(`is ${driver} for the stack id ${id} and ${nodes.length} helm Nodes`, () => {
      assert.equal(driverOf(cluster({ stack_id: id }), nodes), driver);
    });
  }

  const abilities = [
    ["an unknown driver ignores names", backend("unknown"), record("blue"), "resize,reachZero,delete"],
    ["the control plane is never changed", backend("heat"), record("default-master"), ""],
    [
      "a group with no stack can only go",
      backend("heat"),
      record("a", { status: "CREATE_FAILED", stack_id: null }),
      "delete",
    ],
    ["an autoscaled default group is fixed", backend("vexxhost", { autoscaled: true }), record("default-worker"), ""],
  ];
  for (const [claim, spoken, group, expected] of abilities) {
    it(claim, () => {
      const can = capabilitiesOf(spoken, group);
      assert.equal(
        Object.keys(can)
          .filter((key) => can[key])
          .join(),
        expected,
      );
    });
  }

  it("is sent node labels and taints from 1.14 on, less those that a kubelet may not set", () => {
    const taints = [{ key: "gpu", effect: "NoSchedule" }];
    const nodeLabels = { tier: "general", "node-role.kubernetes.io/gpu": "" };
    const settings = { role: "worker", labels: {}, nodeLabels, taints };
    const request = {
      name: "a",
      pool: "p",
      size: 1,
      imageId: "i",
      flavor: { name: "f" },
      template: { magnumLabels: {} },
      settings,
    };
    const [before, since] = [13, 14].map((minor) => creationBody(request, backend("vexxhost", { minor })));
    assert.deepEqual(since, { ...before, node_labels: { tier: "general" }, node_taints: taints });
    assert.deepEqual([before.node_labels, before.labels], [undefined, { node_rollout_pool: "p" }]);
  });
});

describe("an upgrade", () => {
  const shows = (driver, updating, rest) =>
    isUpgrading({
      driver,
      cluster: cluster({ ...UPDATING, labels: { kube_tag: "v1.34.3" } }),
      records: updating.map((name) => record(name, UPDATING)),
      groups: new Map([["blue", { imageId: "image", members: [server("a")] }]]),
      nodes: [],
      templateImageId: "image",
      ...rest,
    });

  it("shows under Cluster API in the control plane, or in servers that trail the template", () => {
    assert.deepEqual([shows("vexxhost", ["default-master"]), shows("helm", ["blue"])], [true, false]);
    const rest = { templateImageId: "newer" };
    const groups = new Map([["blue", { imageId: "newer", members: [server("a")] }]]);
    assert.deepEqual([shows("helm", ["blue"], { ...rest, groups }), shows("vexxhost", ["blue"], rest)], [true, false]);
  });

  it("shows under helm in a group that is half replaced, although Magnum calls it complete", () => {
    const groups = new Map([["blue", { imageId: "image", members: [server("a"), server("b", { imageId: "older" })] }]]);
    assert.equal(shows("helm", [], { cluster: cluster(), records: [record("blue")], groups }), true);
  });

  it("shows under Heat in kubelets that trail kube_tag", () => {
    const labels = { "magnum.openstack.org/nodegroup": "default-worker" };
    const at = (kubeletVersion) =>
      shows("heat", ["default-master", "default-worker"], { nodes: [node("a", { labels, kubeletVersion })] });
    assert.deepEqual([at("v1.33.0"), at("v1.34.3")], [true, false]);
  });

  it("is ruled out by our write until a later reading shows the cluster at rest", () => {
    const activity = new WriteTracker();
    const blue = record("blue");
    const afterRest = (at) => {
      activity.recordStatuses({ cluster: cluster(), records: [blue], at });
      return [activity.explainsUpdate(at), activity.isOurs(blue)];
    };
    activity.beginWrite("blue");
    assert.deepEqual(afterRest(1), [true, true]);
    activity.endWrite(3);
    assert.deepEqual(
      [afterRest(2), afterRest(4)],
      [
        [true, true],
        [false, false],
      ],
    );
  });

  it("is ruled out for a while after a group was in progress", () => {
    const activity = new WriteTracker();
    activity.recordStatuses({ cluster: cluster(UPDATING), records: [record("blue", UPDATING)], at: 0 });
    assert.deepEqual([activity.explainsUpdate(10_000), activity.explainsUpdate(60_000)], [true, false]);
  });
});
