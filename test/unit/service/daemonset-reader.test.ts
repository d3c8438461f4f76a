import assert from "node:assert/strict";
import { DaemonSetReader } from "../../../src/service/drain/daemonset-reader.ts";
import { node, owner, pod, workload } from "../../support/objects.ts";

describe("the DaemonSet pods of node a, read afresh", () => {
  const cni = workload("cni", { kind: "DaemonSet" });
  const on = (nodeName, ready) => pod(`cni-${nodeName}`, { nodeName, ready, owner: owner("cni", "DaemonSet") });
  const [a, b] = [node("a"), node("b")];
  const draining = node("a", { taints: [{ key: "node-rollout/leaving", effect: "NoSchedule" }] });

  function readerOf(pods, clock = { now: () => 0 }) {
    const reads = [];
    const readNodes = async (names) => {
      reads.push(names.join());
      return new Map(names.map((name) => [name, { pods: pods.filter(({ nodeName }) => nodeName === name) }]));
    };
    return { reader: new DaemonSetReader({ listDaemonSets: async () => [cni], readNodes }, clock), reads };
  }

  const cases = [
    ["pass when they are Ready", a, [on("a", true)], [], false],
    ["are awaited while they work elsewhere", a, [on("a", false), on("b", true)], [], true],
    ["are awaited while they are missing", a, [on("b", true)], [], true],
    ["are not awaited if they work nowhere", a, [on("a", false), on("b", false)], [], false],
    ["are not awaited if they were broken before", a, [on("a", false)], [cni.id], false],
    ["are not awaited if the drain's taint keeps them away", draining, [on("b", true)], [], false],
    ["are awaited if they are there despite that taint", draining, [on("a", false), on("b", true)], [], true],
  ];
  for (const [behaviour, target, pods, brokenBefore, waits] of cases) {
    it(behaviour, async () => {
      assert.equal((await readerOf(pods).reader.readWaits([target], [target, b], brokenBefore)).has("a"), waits);
    });
  }

  it("count as broken only if no node has a Ready one", async () => {
    const broken = (...pods) => readerOf(pods).reader.readBroken(a, [a, b]);
    const found = [await broken(on("a", false)), await broken(on("a", true)), await broken(on("b", true))];
    assert.deepEqual(found, [[cni.id], [], []]);
  });

  it("cost one list of all pods a minute", async () => {
    let now;
    const { reader, reads } = readerOf([on("b", true)], { now: () => now });
    for (now of [0, 59_000, 60_000]) await reader.readWaits([a], [a, b]);
    assert.deepEqual(reads, ["a", "a,b", "a", "a", "a,b"]);
  });
});
