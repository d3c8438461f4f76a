import assert from "node:assert/strict";
import { decide } from "../../../../src/agent/cluster-api/decide.ts";
import { node } from "../../../support/objects.ts";

const MINUTE = 60_000;
const NOW = 100 * MINUTE;
const SILENT = { ready: false, unreachable: true };
const OFF = { ...SILENT, taints: [{ key: "node.cloudprovider.kubernetes.io/shutdown", effect: "NoSchedule" }] };
const RUNNING = { state: "running", failureReasons: [], retryAt: 0 };
const DONE = { ...RUNNING, state: "done" };
const failed = (...failureReasons) => ({ state: "failed", failureReasons, retryAt: NOW + 1 });

/** By default it was deleted ten minutes ago, and waits at the hook with a Ready node. */
const machine = (name, { on = {}, ...rest } = {}) => ({
  ...{ name, uid: name, deletedAt: NOW - 10 * MINUTE, hasHook: true, otherHooks: [] },
  ...{ node: node(name, on), ...rest },
});

function stepsOf(machines, { cluster = {}, maxDraining = 1 } = {}) {
  const steps = decide({ cluster, machines, maxDraining, now: NOW });
  const describe = (step) => step && [step.kind, step.reason ?? step.warning ?? []].flat().join(" ");
  return machines.map((each) => describe(steps.get(each)));
}

describe("the next step of a Machine", () => {
  const DEAD = "removeHook NodeUnreachable";
  const NOT_READY = { ready: false };
  for (const [behaviour, given, expected, cluster] of [
    ["hooks a new Machine", { deletedAt: undefined, hasHook: false }, "addHook"],
    ["leaves a hooked Machine alone", { deletedAt: undefined }, undefined],
    ["does not hook a deleted Machine again", { hasHook: false }, undefined],
    ["does not hook one that is never drained", { deletedAt: undefined, hasHook: false, skipsDrain: true }, undefined],
    ["drains a deleted Machine", {}, "drain"],
    ["releases a drained one", { drain: DONE, on: { cordoned: true } }, "releaseDrained"],
    ["drains again a node that was uncordoned", { drain: DONE }, "drain"],
    ["lets an excluded one go in mid-drain", { skipsDrain: true, drain: RUNNING }, "removeHook"],
    ["lets one without a Node go", { node: undefined }, "removeHook"],
    ["lets one go whose server is off", { on: OFF, unreachableSince: NOW }, DEAD],
    [
      "lets one go that a health check gave up",
      { on: SILENT, unreachableSince: NOW - 1, hasFailedHealthCheck: true },
      DEAD,
    ],
    [
      "waits for one that fell silent just before",
      { on: SILENT, unreachableSince: NOW - 1, deletedAt: NOW },
      "wait NodeUnreachable",
    ],
    [
      "lets one go that a Magnum pool is removing",
      { removingPool: "workers", drain: RUNNING, on: { cordoned: true } },
      "removeHook",
    ],
    [
      "gives a node that fell silent since time",
      { on: SILENT, unreachableSince: NOW - MINUTE },
      "wait NodeUnreachable",
    ],
    ["lets that one go after five minutes", { on: SILENT, unreachableSince: NOW - 5 * MINUTE }, DEAD],
    ["drains a node whose kubelet reports a fault", { on: NOT_READY }, "drain"],
    [
      "lets it go if its pods are stuck",
      { on: NOT_READY, drain: failed("PodStuckTerminating") },
      "removeHook NodeNotReady",
    ],
    ["holds it for its data", { on: NOT_READY, drain: failed("BlockedByPDB", "LocalData") }, "drain"],
    ["holds it if the data check has not run", { on: NOT_READY, drain: failed("LockHeld") }, "drain"],
    ["holds a Ready node whose pods are stuck", { drain: failed("BlockedByPDB") }, "wait Draining"],
    ["waits for another's pre-drain hook", { otherHooks: ["backup"] }, "wait WaitingForDependency"],
    ["does not wait for that on a dead node", { otherHooks: ["backup"], on: OFF }, DEAD],
    ["starts no drain on a paused Machine", { isPaused: true }, "wait Paused"],
    [
      "releases nothing in a paused Cluster",
      { drain: DONE, on: { cordoned: true } },
      "wait Paused",
      { isPaused: true },
    ],
    ["unhooks the Machines of a deleted Cluster", { deletedAt: undefined }, "removeHook", { isDeleting: true }],
    ["hooks none of them", { deletedAt: undefined, hasHook: false }, undefined, { isDeleting: true }],
  ]) {
    it(behaviour, () => assert.deepEqual(stepsOf([machine("a", given)], { cluster }), [expected]));
  }
});

describe("several deleted Machines", () => {
  const QUEUED = "wait RolloutLimitReached";
  const PLANE = { isControlPlane: true };
  for (const [behaviour, given, expected, maxDraining] of [
    ["go in the order of their deletion", [{}, { deletedAt: 0 }], [QUEUED, "drain"]],
    ["go as many at once as is set", [{}, {}, {}], ["drain", "drain", QUEUED], 2],
    ["wait for a drain that runs", [{}, { drain: RUNNING }], [QUEUED, "drain"]],
    ["go past a drain that was refused", [{ drain: failed("LocalData") }, {}], ["wait Draining", "drain"]],
    [
      "wait for a failed drain's cordoned node",
      [{}, { drain: failed("BlockedByPDB"), on: { cordoned: true } }],
      [QUEUED, "drain"],
    ],
    ["do not keep a dead one waiting", [{ drain: RUNNING }, { on: OFF }], ["drain", "removeHook NodeUnreachable"]],
    ["give the control plane one turn of its own", [{}, {}, PLANE, PLANE], ["drain", "drain", "drain", QUEUED], 2],
  ]) {
    const machines = given.map((each, index) => machine(`m${index}`, each));
    it(behaviour, () => assert.deepEqual(stepsOf(machines, { maxDraining }), expected));
  }
});
