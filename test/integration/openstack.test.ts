/** The OpenStack ports against the real Keystone and Magnum. Nodes are made up from the simulated servers. */
import assert from "node:assert/strict";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connectOpenStack } from "../../src/clients/openstack/index.ts";
import { startCloud } from "../sandbox/cloud/index.ts";
import { Servers } from "../sandbox/servers.ts";
import { until } from "../sandbox/until.ts";
import { node } from "../support/objects.ts";
import { isFieldError, serverIdsIn } from "../unit/clients/openstack/support.ts";
import { MagnumDriver } from "../../src/drivers/magnum/driver.ts";
import { buildTemplate } from "../../src/drivers/index.ts";
import { parsePool } from "../../src/config/schema/pool.ts";

const NEVER_MS = 3_600_000;
const ids = (members) => members.map(({ id }) => id).sort();
const statuses = ({ members }) => members.map(({ status }) => status).sort();

describe("the OpenStack ports", function () {
  this.timeout(120_000);
  const servers = new Servers();
  const nodes = new Map();
  const connections = [];
  let dir, cloud, openstack, driver, oldImage, newImage, removed;

  servers.on("removing", ({ id }) => removed.push(id));
  servers.on("booted", ({ id, name, nodeLabels, behaviour }) => {
    if (behaviour.node === "absent" || nodes.has(name)) return;
    nodes.set(name, node(name, { serverId: id, labels: nodeLabels }));
  });

  async function connect(options = {}) {
    const signal = new AbortController().signal;
    const connection = await connectOpenStack({ env: { HOME: dir, ...cloud.env }, cwd: dir, signal, ...options });
    connections.push(connection);
    return connection;
  }

  const open = async (from = openstack, startTimeoutMs = undefined) =>
    MagnumDriver.open(from.clients, await from.findCluster("prod"), startTimeoutMs);
  const observe = () => driver.observe([...nodes.values()]);
  const group = async (name) => (await observe()).groups.get(name);

  async function cluster(kind, groups, options = {}) {
    await cloud.createCluster({ name: "prod", driver: kind, imageId: oldImage, groups, ...options });
    driver = await open();
    return observe();
  }

  /** Waits for a state of one group. No change of ours may ever read as an upgrade. */
  const reaches = (name, holds) =>
    until(`${name} to reach ${holds}`, async () => {
      const view = await observe();
      assert.equal(view.unavailable, undefined);
      const found = view.groups.get(name);
      return holds(found) && (found ?? true);
    });

  const settles = (name, size) =>
    reaches(
      name,
      (found) => found.status === "stable" && statuses(found).join() === Array(size).fill("running").join(),
    );

  async function create(name, size, rest = {}) {
    const [{ defaults }, flavor] = await Promise.all([observe(), openstack.catalog.flavor("m1.xlarge")]);
    await driver.create({
      name,
      pool: "workers",
      size,
      imageId: newImage,
      flavor,
      template: buildTemplate(parsePool("workers", { image: newImage, flavor: flavor.name, size }), newImage, flavor),
      settings: defaults.settings,
      ...rest,
    });
  }

  async function limitsOf(name) {
    const { minNodeCount, maxNodeCount } = (await cloud.groups("prod")).find((found) => found.name === name);
    return [minNodeCount, maxNodeCount];
  }

  async function deleteByHand({ id }) {
    servers.remove(id, 0);
    await until("the server to go", () => !servers.get(id));
    removed = [];
  }

  before(async () => {
    dir = await mkdtemp(join(tmpdir(), "openstack-"));
    cloud = await startCloud({ dir, servers });
  });

  beforeEach(async () => {
    await cloud.reset();
    nodes.clear();
    removed = [];
    Object.assign(servers.timing, { bootMs: 20, removeMs: 20 });
    oldImage = cloud.addImage({ name: "old" });
    newImage = cloud.addImage({ name: "new" });
    openstack = await connect();
  });

  afterEach(() => Promise.all(connections.splice(0).map((connection) => connection.close())));

  after(async () => {
    await cloud?.stop();
    servers.clear();
    await rm(dir, { recursive: true, force: true });
  });

  for (const kind of ["heat", "vexxhost", "helm"]) {
    describe(`under the ${kind} driver`, () => {
      const removeByName = kind !== "helm";

      it("reads groups, real images, capabilities and quota, over several pages", async () => {
        cloud.setServerPageSize(2);
        cloud.quota = { instances: 10, cores: 40 };
        const labels = { boot_volume_size: "20" };
        const groups = [
          { name: "default-worker", size: 2 },
          { name: "gpu", size: 1, imageId: "old", flavor: "6", role: "gpu", dockerVolumeSize: 30 },
        ];
        const view = await cluster(kind, groups, { labels });
        for (const { name, serverIds } of await cloud.groups("prod")) {
          assert.deepEqual(ids(view.groups.get(name).members), serverIds.toSorted());
        }
        const can = { resize: true, removeByName, reachZero: true, delete: true };
        const { members, rebuildBlockedReason, quotaUsage, ...gpu } = view.groups.get("gpu");
        assert.equal(rebuildBlockedReason === undefined, kind === "heat");
        assert.equal(quotaUsage.perServer["GiB of volumes"], kind === "heat" ? 20 + 30 : 20);
        assert.deepEqual(quotaUsage.perGroup, kind === "helm" ? undefined : { "server groups": 1 });
        assert.deepEqual(gpu, {
          name: "gpu",
          size: 1,
          minSize: 0,
          range: undefined,
          status: "stable",
          statusReason: undefined,
          imageId: oldImage,
          flavorName: "g1.large",
          settings: { role: "gpu", volumeSize: 30, labels, nodeLabels: {}, taints: [] },
          madeFor: undefined,
          controlPlane: false,
          can,
          staleNodes: [],
        });
        assert.deepEqual([members[0].status, members[0].imageId], ["running", oldImage]);
        assert.deepEqual(view.groups.get("default-worker").can, { ...can, delete: false });
        assert.equal(view.groups.get("default-master").controlPlane, true);
        assert.deepEqual(view.defaults.can, can);
        assert.deepEqual(view.quota, { instances: 6, vcpus: 26, ramMiB: Infinity, others: {} });
        assert.equal(view.forcedImageId, kind === "helm" ? oldImage : undefined);
        assert.deepEqual(
          [view.serverIds.size, new Set(await serverIdsIn(openstack.clients.nova))],
          [4, view.serverIds],
        );
      });

      it("creates, grows, empties and deletes a group, and shows each write once it resolves", async () => {
        await cluster(kind, [{ name: "workers-11111111", size: 1 }], { labels: { kube_tag: "v1.34.3" } });
        const name = "workers-12222222";
        await create(name, 2);
        const made = await group(name);
        assert.deepEqual([made.size, made.madeFor, made.settings.labels], [2, "workers", { kube_tag: "v1.34.3" }]);
        const booted = await settles(name, 2);
        assert.deepEqual([booted.imageId, booted.flavorName], [kind === "helm" ? oldImage : newImage, "m1.xlarge"]);
        assert.equal(booted.members[0].imageId, kind === "helm" ? oldImage : newImage);
        await create(name, 2);
        await assert.rejects(create("workers-11111111", 1), /was not made for pool workers/);

        await driver.grow(booted, 3);
        assert.equal((await group(name)).size, 3);
        await driver.grow(booted, 1);
        const grown = await settles(name, 3);
        await driver.empty(grown);
        assert.equal((await group(name)).size, 0);
        const emptied = await settles(name, 0);
        assert.deepEqual(new Set(emptied.staleNodes), new Set(grown.members.map((member) => member.name)));

        await driver.delete(emptied);
        assert.equal((await group(name))?.status ?? "deleting", "deleting");
        await reaches(name, (found) => !found);
        await driver.delete(emptied);
        assert.deepEqual(removed.toSorted(), ids(grown.members));
      });

      it("knows a failed server that has no Node, and replaces it alone", async () => {
        await cluster(kind, [{ name: "workers-11111111", size: 1 }]);
        cloud.faults.failNextServers = 1;
        await create("workers-12222222", 2);
        const status = kind === "heat" ? "failed" : "changing";
        const broken = await reaches(
          "workers-12222222",
          (found) => found.status === status && statuses(found).join() === "failed,running",
        );
        const failed = broken.members.filter((member) => member.status === "failed");
        assert.match(failed[0].fault, /No valid host/);
        await driver.retry(broken, failed);
        await settles(broken.name, 2);
        assert.deepEqual(removed, ids(failed));
      });

      if (!removeByName) return;

      it("lowers the minimum, and removes exactly two servers that are named moments apart", async () => {
        const { groups } = await cluster(kind, [{ name: "default-worker", size: 4, minNodeCount: 3 }]);
        const blue = groups.get("default-worker");
        const [first, , second] = blue.members;
        const outcomes = await Promise.allSettled([driver.remove(blue, [first]), driver.remove(blue, [second])]);
        assert.deepEqual([outcomes[0].status, outcomes[1].reason.transient], ["fulfilled", true]);
        await driver.remove(await settles(blue.name, 3), [second]);
        await settles(blue.name, 2);
        assert.deepEqual(removed, [first.id, second.id]);
      });

      it("sends no shrink whose targets do not resolve once a server has been deleted by hand", async () => {
        const blue = (await cluster(kind, [{ name: "blue", size: 4 }])).groups.get("blue");
        const [lost, chosen] = blue.members;
        servers.timing.bootMs = NEVER_MS;
        await deleteByHand(lost);
        const now = await group("blue");
        assert.deepEqual(now.staleNodes, [lost.name]);
        const unsafe = [[blue, lost], [blue, chosen], [now, lost], ...(kind === "heat" ? [] : [[now, chosen]])];
        for (const [given, member] of unsafe) {
          await assert.rejects(driver.remove(given, [member]), { transient: true, message: /was not shrunk/ });
        }
        assert.deepEqual([(await group("blue")).size, removed], [4, []]);
        assert.equal(await driver.readServer(lost.id), undefined);
      });
    });
  }

  describe("under the heat driver alone", () => {
    it("refills the place of a server whose Node has gone too", async () => {
      const [lost, ...others] = (await cluster("heat", [{ name: "blue", size: 3 }])).groups.get("blue").members;
      await deleteByHand(lost);
      nodes.delete(lost.name);
      driver = await open();
      await driver.retry(await group("blue"), []);
      assert.deepEqual((await settles("blue", 3)).members.slice(0, 2), others);
      assert.deepEqual(removed, []);
    });

    it("gives up empty places, below and above the rest, along with the server that it is to remove", async () => {
      const { members } = (await cluster("heat", [{ name: "blue", size: 5 }])).groups.get("blue");
      const [low, kept, chosen, alsoKept, high] = members;
      for (const lost of [low, high]) await deleteByHand(lost);
      for (const lost of [low, high]) nodes.delete(lost.name);
      driver = await open();
      const blue = await group("blue");
      assert.equal(blue.missingServers, 2);
      await driver.remove(blue, [chosen]);
      const after = await settles("blue", 2);
      assert.deepEqual([after.size, after.members, removed], [2, [kept, alsoKept], [chosen.id]]);
    });

    it("offers a range and takes it back, and restores limits that a resize had to widen", async () => {
      const blue = (await cluster("heat", [{ name: "blue", size: 2 }])).groups.get("blue");
      await driver.setRange(blue, { min: 2, max: 2 });
      await driver.remove(await settles("blue", 2), [blue.members[0]]);
      assert.deepEqual((await settles("blue", 1)).range, { min: 1, max: 2 });
      await driver.grow(blue, 2);
      assert.deepEqual((await settles("blue", 2)).range, { min: 2, max: 2 });
      await driver.setRange(blue, undefined);
      assert.deepEqual([(await group("blue")).range, await limitsOf("blue")], [undefined, [0, null]]);
    });

    it("reports a quota that ran out, and asks again for what is missing", async () => {
      await cluster("heat", []);
      cloud.quota = { instances: 2 };
      await create("green", 2);
      const short = await reaches("green", (found) => found.status === "failed");
      assert.match(short.statusReason, /Quota exceeded/);
      assert.equal(short.members.length, 1);
      await driver.retry(short, []);
      const still = await reaches("green", (found) => found.status === "failed");
      cloud.quota = {};
      await driver.retry(still, []);
      await settles("green", 2);
    });

    it("gives a server with no Node to no group while two could have named it", async () => {
      await cluster("heat", []);
      const imageId = cloud.addImage({ name: "mute", behaviour: { node: "absent" } });
      const request = { pool: "general", size: 1, imageId, settings: (await observe()).defaults.settings };
      const flavor = await openstack.catalog.flavor("m1.large");
      const template = buildTemplate(
        parsePool("general", { image: imageId, flavor: flavor.name, size: 1 }),
        imageId,
        flavor,
      );
      await Promise.all(
        ["general-a1", "general-a2"].map((name) => driver.create({ ...request, name, flavor, template })),
      );
      await until("both servers", () => servers.list().length === 3);
      const { groups } = await observe();
      assert.deepEqual([groups.get("general-a1").members, groups.get("general-a2").members], [[], []]);
    });

    it("finds out up front that an old API cannot reach zero, or has no groups", async () => {
      await cloud.capMagnumVersion("1.9");
      const blue = (await cluster("heat", [{ name: "blue", size: 1, minNodeCount: 1 }])).groups.get("blue");
      assert.deepEqual(blue.can, { resize: true, removeByName: true, reachZero: false, delete: true });
      await assert.rejects(driver.empty(blue), { transient: false, message: /needs Magnum API version 1.10/ });
      await create("green", 1);
      await cloud.capMagnumVersion("1.8");
      await assert.rejects(open(await connect()), /node groups need 1.9/);
    });

    it("tells an upgrade from its own changes", async () => {
      const labels = { kube_tag: "v1.30.0" };
      const { groups } = await cluster("heat", [{ name: "default-worker", size: 1 }], { labels });
      await driver.grow(groups.get("default-worker"), 2);
      const blue = await settles("default-worker", 2);
      await cloud.setClusterStatus("prod", "UPDATE_COMPLETE");
      await observe();
      await cloud.setClusterStatus("prod", "UPDATE_IN_PROGRESS");
      assert.match((await observe()).unavailable, /cluster prod is being upgraded/);
      await cloud.setClusterStatus("prod", "DELETE_IN_PROGRESS");
      assert.match((await observe()).unavailable, /is being deleted/);
      await assert.rejects(driver.grow(blue, 3), /cannot be resized to 3: cluster prod is being deleted/);
      await cloud.deleteCluster("prod");
      await assert.rejects(observe(), { transient: false, message: /has been deleted/ });
    });

    it("reads one server and its console, and refuses the Nodes of another cluster", async () => {
      const [member] = (await cluster("heat", [{ name: "blue", size: 1 }])).groups.get("blue").members;
      assert.match(await driver.consoleLog(member.id), /Started kubelet/);
      servers.stop(member.id);
      assert.deepEqual(await driver.readServer(member.id), { ...member, status: "off" });
      nodes.clear();
      await cloud.createCluster({ name: "staging", driver: "heat", imageId: oldImage });
      await assert.rejects(observe(), isFieldError("kubeconfig", /is for another cluster/));
    });
  });

  describe("under the Cluster API drivers alone", () => {
    it("never shrinks part of a helm group, and empties it past its minimum", async () => {
      const blue = (await cluster("helm", [{ name: "blue", size: 2, minNodeCount: 1 }])).groups.get("blue");
      await assert.rejects(driver.remove(blue, [blue.members[0]]), {
        transient: false,
        message: /cannot remove chosen/,
      });
      assert.deepEqual([(await group("blue")).size, removed], [2, []]);
      await driver.remove(blue, blue.members);
      await settles("blue", 0);
    });

    for (const kind of ["vexxhost", "helm"]) {
      it(`counts the servers that the autoscaler added, and holds a ${kind} group at that count`, async () => {
        const labels = { auto_scaling_enabled: "true", min_node_count: "1" };
        const blue = { name: "blue", size: 1, minNodeCount: 1, maxNodeCount: 4 };
        await cluster(kind, [{ name: "default-worker", size: 1 }, blue], { labels });
        cloud.clusterApi.scale((await openstack.findCluster("prod")).uuid, "blue", 3);
        const grown = await settles("blue", 3);
        assert.deepEqual([grown.size, grown.range], [3, { min: 1, max: 4 }]);
        await driver.setRange(grown, undefined);
        assert.deepEqual([(await settles("blue", 3)).range, await limitsOf("blue")], [undefined, [3, 3]]);
        await driver.setRange(grown, { min: 2, max: 5 });
        assert.deepEqual([(await settles("blue", 3)).range, removed], [{ min: 2, max: 5 }, []]);
      });

      it(`creates and deletes, but never resizes, where ${kind} autoscales`, async () => {
        const labels = { auto_scaling_enabled: "true", min_node_count: "1" };
        const { defaults } = await cluster(kind, [{ name: "default-worker", size: 1 }], { labels });
        assert.deepEqual(defaults.can, { resize: false, removeByName: false, reachZero: false, delete: true });
        await create("green", 2);
        const green = await settles("green", 2);
        await assert.rejects(driver.grow(green, 3), /auto_scaling_enabled/);
        await driver.delete(green);
        await reaches("green", (found) => !found);
      });
    }
  });

  for (const kind of ["heat", "helm"]) {
    it(`goes on beside a ${kind} group that stays in DELETE_IN_PROGRESS`, async () => {
      const { groups } = await cluster(kind, [{ name: "blue", size: 1 }]);
      cloud.faults.stuckDelete = (name) => name === "blue";
      await driver.empty(groups.get("blue"));
      await driver.delete(await settles("blue", 0));
      driver = await open(await connect(), 5000);
      await create("green", 1);
      await driver.delete(await settles("green", 1));
      await reaches("green", (found) => !found);
      const { status, members } = await group("blue");
      assert.deepEqual([status, members], ["deleting", []]);
    });
  }
});
