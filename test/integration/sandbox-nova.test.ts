import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { isReady } from "../sandbox/cluster/index.ts";
import { startSandbox } from "../sandbox/index.ts";
import { violations } from "../sandbox/referee/index.ts";
import { until } from "../sandbox/until.ts";
import { daemonSet, deployment } from "../sandbox/workloads.ts";

describe("the sandbox's Nova, with no Magnum", () => {
  let sandbox, compute, token, urls, scenario;

  const greeter = ({ frontsUrl, tokens }) => ({
    fronts: { greeter: tokens.guard(() => ({ status: 200, body: { hello: true } }), []) },
    catalog: { greeter: `${frontsUrl}/greeter` },
  });

  before(async () => {
    sandbox = await startSandbox({ magnum: false, extensions: [greeter] });
    compute = sandbox.cloud.compute;
    const { authUrl, applicationCredential } = sandbox.cloud.credentials;
    const { id, secret } = applicationCredential;
    const identity = { methods: ["application_credential"], application_credential: { id, secret } };
    const response = await fetch(`${authUrl}/auth/tokens`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ auth: { identity } }),
    });
    token = response.headers.get("x-subject-token");
    const { catalog } = (await response.json()).token;
    urls = Object.fromEntries(catalog.map(({ type, endpoints }) => [type, endpoints[0].url]));
  });
  after(() => sandbox?.stop());

  async function begin(options = {}) {
    scenario = await sandbox.novaScenario({ ...options, timing: { bootMs: 20, removeMs: 0, podStartMs: 0 } });
  }

  async function call(request, body, { service = "compute", version = "2.95" } = {}) {
    const [method, path] = request.split(" ");
    const headers = { "X-Auth-Token": token, "OpenStack-API-Version": `compute ${version}` };
    const response = await fetch(urls[service] + path, { method, headers, body: JSON.stringify(body) });
    const text = await response.text();
    return { status: response.status, text, ...(text !== "" && JSON.parse(text)) };
  }

  const base64 = (text) => Buffer.from(text).toString("base64");
  function create({ hints, ...server } = {}, options = {}) {
    const plain = { name: "new", flavorRef: "4", imageRef: scenario.imageId, networks: "auto" };
    const body = { server: { ...plain, user_data: base64(scenario.userData), ...server }, "os:scheduler_hints": hints };
    return call("POST /servers", body, options);
  }
  const bootVolume = (deleted) => ({
    imageRef: "",
    block_device_mapping_v2: [
      {
        boot_index: 0,
        source_type: "image",
        destination_type: "volume",
        uuid: scenario.imageId,
        volume_size: 20,
        delete_on_termination: deleted,
      },
    ],
  });
  const act = async (id, action, options) => (await call(`POST /servers/${id}/action`, action, options)).status;
  const reaches = (id, status) => until(`a server to be ${status}`, () => sandbox.servers.get(id)?.status === status);
  const nodeOf = (name) => sandbox.cluster.nodes.get({ name });
  const running = (name) =>
    until(`${name} to be Ready`, () => {
      const [node, { bootId, status }] = [nodeOf(name), sandbox.serverOf(name)];
      return status === "ACTIVE" && node?.status.nodeInfo.bootID === bootId && isReady(node) && node;
    });

  it("lists an extension in the catalog, and no Magnum", async () => {
    assert.equal(urls["container-infra"], undefined);
    assert.equal((await call("GET /", undefined, { service: "greeter" })).hello, true);
  });

  it("boots what the real openstack command asks for, on an address that a program can bind", async () => {
    await begin({ zones: ["a", "b"] });
    const group = compute.addServerGroup("apart", "anti-affinity");
    const userData = join(sandbox.dir, "user-data");
    await writeFile(
      userData,
      `${scenario.userData} --node-labels=tier=edge --register-with-taints=edge=yes:NoSchedule`,
    );
    const options = `--image old --flavor m1.large --network private --security-group nodes --key-name ops
      --boot-from-volume 20 --availability-zone b --server-group apart --property owner=me --tag blue
      --use-config-drive --user-data ${userData} --format json`.split(/\s+/);
    const env = { PATH: process.env.PATH, HOME: sandbox.dir, ...sandbox.env };
    const { stdout } = await promisify(execFile)("openstack", ["server", "create", ...options, "edge"], { env });

    const { metadata, spec, status } = await running("edge");
    const { server } = await call(`GET /servers/${JSON.parse(stdout).id}`);
    assert.deepEqual(
      [server.image, server.key_name, server.metadata, server.tags, server.server_groups, server.security_groups],
      ["", "ops", { owner: "me" }, ["blue"], [group], [{ name: "nodes" }]],
    );
    assert.deepEqual([metadata.labels.tier, metadata.labels["topology.kubernetes.io/zone"]], ["edge", "b"]);
    assert.deepEqual(spec.taints[0], { key: "edge", value: "yes", effect: "NoSchedule" });
    const address = server.addresses.private[0].addr;
    assert.deepEqual(status.addresses[0], { type: "InternalIP", address });
    const listener = createServer().listen(0, address);
    await once(listener, "listening");
    listener.close();
  });

  it("refuses bad creates, and makes nothing", async () => {
    await begin({ servers: [{ name: "first" }] });
    const [unknown, group] = [crypto.randomUUID(), compute.addServerGroup("apart", "anti-affinity")];
    const cases = [
      [400, /networks/, { networks: undefined }],
      [400, /Network/, { networks: [{ uuid: unknown }] }],
      [409, /in use/, { networks: [{ port: compute.networking.ports[0].id }] }],
      [400, /security_group/, { security_groups: [{ name: "none" }] }],
      [400, /key_name/, { key_name: "none" }],
      [400, /availability zone/, { availability_zone: "none" }],
      [400, /Flavor/, { flavorRef: "m1.large" }],
      [400, /user_data/, { user_data: "not base64" }],
      [400, /one disk/, { ...bootVolume(true), imageRef: scenario.imageId }],
      [400, /2\.52/, { tags: ["x"] }, {}, "2.51"],
      [403, /instances/, { min_count: 2 }, { instances: 2 }],
      [403, /ports/, {}, { ports: 1 }],
      [403, /in group/, { hints: { group }, min_count: 2 }, { serverGroupMembers: 1 }],
    ];
    for (const [status, message, server, quota = {}, version] of cases) {
      sandbox.cloud.quota = quota;
      const reply = await create(server, { version });
      assert.equal(reply.status, status, reply.text);
      assert.match(reply.text, message);
    }
    assert.equal(sandbox.servers.list().length, 1);
  });

  it("shows a unified limit that is not registered as 0, and enforces only that of servers", async () => {
    await begin();
    sandbox.cloud.quota = { unifiedLimits: true };
    assert.match((await create()).text, /Resource servers is over limit of 0 due to current usage 0 and delta 1/);
    sandbox.cloud.quota = { unifiedLimits: true, instances: 1 };
    assert.equal((await create()).status, 202);
    const { maxTotalInstances, maxTotalCores, totalCoresUsed } = (await call("GET /limits")).limits.absolute;
    assert.deepEqual([maxTotalInstances, maxTotalCores, totalCoresUsed], [1, 0, 4]);
  });

  it("fails a server that finds no host of its own, and keeps out one with a stale token", async () => {
    await begin();
    compute.hostsPerZone = 1;
    await create({ hints: { group: compute.addServerGroup("apart", "anti-affinity") }, max_count: 2 });
    await running("new-1");
    await reaches(sandbox.serverOf("new-2").id, "ERROR");

    sandbox.servers.joinToken = "rotated";
    await create({ name: "stale" });
    await create({ name: "fresh", user_data: base64("join rotated") });
    await running("fresh");
    assert.deepEqual([sandbox.serverOf("stale").status, nodeOf("stale")], ["ACTIVE", undefined]);
  });

  it("loses a reply, and lists the server late", async () => {
    await begin();
    Object.assign(sandbox.cloud.faults, { loseCreateReplies: 1, listDelayMs: 600_000 });
    await assert.rejects(create({ name: "lost", tags: ["mine"] }), /fetch failed/);
    sandbox.cloud.faults.listDelayMs = 0;
    await create({ name: "seen", tags: ["mine"] });
    await create({ name: "other" });
    assert.deepEqual(
      (await call("GET /servers?tags=mine")).servers.map(({ name }) => name),
      ["seen"],
    );
    assert.equal((await call(`GET /servers/${sandbox.serverOf("lost").id}`)).status, 200);
  });

  it("leaves behind the ports and volumes that were not Nova's to delete, and the referee sees them", async () => {
    await begin();
    sandbox.cluster.kubelets.deleteNodesOfGoneServers = true;
    const { port } = await call(
      "POST /v2.0/ports",
      { port: { network_id: compute.networking.networks[0].id } },
      { service: "network" },
    );
    await create({ name: "tidy", ...bootVolume(true) });
    await create({ name: "messy", ...bootVolume(false), networks: [{ port: port.id }] });
    await Promise.all(["tidy", "messy"].map(running));
    const [volume] = compute.volumes.of(sandbox.serverOf("messy").id);
    for (const { id } of sandbox.servers.list()) await call(`DELETE /servers/${id}`);
    await until("the Nodes to go", () => sandbox.cluster.nodes.list().length === 0);

    assert.deepEqual(violations(await sandbox.referee.record(), { maxServers: 1 }), [
      "There were 2 servers at once; the limit is 1.",
      `The volume ${volume.id} was left behind.`,
      `The port ${port.id} was left behind.`,
    ]);
  });

  it("keeps metadata within its limits", async () => {
    await begin({ servers: [{ name: "one", metadata: { kept: "1" } }] });
    const path = `/servers/${scenario.serverIds[0]}/metadata`;
    const many = Object.fromEntries(Array.from({ length: 128 }, (_, index) => [`key${index}`, ""]));
    assert.equal((await call(`POST ${path}`, { metadata: { long: "x".repeat(256) } })).status, 400);
    assert.equal((await call(`POST ${path}`, { metadata: many })).status, 403);
    await call(`PUT ${path}/a:b`, { meta: { "a:b": "2" } });
    assert.deepEqual((await call(`GET ${path}`)).metadata, { kept: "1", "a:b": "2" });
    assert.equal((await call(`DELETE ${path}/kept`)).status, 204);
    assert.equal((await call(`GET ${path}/kept`)).status, 404);
  });

  it("rebuilds a volume-backed server from 2.93 on, under the same Node", async () => {
    await begin({ servers: [{ name: "one", bootVolumeGiB: 20 }], workloads: [daemonSet("agent")] });
    const [[id], before] = [scenario.serverIds, nodeOf("one")];
    const rebuild = { imageRef: sandbox.cloud.addImage({ name: "new", behaviour: { osImage: "New Linux" } }) };
    assert.equal(await act(id, { rebuild }, { version: "2.92" }), 400);
    assert.equal(await act(id, { rebuild }), 202);

    const { metadata, status } = await running("one");
    assert.deepEqual([metadata.uid, status.nodeInfo.osImage], [before.metadata.uid, "New Linux"]);
    assert.notEqual(status.nodeInfo.bootID, before.status.nodeInfo.bootID);
    const { volume } = await call(`GET /volumes/${compute.volumes.of(id)[0].id}`, undefined, { service: "volumev3" });
    assert.equal(volume.volume_image_metadata.image_id, rebuild.imageRef);
    const record = await sandbox.referee.record();
    assert.deepEqual([violations(record), record.interruptions.length, record.lowestReadyNodes], [[], 1, 0]);
  });

  it("blames a reboot and a stop with no drain, and counts the pods again once they are back", async () => {
    await begin({ servers: [{ name: "one" }], workloads: [deployment("web", { replicas: 1 })] });
    const [id] = scenario.serverIds;
    await fetch(`${sandbox.cloud.machinesUrl}/one/stage`, { method: "POST", body: '{"kernelVersion":"7.0"}' });
    assert.equal(await act(id, { reboot: { type: "SOFT" } }), 202);
    assert.equal((await running("one")).status.nodeInfo.kernelVersion, "7.0");

    assert.deepEqual([await act(id, { "os-start": null }), await act(id, { "os-stop": null })], [409, 202]);
    await reaches(id, "SHUTOFF");
    assert.deepEqual([await act(id, { reboot: { type: "SOFT" } }), await act(id, { "os-start": null })], [409, 202]);
    await running("one");
    await until(
      "the pod to run again",
      async () => (await sandbox.referee.record()).workloads["default/web"].ready === 1,
    );
    const record = await sandbox.referee.record();
    const blamed = (limits) => violations(record, limits).map((line) => line.replace(/-.*/, ""));
    const [rebooted, stopped] = ["rebooted", "stopped"].map(
      (done) => `Server one was ${done} while it ran default/web`,
    );
    assert.deepEqual(blamed(), [rebooted, stopped]);
    assert.deepEqual(blamed({ mayStop: ["one"] }), [rebooted]);
  });
});
