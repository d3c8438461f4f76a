import assert from "node:assert/strict";
import { isControlPlane, isStartupTaint } from "../../../../src/engine/model/well-known.ts";
import { node } from "../../../support/objects.ts";

describe("the labels of a control plane", () => {
  const cases = [
    ["node-role.kubernetes.io/control-plane", true],
    ["node-role.kubernetes.io/master", true],
    ["node-role.kubernetes.io/controlplane", true],
    ["node-role.kubernetes.io/etcd", true],
    ["node-role.kubernetes.io/worker", false],
    ["example.com/master", false],
  ];
  for (const [key, expected] of cases) {
    it(`${expected ? "include" : "exclude"} ${key}`, () => {
      assert.equal(isControlPlane(node("a", { labels: { [key]: "" } })), expected);
    });
  }
});

describe("start-up taints", () => {
  const cases = [
    ["node.kubernetes.io/not-ready", "NoExecute", true],
    ["node.kubernetes.io/network-unavailable", "NoSchedule", true],
    ["node.cloudprovider.kubernetes.io/uninitialized", "NoSchedule", true],
    ["node.cilium.io/agent-not-ready", "NoSchedule", true],
    ["node.cilium.io/agent-not-ready", "PreferNoSchedule", false],
    ["node.kubernetes.io/unschedulable", "NoSchedule", false],
    ["node-role.kubernetes.io/control-plane", "NoSchedule", false],
  ];
  for (const [key, effect, expected] of cases) {
    it(`${expected ? "include" : "exclude"} ${key}:${effect}`, () => {
      assert.equal(isStartupTaint({ key, effect }), expected);
    });
  }
});
