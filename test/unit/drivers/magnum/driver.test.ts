/** The driver on scripted clients, for the moments that a real Magnum passes through too quickly. */
import assert from "node:assert/strict";
import { ReplyError } from "../../../../src/clients/openstack/http/reply.ts";
import { MagnumDriver } from "../../../../src/drivers/magnum/driver.ts";
import { node } from "../../../support/objects.ts";
import { cluster, record, server } from "../../clients/openstack/support.ts";

const NAME = "prod-blue-bbbbbbbbbbbb-node-0";
const answered = (status) => new ReplyError({ service: "Magnum", about: "a request", status });
const blueNode = (serverId) => node(NAME, { serverId, labels: { "magnum.openstack.org/nodegroup": "blue" } });

describe("the Magnum driver", () => {
  let groups, servers, sent, magnum, nova, cinder;
  const blue = { name: "blue", members: [] };
  const change = (fields) => (groups[0] = { ...groups[0], ...fields });

  beforeEach(() => {
    [groups, servers, sent] = [[record("blue")], [server(NAME, { id: "live" })], []];
    magnum = {
      newestMinor: async () => 12,
      cluster: async () => cluster(),
      clusters: async () => [cluster()],
      template: async () => undefined,
      groups: async () => groups,
      group: async (_, reference) => groups.find(({ name, uuid }) => [name, uuid].includes(reference)),
      resize: async (_, resize) => sent.push(resize),
    };
    cinder = { quota: async () => new Map() };
    nova = {
      servers: async () => servers,
      server: async (id) => servers.find((one) => one.id === id),
      quota: async () => ({}),
    };
  });

  const open = (timeoutMs = 60_000) => {
    const clients = {
      magnum,
      nova,
      cinder,
      neutron: { quota: async () => ({}) },
      glance: { image: async () => ({}), requirements: async () => ({ minRamMiB: 0, minDiskGiB: 20, sizeGiB: 2 }) },
      heat: { stackName: async () => undefined },
      signal: new AbortController().signal,
    };
    return MagnumDriver.open(clients, cluster(), timeoutMs);
  };
  const observeBlue = async (nodes) => (await (await open()).observe(nodes)).groups.get("blue");

  it("counts a write whose reply was lost once it shows, and sends it once", async () => {
    magnum.resize = async (_, { count }) => {
      sent.push(change({ node_count: count }));
      throw answered(504);
    };
    await (await open()).grow(blue, 3);
    assert.equal(sent.length, 1);
  });

  it("says so when the conductor drops a write", async () => {
    await assert.rejects((await open(1)).grow(blue, 3), { transient: true, message: /not started .*conductor's log/ });
  });

  it("passes on why a resize failed", async () => {
    magnum.resize = async () => change({ status: "UPDATE_FAILED", status_reason: "Heat is down" });
    await assert.rejects((await open()).grow(blue, 3), /could not resize node group blue to 3: Heat is down/);
  });

  it("deletes no Heat group before it has a stack", async () => {
    change({ status: "CREATE_IN_PROGRESS", stack_id: null });
    const read = magnum.group;
    let reads = 0;
    magnum.group = (...args) => {
      if (++reads === 3) change({ stack_id: "stack" });
      return read(...args);
    };
    magnum.deleteGroup = async () => sent.push(groups.pop().stack_id);
    await (await open()).delete(blue);
    assert.deepEqual(sent, ["stack"]);
  });

  it("repeats, without waiting, an old helm deletion that a resize has undone", async () => {
    const stuck = { status: "DELETE_IN_PROGRESS", node_count: 0, updated_at: "2020-01-01T00:00:00+00:00" };
    groups.push(record("stuck", stuck));
    magnum.cluster = async () => cluster({ stack_id: "prod-abcdefghijkl" });
    magnum.resize = async (_, { count }) => {
      change({ node_count: count });
      servers.push(server("prod-abcdefghijkl-blue-bcdfg"));
    };
    magnum.deleteGroup = async (_, uuid) => sent.push(uuid);
    await (await open(3_600_000)).grow(blue, 3);
    assert.deepEqual(sent, ["uuid-stuck"]);
  });

  it("repeats a helm resize that has collided with another upgrade", async () => {
    magnum.cluster = async () => cluster({ stack_id: "prod-abcdefghijkl" });
    magnum.resize = async (_, { count }) => {
      const status_reason = "UPGRADE FAILED: another operation (install/upgrade/rollback) is in progress";
      if (sent.push(count) === 1) return change({ status: "UPDATE_FAILED", status_reason });
      change({ status: "UPDATE_IN_PROGRESS", node_count: count });
      servers.push(server("prod-abcdefghijkl-blue-bcdfg"));
    };
    await (await open()).grow(blue, 3);
    assert.deepEqual(sent, [3, 3]);
  });

  it("discards no server that has recovered since it was seen to fail", async () => {
    const retry = (await open()).retry({ ...blue, size: 2 }, [{ ...servers[0], status: "failed" }]);
    await assert.rejects(retry, { transient: true, message: /is now running/ });
    assert.deepEqual(sent, []);
  });

  for (const [driver, stack_id, label, pattern] of [
    ["vexxhost", "kube-abcde", "node.cluster.x-k8s.io/nodegroup", /Cluster API/],
    ["helm", "prod-abcdefghijkl", "capi.stackhpc.com/node-group", /Cluster API/],
    ["an unknown driver", null, "node.cluster.x-k8s.io/nodegroup", /unknown/],
    ["Heat, whatever its stack's id", null, "magnum.openstack.org/nodegroup", /^none$/],
  ]) {
    it(`says whether a rebuilt server could join again under ${driver}`, async () => {
      magnum.cluster = async () => cluster({ stack_id });
      const { rebuildBlockedReason = "none" } = await observeBlue([
        node(NAME, { serverId: "live", labels: { [label]: "blue" } }),
      ]);
      assert.match(rebuildBlockedReason, pattern);
    });
  }

  for (const [rootDisk, imageId, bootVolume, expected] of [
    ["the flavor's disk", "image", undefined, /flavor small has 10/],
    ["a volume", undefined, async () => ({ size: 15 }), /the boot volume has 15/],
    ["a volume that cannot be read", undefined, () => Promise.reject(answered(500)), /^$/],
  ]) {
    it(`judges whether an image fits if the cluster's servers boot from ${rootDisk}`, async () => {
      servers = [server(NAME, { imageId, keptVolumeIds: [] })];
      Object.assign(cinder, { bootVolume, bootImage: async () => "image" });
      nova.findFlavor = async () => ({ name: "small", ramMiB: 8192, diskGiB: 10 });
      const driver = await open();
      const template = { image: "new", imageId: "new", flavor: { id: "1", name: "small" }, magnumLabels: {} };
      const { bootErrors } = await driver.preflight({
        pool: {},
        spec: {},
        template,
        readView: () => driver.observe([]),
      });
      assert.match(bootErrors.map(({ message }) => message).join(), expected);
    });
  }

  it("keeps a member that Nova's list leaves out", async () => {
    nova.servers = async () => [];
    const { members, staleNodes } = await observeBlue([blueNode("live")]);
    assert.deepEqual([members.map(({ id }) => id), staleNodes], [["live"], []]);
  });

  it("does not call a Node stale once a new server of its name runs", async () => {
    assert.deepEqual((await observeBlue([blueNode("gone")])).staleNodes, []);
    servers = [server(NAME, { status: "building" })];
    assert.deepEqual((await observeBlue([blueNode("gone")])).staleNodes, [NAME]);
  });

  it("claims no server by name that another cluster could have made", async () => {
    assert.equal((await observeBlue([])).members.length, 1);
    magnum.clusters = async () => [cluster(), cluster({ uuid: "uuid-twin" })];
    assert.deepEqual((await observeBlue([])).members, []);
    magnum.clusters = () => Promise.reject(answered(403));
    assert.deepEqual((await observeBlue([])).members, []);
  });
});
