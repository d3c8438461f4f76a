import assert from "node:assert/strict";
import { poolRemoving } from "../../../../src/agent/drains/pool-removals.ts";
import { pausesFromEvents } from "../../../../src/agent/heat/pauses.ts";
import {
  isWaitingForStack,
  disruptionStatusOf,
  isHeatDoneWith,
  isMaster,
  disruptionBlockedReason,
} from "../../../../src/agent/heat/disruptions.ts";
import { node } from "../../../support/objects.ts";
import { server } from "../../clients/openstack/support.ts";

describe("finding pauses in events", () => {
  const event = (reason, stack = "a") => ({
    stack: { id: stack },
    resource: "server",
    physicalId: "s",
    status: "CREATE_COMPLETE",
    reason,
  });
  const paused = event("UPDATE paused until Hook pre-update is cleared");
  const deleting = event("DELETE paused until Hook pre-delete is cleared");
  const cleared = event("Hook pre-update is cleared");
  const failed = event("Failure occurred while waiting.");
  const begun = { ...event("Stack UPDATE started"), physicalId: "a", status: "UPDATE_IN_PROGRESS" };
  const cases = [
    ["a pause", [begun, paused], ["pre-update"]],
    ["none once it is cleared", [paused, cleared], []],
    ["none once Heat gave up", [paused, failed], []],
    ["the next update's", [paused, cleared, begun, paused], ["pre-update"]],
    ["one that another stack's clearing leaves", [paused, event(cleared.reason, "b")], ["pre-update"]],
    ["a delete that ended an update's wait", [paused, deleting, failed], ["pre-delete"]],
    ["one that a later update has overtaken", [paused, begun], ["pre-update overtaken"]],
    ["two updates at one hook", [paused, begun, paused], ["pre-update overtaken"]],
    ["no hook of another kind", [event("UPDATE paused until Hook post-update is cleared")], []],
  ];
  for (const [what, events, found] of cases) {
    it(`finds ${what}`, () => {
      assert.deepEqual(
        pausesFromEvents(events).map(({ hook, overtaken }) => (overtaken ? `${hook} overtaken` : hook)),
        found,
      );
    });
  }
});

describe("whose turn it is", () => {
  const labels = { "node-role.kubernetes.io/control-plane": "" };
  const [worker, master] = [
    { node: "w", master: false },
    { node: "m", master: true },
  ];
  const cases = [
    ["a second worker goes within maxUnavailable", false, [worker], [], undefined],
    ["a third does not", false, [worker, { ...worker, node: "x" }], [], "the turn of w, x to end"],
    ["a master goes alone", true, [worker], [], "the turn of w to end"],
    ["nothing goes beside a master", false, [master], [], "the turn of m to end"],
    ["a master waits for the others", true, [], [node("m", { labels, ready: false })], "master m to be Ready"],
    ["a node that is already out goes on", true, [worker, { node: "a" }], [], undefined],
  ];
  for (const [what, isOfControlPlane, turns, nodes, expected] of cases) {
    it(what, () =>
      assert.equal(
        disruptionBlockedReason(node("a"), isOfControlPlane, { disruptions: turns, nodes, maxUnavailable: 2 }),
        expected,
      ),
    );
  }

  for (const role of ["control-plane", "master", "controlplane", "etcd"]) {
    it(`takes a node with the role ${role} for a master, whatever its resource is named`, () => {
      const labelled = node("a", { labels: { [`node-role.kubernetes.io/${role}`]: "true" } });
      assert.equal(isMaster(labelled, { resource: "server" }), true);
    });
  }

  it("leaves a server to the pool whose journal says that it is removing it", () => {
    const operation = {
      ...{ id: "1", startedAt: 0, startSize: 2, established: [], holes: 0, degraded: {}, surplus: [], retries: 0 },
      ...{ managed: { labels: [], taints: [] }, stage: "moving", changesServers: true, removed: 0 },
      removals: [{ serverId: "s1", group: "blue", sizeAfter: 1 }],
    };
    const journal = {
      ...{ version: 1, pool: "workers", owner: { id: "1", name: "workers", scope: "prod" }, generations: [] },
      inherited: { role: "worker", labels: {}, nodeLabels: {}, taints: [] },
      operation,
    };
    const journals = new Map([["workers", JSON.stringify(journal)]]);
    assert.deepEqual([poolRemoving("s1", journals), poolRemoving("s2", journals)], ["workers", undefined]);
  });
});

describe("the end of a turn", () => {
  const before = { bootId: "1", imageId: "image", updatedTime: "then", off: false };
  const turn = { serverId: "s", node: "a", before, restarts: true };
  const own = (rest = {}) => node("a", { serverId: "s", machineId: "s", bootId: "1", ...rest });
  const resource = { status: "UPDATE_COMPLETE", updatedTime: "now" };
  const untouched = { ...resource, updatedTime: "then" };
  const gone = { server: undefined, resource: undefined };
  const replaced = { server: undefined, successor: server("t") };
  const cases = [
    ["waits for Heat", { isStackBusy: true }, /Heat to finish/],
    ["distrusts a Ready from before the restart", {}, /to restart/],
    [
      "expects a restart of any new image",
      { resource: untouched, server: server("s", { imageId: "new" }) },
      /to restart/,
    ],
    ["waits for Ready after the restart", { nodes: [own({ bootId: "2", ready: false })] }, /to be a Ready node/],
    [
      "waits for a server that is off",
      { nodes: [own({ bootId: "2" })], server: server("s", { status: "off" }) },
      /switched on/,
    ],
    ["takes no missing boot id for a restart", { nodes: [own({ bootId: undefined })] }, /to restart/],
    [
      "waits for any start-up taint of Kubernetes",
      {
        nodes: [
          own({ bootId: "2", taints: [{ key: "node.kubernetes.io/network-unavailable", effect: "NoSchedule" }] }),
        ],
      },
      /still has the taint node.kubernetes.io\/network-unavailable/,
    ],
    [
      "waits for the pods of DaemonSets",
      {
        nodes: [own({ bootId: "2" })],
        daemonSetWaits: new Map([["a", { text: "DaemonSet default/cni has no pod on it" }]]),
      },
      /cni has no pod on it/,
    ],
    [
      "looks past the stale Node of a server that changed its host name",
      { nodes: [own({ ready: false }), own({ name: "b", bootId: "2" })] },
      /^back$/,
    ],
    ["ends after the restart", { nodes: [own({ bootId: "2" })] }, /^back$/],
    ["ends if Heat never came to the server", { resource: untouched }, /^back$/],
    [
      "expects a restart of a deployment, which leaves the server's resource alone",
      { resource: untouched, deployment: resource },
      /to restart/,
    ],
    ["ends if Heat never came to the deployment", { deployment: untouched }, /^back$/],
    ["removes the Node of a deleted server", gone, /^gone a$/],
    [
      "keeps a Node that another server took over",
      { ...gone, nodes: [own({ machineId: "u", bootId: "2" })] },
      /^gone$/,
    ],
    ["waits for a successor to join", replaced, /has not joined/],
    ["waits for a successor that Heat failed to make", { server: undefined }, /give node a a server/],
    ["opens the Node that a successor took over", { ...replaced, nodes: [own({ machineId: "t" })] }, /^back$/],
    [
      "removes the old Node once the new is Ready",
      { ...replaced, nodes: [own(), node("b", { serverId: "t" })] },
      /^gone a$/,
    ],
  ];
  for (const [what, state, expected] of cases) {
    it(what, () => {
      const ending = disruptionStatusOf(turn, {
        isStackBusy: false,
        resource,
        server: server("s"),
        nodes: [own()],
        daemonSetWaits: new Map(),
        ...state,
      });
      assert.match(ending.text ?? `${ending.kind} ${ending.staleNode?.name ?? ""}`.trim(), expected);
    });
  }
});

describe("a turn in a stack whose other servers are still paused", () => {
  const turn = { serverId: "s", node: "a", resource: "server", before: { updatedTime: "then" }, deployments: {} };
  const own = (rest = {}) => ({
    name: "server",
    physicalId: "s",
    status: "UPDATE_COMPLETE",
    updatedTime: "now",
    ...rest,
  });
  const untouched = own({ updatedTime: "then" });
  const script = (updatedTime) => own({ name: "script", physicalId: "d", updatedTime });
  const withScript = { deployments: { script: "then" } };
  const cases = [
    ["ends once Heat has updated the server", {}, [own()], false, true],
    ["lasts while Heat updates it", {}, [own({ status: "UPDATE_IN_PROGRESS" })], true, false],
    ["lasts until Heat has begun", {}, [untouched], false, false],
    ["ends if an idle Heat has left the server alone", {}, [untouched], true, true],
    ["lasts, however idle Heat is, if a restart is sure to come", { restarts: true }, [untouched], true, false],
    ["lasts while a replacement is only planned", {}, [own({ physicalId: "", status: "INIT_COMPLETE" })], true, false],
    ["ends once the server is deleted", {}, [{ ...untouched, status: "DELETE_COMPLETE" }], false, true],
    ["lasts until its deployment has run", withScript, [own(), script("then")], true, false],
    ["ends once that has run", withScript, [own(), script("now")], false, true],
    ["lasts if its deployments are not known", { deployments: undefined }, [own()], true, false],
  ];
  for (const [what, more, resources, isIdle, isDone] of cases) {
    it(what, () => assert.equal(isHeatDoneWith({ ...turn, ...more }, { resources, isIdle }), isDone));
  }

  const replacement = (successorNode) => ({
    isStackBusy: false,
    resource: own({ physicalId: "t" }),
    server: server("s"),
    successor: server("t"),
    daemonSetWaits: new Map(),
    nodes: [successorNode],
  });

  it("makes way for the next once a successor is a Ready node of its own", () => {
    assert.equal(disruptionStatusOf(turn, replacement(node("b", { serverId: "t" }))).isReplaced, true);
    assert.equal(disruptionStatusOf(turn, replacement(node("b", { serverId: "t", ready: false }))).isReplaced, false);
  });

  it("does not while a successor shares its cordoned Node", () => {
    const state = replacement(node("a", { machineId: "t" }));
    assert.deepEqual([disruptionStatusOf(turn, state).isReplaced, isWaitingForStack(turn, state)], [false, true]);
  });
});
