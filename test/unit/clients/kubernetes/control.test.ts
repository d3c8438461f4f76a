import assert from "node:assert/strict";
import { LOCK_TIMING } from "../../../../src/clients/kubernetes/state/lease-lock.ts";
import { StatusPublisher, publishedStatusOf } from "../../../../src/clients/kubernetes/control/published-status.ts";
import { createControlClient } from "../../../../src/clients/kubernetes/control/client.ts";
import { NodeEventRecorder } from "../../../../src/clients/kubernetes/events/node-recorder.ts";
import { ProblemEventRecorder } from "../../../../src/clients/kubernetes/control/problem-events.ts";
import { CommandWatcher } from "../../../../src/clients/kubernetes/control/command-watcher.ts";
import { parseCommands, removeCommand } from "../../../../src/clients/kubernetes/control/commands.ts";
import { waitingProgress } from "../../../../src/engine/decide/progress.ts";
import { until } from "../../../sandbox/until.ts";
import { node } from "../../../support/objects.ts";
import { answer, refuse, useFakes } from "./fake-server.ts";

const command = { kind: "pause", id: "1", operation: "op", by: "me" };
const data = { "order.workers": JSON.stringify({ version: 1, order: command }) };

describe("control through Kubernetes", () => {
  const { fake } = useFakes();

  it("passes over commands that are damaged or from a later release", () => {
    const others = { "order.a": "{", "order.b": JSON.stringify({ version: 2, order: command }), note: "hello" };
    assert.deepEqual([...parseCommands({ data: { ...others, ...data } })], [["workers", command]]);
  });

  it("keeps the ConfigMap while another pool has a command", async () => {
    const { api, requests } = await fake((_, response) => answer(response, { metadata: {}, data }));
    await removeCommand(api, "batch");
    assert.deepEqual(
      requests.map(({ method }) => method),
      ["PATCH"],
    );
  });

  it("polls for commands where it may not watch", async () => {
    const { api } = await fake(({ url }, response) => {
      if (url.searchParams.has("watch")) return refuse(response, 403);
      return answer(response, { metadata: { resourceVersion: "1" }, items: [], data });
    });
    let commands;
    await new CommandWatcher(api, 1).watch((latest) => (commands = latest));
    await until("the command", () => commands.has("workers"));
  });

  it("goes on with no commands where it may not read them", async () => {
    const { api } = await fake((_, response) => refuse(response, 403));
    const reports = [];
    await new CommandWatcher(api, 1).watch((commands) => reports.push(commands.size));
    assert.deepEqual(reports, [0]);
  });

  for (const [what, renewTime, identity] of [
    ["takes a Lease that is not renewed for dead", () => "2001-01-01T00:00:00Z", undefined],
    ["finds a runner whose clock is off", (reads) => `2001-01-01T00:00:0${reads}Z`, "vm"],
  ]) {
    it(what, async () => {
      const { api, requests } = await fake((_, response) =>
        answer(response, { metadata: {}, spec: { holderIdentity: "vm", renewTime: renewTime(requests.length) } }),
      );
      const runner = await createControlClient(api, {
        ...LOCK_TIMING,
        renewMs: identity ? 60_000 : 5,
        pollMs: 1,
      }).runner();
      assert.equal(runner?.identity, identity);
    });
  }

  it("publishes progress that fits in an annotation, until the pool ends", async () => {
    const publisher = new StatusPublisher();
    for (let pool = 0; pool < 50; pool++)
      publisher.onProgress(`pool-${pool}`, waitingProgress("LockHeld", "\0".repeat(9000)));
    await publisher.onOutcome("pool-0");
    const annotations = publisher.annotations();
    assert.ok(Buffer.byteLength(Object.values(annotations).join()) < 256 * 1024);
    const { pools } = publishedStatusOf({ metadata: { annotations } });
    assert.deepEqual([pools.size, pools.get("pool-1").phase], [49, "waiting"]);
  });

  for (const [what, waitReasons] of [
    ["no codes", undefined],
    ["a code from a later release", ["SomethingNew"]],
  ]) {
    it(`reads published progress with ${what}`, () => {
      const pools = { workers: { ...waitingProgress("LockHeld", "the lock"), waitReasons } };
      const annotations = { "node-rollout/progress": JSON.stringify({ version: 1, at: 0, pools }) };
      const progress = publishedStatusOf({ metadata: { annotations } }).pools.get("workers");
      assert.deepEqual([progress.waitingFor, progress.waitReasons], [["the lock"], waitReasons]);
    });
  }

  async function publish(problems, code = 201) {
    const { api, requests } = await fake((_, response) => answer(response, {}, code));
    const recorder = new ProblemEventRecorder(api, "me");
    for (const problem of problems) await recorder.onProblem("workers", problem);
    return requests.map(({ url, body }) => ({ path: url.pathname, ...JSON.parse(body) }));
  }
  const blocked = { kind: "blocked", reason: "BlockedByPDB", message: "pod shop/web" };

  it("publishes a problem as a Warning about the pool's journal, with its code as the reason", async () => {
    assert.partialDeepStrictEqual(await publish([blocked]), [
      {
        path: "/api/v1/namespaces/kube-system/events",
        type: "Warning",
        reason: "BlockedByPDB",
        message: "The rollout of pool workers waits for pod shop/web",
        involvedObject: { kind: "ConfigMap", namespace: "kube-system", name: "node-rollout-workers" },
      },
    ]);
  });

  it("keeps tokens, unexpected exceptions and long texts out of Events", async () => {
    const token = "abcdef.0123456789abcdef";
    const events = await publish([
      { kind: "failed", reason: "ServerCreateFailed", message: `kubeadm join --token ${token}` },
      { kind: "failed", reason: "InternalError", message: "Unexpected hunter2" },
      { ...blocked, message: "long ".repeat(1000) },
    ]);
    assert.doesNotMatch(JSON.stringify(events), /0123456789abcdef|hunter2/);
    assert.equal(events[2].message.length, 1024);
  });

  for (const [code, sent] of [
    [403, 1],
    [500, 2],
  ]) {
    it(`sends ${sent} of 2 problems, and does not fail, when Events are answered with ${code}`, async () => {
      assert.equal((await publish([blocked, blocked], code)).length, sent);
    });
  }

  async function walk(steps, code = 201) {
    const { api, requests } = await fake((_, response) => answer(response, {}, code));
    const marked = (step) =>
      node("a", {
        annotations: step ? { "node-rollout/mark": JSON.stringify({ version: 1, pool: "p", step, since: 0 }) } : {},
      });
    const movable = new Set(["pod"]);
    const view = { loadOf: () => ({ movable }), nodes: new Map([["a", marked(steps[0])]]) };
    const events = new NodeEventRecorder(api, "me");
    events.onStart(view);
    for (const step of steps.slice(1)) {
      if (step === "emptied") movable.clear();
      else view.nodes.set("a", marked(step));
      const change =
        movable.size > 0 ? { kind: "node", object: marked(step) } : { kind: "pod", object: { nodeName: "a" } };
      events.onClusterChange(change, view);
      await events.onOutcome();
    }
    return requests.map(({ body }) => JSON.parse(body).reason.replace("Rollout", ""));
  }

  for (const [steps, reasons] of [
    [["", "proving", "proven", "entering", "serving", ""], ["Proven"]],
    [
      ["", "fenced", "preDrain", "draining", "drained"],
      ["Draining", "Drained"],
    ],
    [
      ["", "draining", "restoring", "", "draining", ""],
      ["Draining", "Restored"],
    ],
    [
      ["", "draining", "emptied"],
      ["Draining", "Drained"],
    ],
    [["", "fenced", ""], []],
    [["draining", "draining", "drained"], ["Drained"]],
  ]) {
    it(`posts ${reasons.join(" and ") || "no Event"} for ${steps.join(" > ")}`, async () => {
      assert.deepEqual(await walk(steps), reasons);
    });
  }

  it("stops posting Events once it is forbidden to", async () => {
    assert.deepEqual(await walk(["", "draining", "drained", ""], 403), ["Draining"]);
  });
});
