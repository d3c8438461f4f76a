import assert from "node:assert/strict";
import { checkDaemonSets, downCheckOf, hasRestartedSince } from "../../../../src/engine/model/node-readiness.ts";
import { node, owner, pod } from "../../../support/objects.ts";

describe("a server that is down", () => {
  const cases = [
    ["off", node("a"), "NodeUnreachable", "its server is off"],
    ["failed", undefined, "ServerCreateFailed", "its server has failed (the cloud gives no reason)"],
    ["building", undefined, "ServerProvisioning", "its server is still building"],
    ["running", undefined, "NodeNotRegistered", "it has not joined the cluster"],
    ["running", node("a", { badConditions: ["Ready=False"] }), "NodeNotReady", "it is not Ready (Ready=False)"],
  ];
  for (const [status, itsNode, reason, text] of cases) {
    it(`is told as "${text}"`, () =>
      assert.deepEqual(downCheckOf({ member: { status }, node: itsNode }), { reason, text }));
  }
});

describe("the proof of a restart", () => {
  const cases = [
    ["is a new boot id", node("a", { bootId: "2" }), "1", true],
    ["is a first boot id", node("a", { bootId: "1" }), undefined, true],
    ["is not the same boot id", node("a", { bootId: "1" }), "1", false],
    ["is not a missing boot id", node("a"), "1", false],
    ["is not a missing Node", undefined, "1", false],
  ];
  for (const [behaviour, now, before, expected] of cases) {
    it(behaviour, () => assert.equal(hasRestartedSince(now, before), expected));
  }
});

describe("a node's DaemonSets", () => {
  const cni = owner("cni", "DaemonSet");
  const ready = pod("cni-1", { nodeName: "a", owner: cni });
  const crashing = { ...ready, ready: false, notRunningReason: "CrashLoopBackOff" };
  const notReady = "pod default/cni-1 of DaemonSet default/cni is not Ready (CrashLoopBackOff)";
  const cases = [
    ["pass with a Ready pod", [ready], [ready], false, undefined],
    ["fail with no pod", [], [ready], false, "DaemonSet default/cni has no pod on it"],
    ["fail with a pod that works elsewhere", [crashing], [crashing, ready], false, notReady],
    ["fail with a pod that runs nowhere else", [crashing], [], false, notReady],
    ["pass with a pod that works nowhere", [crashing], [crashing], false, undefined],
    ["pass with a pod that was broken before", [crashing], [], true, undefined],
  ];
  for (const [behaviour, pods, others, wasBroken, expected] of cases) {
    it(behaviour, () => {
      const failed = checkDaemonSets({
        expected: [cni],
        pods,
        wasBroken: () => wasBroken,
        podsInService: () => others,
      });
      assert.equal(failed?.text, expected);
    });
  }
});
