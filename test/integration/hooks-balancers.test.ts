/** The Octavia hooks and client, against the sandbox's front and a real HAProxy. The cluster is a stand-in. */
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createHookRunner } from "../../src/hooks/index.ts";
import { Transport } from "../../src/clients/openstack/http/transport.ts";
import { Octavia as Client } from "../../src/clients/openstack/octavia.ts";
import { serve } from "../sandbox/cloud/http.ts";
import { Octavia } from "../sandbox/routers/octavia.ts";
import { CONTEXT } from "../unit/hooks/fixtures.ts";
import { hooksSchema } from "../../src/config/schema/hooks-section.ts";

const ADDRESSES = { a: "127.77.0.1", b: "127.77.0.2", c: "127.77.0.3", d: "127.77.0.4" };

describe("hooks.loadBalancers with an Octavia pool", () => {
  const octavia = new Octavia();
  const signal = new AbortController().signal;
  const transport = new Transport({ tls: { rejectUnauthorized: true }, env: {}, signal });
  let dir;
  let front;
  let port;
  const listeners = [];
  let runner;
  /** The nodes with a Ready router pod, and those whose servers are gone. */
  let ready;
  let gone;
  /** The bodies of the writes. */
  let sent;

  const listen = (node) =>
    new Promise((resolve) => {
      const listener = createServer((socket) => socket.on("error", () => undefined).end());
      listeners.push(listener.listen(port, ADDRESSES[node], () => resolve((port = listener.address().port))));
    });

  before(async () => {
    dir = mkdtempSync(join(tmpdir(), "lb-"));
    front = await serve(octavia.extension({ dir, tokens: { guard: (service) => service }, frontsUrl: "" }).fronts);
  });
  beforeEach(async () => {
    [ready, gone, port] = [new Set(Object.keys(ADDRESSES)), new Set(), 0];
    await listen("a");
    sent = [];
    const send = (call) => {
      if (call.body) sent.push(call.body);
      return transport.send(call);
    };
    const session = { endpoint: async () => `${front.url}/load-balancer/v2`, send };
    const balancers = Object.assign(new Client(session), { serverExists: async (id) => !gone.has(id) });
    const backends = {
      nodes: async () => Object.entries(ADDRESSES).map(([name, address]) => ({ name, addresses: [address] })),
      nodesRunning: async () => ready,
    };
    const services = { balancers: async () => balancers, backends: async () => backends };
    runner = createHookRunner({ env: {}, cwd: dir, signal, services });
  });
  afterEach(async () => {
    for (const listener of listeners.splice(0)) listener.close();
    await octavia.clear();
  });
  after(async () => {
    await Promise.all([transport.close(), front.stop()]);
    rmSync(dir, { recursive: true });
  });

  async function balanced(nodes, { monitor, ...options } = {}) {
    const members = Object.entries(nodes).map(([node, fields]) => ({
      address: ADDRESSES[node],
      protocol_port: port,
      ...fields,
    }));
    const balancer = await octavia.addBalancer({
      name: "edge",
      pools: [{ name: "web", monitor, members }],
      ...options,
    });
    balancer.changeMs = 50;
    const [pool] = balancer.pools;
    return { balancer, pool, of: (node) => pool.members.find(({ address }) => address === ADDRESSES[node]) };
  }

  /** Resolves to the failure, if any. */
  async function fire(event, node, { context, ...spec } = {}) {
    const declared = { pool: "web", waitForPods: { namespace: "ingress" }, drain: 0, timeout: "60s", ...spec };
    const addresses = event === "postDelete" ? undefined : [ADDRESSES[node]];
    for (const hook of hooksSchema.parse({ loadBalancers: [declared] })[event]) {
      const about = { ...CONTEXT, event, generation: "g", node, serverId: node, addresses, ...context };
      const { message } = await runner.run(hook, about);
      if (message) return message;
    }
  }
  const passes = async (...args) => assert.equal(await fire(...args), undefined);
  const SHORT = { timeout: "3s" };

  for (const [kind, fields, options, out] of [
    ["its weight", { weight: 7, tags: ["theirs"] }, {}, { weight: 0, admin_state_up: true }],
    ["a weight of 0", { weight: 0 }, {}, { weight: 0, admin_state_up: true }],
    ["its state on OVN", { weight: 7 }, { provider: "ovn" }, { weight: 7, admin_state_up: false }],
    ["a disabled member on OVN", { admin_state_up: false }, { provider: "ovn" }, { admin_state_up: false }],
  ]) {
    it(`takes a member out and restores ${kind}, however often each step runs`, async () => {
      const { of } = await balanced({ a: fields, b: {} }, options);
      const before = structuredClone(of("a"));
      for (const event of ["preDrain", "preDrain"]) await passes(event, "a");
      assert.deepEqual(of("a"), { ...of("a"), ...out, provisioning_status: "ACTIVE" });
      for (const event of ["nodeRestored", "nodeRestored"]) await passes(event, "a");
      assert.deepEqual(of("a"), before);
      assert.equal(octavia.writes.length, 2);
    });
  }

  it("says that a member on OVN stays disabled when it only marks it as due", async () => {
    await balanced({ a: {}, b: {} }, { provider: "ovn" });
    await passes("preDrain", "a");
    ready.delete("a");
    await passes("nodeRestored", "a");
    const { admin_state_up, tags } = sent.at(-1).member;
    assert.deepEqual([admin_state_up, tags.includes("node-rollout:due=a")], [false, true]);
  });

  it("lets only one of two nodes go when they ask at once", async () => {
    const { pool } = await balanced({ a: {}, b: {} });
    const failures = (await Promise.all(["a", "b"].map((node) => fire("preDrain", node, { timeout: "3s" })))).filter(
      Boolean,
    );
    assert.equal(failures.length, 1);
    assert.match(failures[0], /waited 3s for another member of pool web to serve: without this node 0 would/);
    assert.deepEqual(pool.members.map(({ weight }) => weight).sort(), [0, 1]);
  });

  it("counts no member that fails its checks or has no router pod, unless the pool is being deleted", async () => {
    await balanced({ a: {}, b: {} }, { monitor: true });
    await passes("nodeInService", "a");
    assert.match(await fire("preDrain", "a", SHORT), /another member/);
    await octavia.clear();
    const { of } = await balanced({ a: {}, b: {} });
    ready.delete("b");
    assert.match(await fire("preDrain", "a", SHORT), /another member/);
    await passes("preDrain", "a", { context: { generation: undefined } });
    assert.equal(of("a").weight, 0);
  });

  it("tries again after a 409", async () => {
    const { balancer, of } = await balanced({ a: {}, b: {} });
    octavia.before = ({ method }) => {
      if (method !== "PUT" || octavia.writes.length > 0) return;
      balancer.changeMs = 500;
      balancer.change(() => undefined);
    };
    await passes("preDrain", "a");
    assert.deepEqual(
      octavia.writes.map(({ status }) => status),
      [409, 200],
    );
    assert.equal(of("a").weight, 0);
  });

  it("lists again when a member goes between two pages", async () => {
    const { pool, of } = await balanced({ a: {}, b: {}, c: {}, d: {} });
    octavia.before = ({ query }) => {
      pool.members = pool.members.filter(({ id }) => id !== query.get("marker") || pool.members.length < 4);
    };
    await passes("preDrain", "d");
    assert.deepEqual([of("c"), of("d").weight], [undefined, 0]);
  });

  it("does not take a change that Octavia failed to make for done", async () => {
    const { balancer } = await balanced({ a: {}, b: {} });
    balancer.failNextChange = true;
    assert.match(await fire("preDrain", "a"), /could not change member 127.77.0.1:\d+ of pool web, which is in ERROR/);
    await passes("preDrain", "a");
  });

  it("adds one member like its peers, on their network, and waits until it is ONLINE", async () => {
    const { pool, of } = await balanced({ a: { weight: 9 }, b: { weight: 9 }, c: { weight: 9 } }, { monitor: true });
    const context = { addresses: ["127.200.0.4", ADDRESSES.d] };
    assert.match(await fire("nodeInService", "d", { timeout: "3s", context }), /to be ONLINE: it is ERROR/);
    await listen("d");
    await passes("nodeInService", "d", { context });
    assert.deepEqual([pool.members.length, of("d").weight, of("d").protocol_port], [4, 9, port]);
  });

  it("deletes the member of a deleted server, but not once a new server has its address", async () => {
    const { of } = await balanced({ a: { weight: 3 }, b: {}, c: {} });
    for (const node of ["a", "b"]) await passes("preDrain", node);
    await passes("nodeInService", "a", { context: { serverId: "successor" } });
    for (const node of ["a", "b", "b"]) await passes("postDelete", node);
    assert.deepEqual([of("a").weight, of("b")], [3, undefined]);
  });

  it("puts a member back only once its router pod is, and at the latest at the end", async () => {
    const { of } = await balanced({ a: { weight: 3 }, b: {} });
    await passes("preDrain", "a");
    ready.delete("a");
    await passes("nodeRestored", "a");
    assert.match(await fire("rolloutFailed", undefined, SHORT), /for a Ready router pod on node a/);
    assert.equal(of("a").weight, 0);
    ready.add("a");
    await passes("rolloutFailed");
    assert.deepEqual([of("a").weight, of("a").tags, of("a").provisioning_status], [3, [], "ACTIVE"]);
  });

  it("clears away its own member of a server that was deleted by hand, and nobody else's", async () => {
    const { pool } = await balanced({ a: {} });
    await passes("nodeInService", "b");
    gone = new Set(["a", "b"]);
    await passes("postRollout");
    assert.deepEqual(
      pool.members.map(({ address }) => address),
      [ADDRESSES.a],
    );
  });

  it("says before a rollout what is wrong with the pool", async () => {
    assert.match(await fire("preRollout"), /no such pool/);
    await passes("preRollout", undefined, { context: { generation: undefined } });
    const { pool } = await balanced({});
    assert.match(await fire("preRollout"), /no member to copy a port from. Set port/);
    await passes("preRollout", undefined, { port: 80 });
    const other = await balanced({ a: {} }, { name: "kube_service_prod_ingress_nginx" });
    assert.match(await fire("preRollout"), new RegExp(`2 pools have that name.*${pool.id}`));
    assert.match(await fire("preRollout", undefined, { pool: other.pool.id }), /belongs to a Service/);
    assert.deepEqual(octavia.writes, []);
  });
});
