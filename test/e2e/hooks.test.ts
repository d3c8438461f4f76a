import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { isDaemon, isReady } from "../sandbox/cluster/index.ts";
import { daemonSet, deployment } from "../sandbox/workloads.ts";
import { assertWhole, pool, sorted, useRig } from "../support/e2e.ts";

const EVENTS = [
  ...["preRollout", "nodeReady", "preDrain", "postDrain", "nodeInService"],
  ...["postDelete", "nodeRestored", "postRollout", "rolloutFailed"],
];
const BOUNDS = { maxServers: 4, minReadyNodes: 2, proveFirst: true };

describe("hooks", () => {
  const rig = useRig();
  /** The context of each HTTP hook, with how its node and server stood when it was called. */
  let calls;
  let listener;
  let logFile;

  async function nodeStatus({ node: name, serverId }) {
    const { api } = rig.sandbox.cluster;
    const [node, pods] = await Promise.all([name && api.get("Node", { name }), api.list("Pod")]);
    return {
      servers: rig.workers().length,
      hasServer: rig.sandbox.servers.get(serverId) !== undefined,
      ready: Boolean(node) && isReady(node),
      cordoned: node?.spec.unschedulable ?? false,
      pods: pods.filter((pod) => pod.spec.nodeName === name && !isDaemon(pod)).length,
    };
  }

  /** Each event has a command and then an HTTP call, and after them any of `extra`. */
  function workers(image, extra = {}) {
    const command = { shell: 'echo "$NODE_ROLLOUT_EVENT $NODE_ROLLOUT_NODE" >> "$LOG"', env: { LOG: logFile } };
    const http = { http: { url: `http://127.0.0.1:${listener.address().port}/` } };
    const hooks = Object.fromEntries(EVENTS.map((event) => [event, [command, http, ...(extra[event] ?? [])]]));
    return { workers: pool(image, 2, { adopt: "default-worker", hooks }) };
  }

  const callsOf = (...events) => calls.filter(({ event }) => events.includes(event));
  const eventsOf = (name) => calls.filter(({ node }) => node === name).map(({ event }) => event);
  const namesIn = (some) => some.map(({ event }) => event);

  before(async () => {
    listener = createServer(async (request, response) => {
      const context = await json(request);
      calls.push({ ...context, ...(await nodeStatus(context)) });
      response.end();
    });
    await once(listener.listen(0, "127.0.0.1"), "listening");
  });
  beforeEach(async () => {
    await rig.begin({
      groups: [{ name: "default-worker", size: 2 }],
      workloads: [deployment("web", { replicas: 2, onePerNode: true }), daemonSet("network")],
    });
    logFile = join(rig.stack.folder, "hooks.log");
    calls = [];
    await rig.up(workers("old"));
    assert.deepEqual(calls, [], "an adoption runs no hook");
  });
  after(() => listener?.close());

  it("leaves a node serving when its preDrain fails, and undoes the hook", async () => {
    const refusal = { shell: "echo the balancer says no; exit 3" };
    const pools = workers(rig.sandbox.cloud.addImage({ name: "refused" }), { preDrain: [refusal] });
    const { output, record } = await rig.up(pools, { fails: true, limits: BOUNDS });
    const [{ node }, ...others] = callsOf("preDrain");
    assert.deepEqual(others, []);
    assert.match(output, new RegExp(`preDrain hook .*${node} exited with status 3.*the balancer says no`, "s"));
    assert.deepEqual(eventsOf(node), ["preDrain", "nodeRestored"]);
    assert.deepEqual(namesIn(callsOf("postRollout", "rolloutFailed")), ["rolloutFailed"]);
    assert.match(callsOf("rolloutFailed")[0].reason, /status 3/);

    assert.deepEqual(record.evictions, []);
    assert.equal(record.workloads["default/web"].lowestReady, 2);
    assert.equal(record.oldServersLeft, 2);
    await rig.assertSettled("workers", rig.scenario.imageId, 2);
  });

  it("runs each once, in order, at the step that it is named for", async () => {
    const image = rig.sandbox.cloud.addImage({ name: "new" });
    const { record } = await rig.up(workers(image), { limits: { ...BOUNDS, maxMovesPerPod: 1 } });
    assertWhole(record);
    await rig.assertSettled("workers", image, 2);

    const [first, last] = [calls[0], calls.at(-1)];
    assert.deepEqual(eventsOf(undefined), ["preRollout", "postRollout"]);
    assert.deepEqual([first.event, first.servers, last.event, last.servers], ["preRollout", 2, "postRollout", 2]);
    for (const node of rig.scenario.nodes["default-worker"]) {
      assert.deepEqual(eventsOf(node), ["preDrain", "postDrain", "postDelete"]);
    }
    for (const { node } of rig.workers()) assert.deepEqual(eventsOf(node), ["nodeReady", "nodeInService"]);
    assert.equal(callsOf("nodeReady", "preDrain")[0].event, "nodeReady");
    // One node at a time is out of service.
    assert.deepEqual(namesIn(callsOf("preDrain", "postDrain")), ["preDrain", "postDrain", "preDrain", "postDrain"]);

    const expected = {
      nodeReady: { ready: true, pods: 0 },
      preDrain: { cordoned: false, pods: 1 },
      postDrain: { cordoned: true, pods: 0, hasServer: true },
      nodeInService: { ready: true, cordoned: false },
      postDelete: { hasServer: false },
    };
    const common = { pool: "workers", imageId: image, previousImageId: rig.scenario.imageId, rollingBack: false };
    for (const call of calls) assert.deepEqual(call, { ...call, ...common, ...expected[call.event] });
    assert.equal(new Set(calls.map(({ idempotencyKey }) => idempotencyKey)).size, calls.length);

    const commands = (await readFile(logFile, "utf8")).split("\n").filter(Boolean);
    assert.deepEqual(sorted(commands), sorted(calls.map(({ event, node = "" }) => `${event} ${node}`)));
  });
});
