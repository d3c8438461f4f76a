import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { openEtcd } from "../../src/clients/etcd/index.ts";
import { controlPlaneSchema } from "../../src/config/schema/control-plane.ts";
import { controlPlaneObjection } from "../../src/service/drain/control-plane-check.ts";
import { createAuthority } from "../sandbox/cluster/certificate.ts";
import { startEtcd } from "../sandbox/etcd/index.ts";
import { Servers } from "../sandbox/servers.ts";
import { until } from "../sandbox/until.ts";

describe("the etcd port, on real members", function () {
  this.timeout(120_000);
  let servers, closing, port, dir, etcd, spec;

  const specOf = (changes = {}) => controlPlaneSchema.parse({ etcd: { ...etcd.access, ...changes } }).etcd;
  const nodes = () => servers.list().map(({ address }) => ({ addresses: [address] }));
  const serverOf = (name) => servers.list().find((server) => server.name === name);
  const unhealthyReasons = ({ members = [] }) =>
    Object.fromEntries(members.map(({ name, unhealthyReason }) => [name, unhealthyReason]));
  const readUntil = (what, isReached) =>
    until(what, async () => [await port.read(spec, nodes())].find(({ members }) => members && isReached(members)));
  const healthy = (count) =>
    readUntil(
      `${count} healthy members`,
      (members) => members.length === count && members.every((one) => !one.unhealthyReason),
    );

  async function boot(name, imageId = "good") {
    const server = servers.create({ name, imageId, behaviour: {} }, 0);
    await until(`${name} to boot`, () => server.status === "ACTIVE");
    return server;
  }

  /** As the engine does, for as long as etcd refuses for now. */
  const remove = (id) =>
    until("the removal", () =>
      port.remove(spec, nodes(), id).then(
        () => true,
        (error) => assert.ok(error.transient, error),
      ),
    );

  beforeEach(async () => {
    servers = new Servers();
    closing = new AbortController();
    port = openEtcd({ cwd: tmpdir(), signal: closing.signal });
    dir = mkdtempSync(join(tmpdir(), "etcd-port-"));
    await Promise.all(["a", "b", "c"].map((name) => boot(name)));
    etcd = await startEtcd({ dir, servers, hostsMember: ({ name }) => name.length === 1 });
    spec = specOf();
    // From this first reading the port learns which cluster is ours.
    await healthy(3);
  });
  afterEach(async () => {
    closing.abort();
    await etcd?.stop();
    rmSync(dir, { recursive: true, force: true });
  });

  it("reads every member, with its exact id, its host and who leads", async () => {
    const { members } = await healthy(3);
    for (const { ID, name } of await etcd.client.members(etcd.running())) {
      const { id, hosts, learner } = members.find((member) => member.name === name);
      assert.deepEqual([BigInt(`0x${id}`), hosts, learner], [BigInt(ID), [serverOf(name).address], false]);
    }
    assert.equal(members.filter(({ leader }) => leader).length, 1);
  });

  it("lets a guard spare one of three nodes, and no second before the first one's member is removed", async () => {
    const mark = JSON.stringify({ version: 1, pool: "guard-0123456789ab", step: "draining", since: 0 });
    async function objectionTo(name, drained) {
      const cluster = servers.list().map((server) => ({
        name: server.name,
        addresses: [server.address],
        ready: true,
        labels: { "node-role.kubernetes.io/control-plane": "" },
        annotations: server.name === drained ? { "node-rollout/mark": mark } : {},
      }));
      const leaving = [{ member: { name }, node: cluster.find((node) => node.name === name) }];
      const reading = await port.read(spec, cluster);
      return controlPlaneObjection({ leaving, nodes: cluster, controlPlane: { etcd: spec }, reading });
    }
    assert.equal(await objectionTo("a"), undefined);
    const { id } = (await healthy(3)).members.find(({ name }) => name === "a");
    assert.match((await objectionTo("b", "a")).remedy, new RegExp(`etcdctl member remove ${id}`));
    await remove(id);
    await healthy(2);
    assert.match((await objectionTo("b", "a")).message, /left with 1 healthy members, and needs 2/);
  });

  it("finds the others from one endpoint, with credentials given as text", async () => {
    const [ca, cert, key] = ["ca", "cert", "key"].map((name) => readFileSync(etcd.access[name], "utf8"));
    const endpoints = [`https://${serverOf("b").address}:${etcd.access.port}`];
    const reading = await port.read(specOf({ endpoints, ca, cert, key }), []);
    assert.deepEqual(unhealthyReasons(reading), { a: undefined, b: undefined, c: undefined });
  });

  it("says which side turns the other's certificate down", async () => {
    const stranger = createAuthority("stranger");
    assert.match((await port.read(specOf({ ca: stranger.cert }), nodes())).error, /ca does not vouch for/);
    assert.match((await port.read(specOf(stranger.issue("client")), nodes())).error, /turns the client certificate/);
  });

  it("shows an alarm on every member, since it stops all writes", async () => {
    const [{ ID: memberID }] = await etcd.client.members(etcd.running());
    const alarm = (action) =>
      etcd.client.call(etcd.running(), "maintenance/alarm", { action, memberID, alarm: "NOSPACE" });
    await alarm("ACTIVATE");
    await readUntil("the alarm", (members) =>
      members.every(({ unhealthyReason }) => unhealthyReason === "reports the alarm NOSPACE"),
    );
    await alarm("DEACTIVATE");
    await healthy(3);
  });

  it("refuses nodes of two clusters, and later takes a stranger for no member", async () => {
    const stray = await boot("stray");
    const other = await startEtcd({ dir, servers, hostsMember: (server) => server === stray, like: etcd });
    try {
      assert.match((await port.read(specOf(), nodes())).error, /members of different etcd clusters answer/);
      assert.deepEqual(unhealthyReasons(await port.read(spec, nodes())), { a: undefined, b: undefined, c: undefined });
    } finally {
      await other.stop();
      servers.remove(stray.id, 0);
    }
  });

  it("shows a member that was added and never started, and a learner, and removes them", async () => {
    etcd.brokenImages.add("bad");
    const bad = await boot("x", "bad");
    const { members } = await readUntil("a fourth member", (list) => list.length === 4);
    const { id, hosts, unhealthyReason } = members.find(({ name }) => name === "");
    assert.deepEqual([hosts, unhealthyReason], [[bad.address], "has been added and has not started"]);
    await remove(id);
    await remove(id);

    const learner = { peerURLs: [`https://${bad.address}:${etcd.access.port}`], isLearner: true };
    await until("a learner", () => etcd.client.call(etcd.running(), "cluster/member/add", learner));
    const learning = await readUntil("the learner", (list) => list.some((member) => member.learner));
    await remove(learning.members.find((member) => member.learner).id);
    servers.remove(bad.id, 0);
    await healthy(3);
  });

  it("removes the leader once another has taken over", async () => {
    await boot("d");
    const leader = (await healthy(4)).members.find((member) => member.leader);
    await remove(leader.id);
    const { members } = await port.read(spec, nodes());
    assert.deepEqual([members.length, members.filter((member) => member.leader).length], [3, 1]);
    servers.remove(serverOf(leader.name).id, 0);
    const { losses, lists, writes } = await etcd.record();
    assert.deepEqual([losses, lists.at(-1)], [[], members.map(({ name }) => name).sort()]);
    assert.ok(writes > 0);
  });

  it("takes no member for unhealthy because its leader has just died", async () => {
    const leader = (await healthy(3)).members.find((member) => member.leader);
    servers.stop(serverOf(leader.name).id);
    const reading = await readUntil("the leader's loss", (members) => unhealthyReasons({ members })[leader.name]);
    assert.deepEqual(
      reading.members.filter(({ unhealthyReason }) => unhealthyReason).map(({ name }) => name),
      [leader.name],
    );
    servers.start(serverOf(leader.name).id);
    await healthy(3);
  });

  it("shows a lost quorum, as the sandbox's watcher does, and removes nobody then", async () => {
    const [first, second, last] = (await healthy(3)).members;
    servers.stop(serverOf(first.name).id);
    // A request that is under way while the member dies is reset, and only later ones are refused.
    await readUntil("a refusal", (members) => /ECONNREFUSED/.test(unhealthyReasons({ members })[first.name]));
    const reading = await readUntil(
      "one member down",
      (list) => list.filter(({ unhealthyReason }) => unhealthyReason).length === 1,
    );
    assert.match(unhealthyReasons(reading)[first.name], /does not answer \(ECONNREFUSED\)/);
    assert.deepEqual((await etcd.record()).losses, []);

    servers.stop(serverOf(second.name).id);
    await readUntil("no leader", (members) => unhealthyReasons({ members })[last.name] === "has no leader");
    await assert.rejects(port.remove(spec, nodes(), first.id), {
      transient: true,
      message: /no other member is healthy/,
    });
    assert.ok((await etcd.record()).losses.includes("Only 1 of etcd's 3 members ran."));

    for (const { name } of [first, second]) servers.start(serverOf(name).id);
    await healthy(3);
  });
});
