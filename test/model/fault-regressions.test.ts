import assert from "node:assert/strict";
import { runWithFaults } from "../support/model/fault-run.ts";
import { deployment } from "../support/model/workloads.ts";

describe("the engine under faults that once got the better of it", () => {
  const at = (name, write) => ({ name, write, phase: "before" });
  const mix = (workloads) => ({ pools: { workers: 4 }, workloads });

  it("keeps its pace for a workload that was on its way when the journal was lost", async () => {
    for (let write = 10; write < 40; write++) {
      const workloads = [deployment("web", 4, { startMs: 60_000 })];
      const { broken } = await runWithFaults({
        seed: 1,
        kind: "roll",
        mix: mix(workloads),
        faults: [at("lostJournal", write)],
      });
      assert.deepEqual(broken, []);
    }
  });

  it("paces a workload from its full size once it has recovered from a dead node", async () => {
    const faults = [at("apiOutage", 1), { ...at("stoppedServer", 5), phase: "after" }];
    assert.deepEqual((await runWithFaults({ seed: 148_340, kind: "grow", faults })).broken, []);
  });

  it("moves no more of a workload that crashes on a rebuilt node, though the journal was lost", async () => {
    const faults = [{ ...at("lostJournal", 30), phase: "after" }];
    const { end, broken } = await runWithFaults({
      seed: 51_690,
      kind: "rebuild",
      hasHooks: true,
      badImage: "crashes",
      faults,
    });
    assert.deepEqual([end.kind, broken], ["stopped", []]);
  });

  it("keeps a node out of its load balancers until it is proven, though the journal was lost in its rebuild", async () => {
    for (let write = 20; write < 30; write++) {
      const faults = [{ ...at("lostJournal", write), phase: "after" }];
      const run = { seed: 139_948, kind: "rebuild", hasHazards: true, hasHooks: true, pace: "auto", faults };
      assert.deepEqual((await runWithFaults(run)).broken, []);
    }
  });

  it("reboots every node, though the journal was lost after the first drain began", async () => {
    for (let write = 10; write < 30; write++) {
      const faults = [at("lostJournal", write)];
      const { sim, end } = await runWithFaults({ seed: 1, kind: "reboot", mix: mix([deployment("web", 4)]), faults });
      assert.equal(end.kind, "done");
      assert.ok(sim.world.calls.counts["driver.rebootServer"] >= 4, `write ${write}`);
    }
  });

  it("finishes emptying a node whose pods fit nowhere else, after a kill between two of their evictions", async () => {
    const crowded = { pools: { workers: 2 }, workloads: [deployment("web", 6, { cpu: 1200, maxUnavailable: 3 })] };
    for (const kind of ["reboot", "rebuild"]) {
      for (let write = 5; write < 22; write++) {
        const { end, broken } = await runWithFaults({ seed: 1, kind, mix: crowded, faults: [at("kill", write)] });
        assert.deepEqual([end.kind, broken], ["done", []], `${kind}, write ${write}`);
      }
    }
  });

  const after = (name, write) => ({ name, write, phase: "after" });
  const hard = { hasHazards: true, hasHooks: true };
  const ENDINGS = {
    "cordons no further node while one that waits for a Job still has pods to place": [
      { seed: 28, kind: "reboot", hasHazards: true, faults: [] },
      ["done"],
    ],
    "gives up the data of one replica at a time, though their server is off": [
      { seed: 852_955, kind: "controlPlane", ...hard, faults: [after("stoppedServer", 61)] },
      ["done"],
    ],
    "gives up a replica's data in its turn, though it was the last to be evicted before its new server went off": [
      {
        seed: 483_389,
        kind: "rebuild",
        ...hard,
        badImage: "flaps",
        faults: [after("kill", 3), after("flakyCalls", 16), at("stoppedServer", 27)],
      },
      ["interrupted", "rolledBack"],
    ],
    "evicts a released pod at the canary gate, after another pod has become the canary": [
      {
        seed: 771_243,
        kind: "grow",
        ...hard,
        pace: "auto",
        faults: [after("unreachableNode", 13), after("lostJournal", 13)],
      },
      ["interrupted", "done"],
    ],
    "waits for a pod that the run before it moved to a node that was already there": [
      { seed: 383_179, kind: "replace", hasHooks: true, pace: "byZone", faults: [at("lostLock", 27)] },
      ["interrupted", "done"],
    ],
    "waits for a pod that the run before it left Pending beside its local volume": [
      {
        seed: 446_001,
        kind: "reboot",
        hasHazards: true,
        pace: "byZone",
        faults: [at("deletedServer", 17), at("lostLock", 52), at("secondRunner", 2)],
      },
      ["interrupted", "done"],
    ],
    "refuses no run for the nodes that a stopped rollback has taken out of a load balancer": [
      {
        seed: 360_239,
        kind: "range",
        ...hard,
        pace: "byZone",
        badImage: "crashesLate",
        faults: [after("kill", 10), at("hangingHook", 68), after("flakyCalls", 40)],
      },
      ["interrupted", "stopped", "rolledBack"],
    ],
    "deletes no pod past its budget that has become Ready since the watch showed it": [
      { seed: 801_818, kind: "grow", pace: "auto", badImage: "flaps", faults: [at("deletedServer", 14)] },
      ["rolledBack"],
    ],
    "blames the image for a pod that was down only with its node when it was evicted": [
      {
        seed: 573_733,
        kind: "roll",
        hasHooks: true,
        badImage: "flaps",
        faults: [at("unreachableNode", 5), at("apiOutage", 2)],
      },
      ["rolledBack"],
    ],
    "counts no pod as healthy whose node is down, though a stalled watch shows it Ready": [
      {
        seed: 92_320,
        kind: "range",
        hasHazards: true,
        badImage: "flaps",
        faults: [after("unreachableNode", 7), at("stalledWatches", 24), after("flakyCalls", 17)],
      },
      ["rolledBack"],
    ],
    "waits for the pods of a server that somebody has deleted": [
      {
        seed: 88_295,
        kind: "reboot",
        hasHooks: true,
        faults: [after("deletedServer", 39), after("hangingHook", 31), at("lostJournal", 15)],
      },
      ["interrupted", "stopped", "done"],
    ],
    "removes no server while a patch that puts it back into a load balancer is on its way": [
      {
        seed: 586_652,
        kind: "grow",
        hasHazards: true,
        pace: "byZone",
        badImage: "crashesLate",
        faults: [at("kill", 7), after("unreachableNode", 16), after("noQuota", 52)],
      },
      ["interrupted", "rolledBack"],
    ],
    "leaves new nodes in a load balancer that have joined together while every old node is down": [
      {
        seed: 560_457,
        kind: "grow",
        hasHazards: true,
        faults: [after("stoppedServer", 1), after("stalledWatches", 3), after("unreachableNode", 2)],
      },
      ["done"],
    ],
    "evicts no single replica that has become Ready since a stalled watch showed it": [
      {
        seed: 145_348,
        kind: "grow",
        hasHazards: true,
        faults: [after("stalledWatches", 38), after("lostReplies", 15), at("unreachableNode", 8)],
      },
      ["done"],
    ],
    "keeps the data on a server that is off while no replica could restore it": [
      {
        seed: 704_318,
        kind: "rebuild",
        ...hard,
        pace: "byZone",
        badImage: "daemons",
        faults: [at("stoppedServer", 10)],
      },
      ["rolledBack"],
    ],
    "repairs a pool that lost a server while its rollout was closing": [
      {
        seed: 133_831,
        kind: "replace",
        hasHazards: true,
        faults: [after("kill", 39), at("deletedServer", 38), after("cloudOutage", 1)],
      },
      ["interrupted", "stopped", "done"],
    ],
    "waits for the pods of a server that was deleted during an earlier run": [
      {
        seed: 581_522,
        kind: "rebuild",
        faults: [after("stoppedServer", 9), at("deletedServer", 10), at("lostLock", 17)],
      },
      ["interrupted", "done"],
    ],
    "keeps a server that is off until the pod that its StatefulSet holds back has a new claim": [
      {
        seed: 573_214,
        kind: "range",
        ...hard,
        pace: "byZone",
        faults: [after("stoppedServer", 14), at("secondRunner", 29)],
      },
      ["done"],
    ],
    "excuses no DaemonSet because its pod is still down on an old node that has just come back": [
      {
        seed: 921_014,
        kind: "grow",
        ...hard,
        badImage: "daemons",
        faults: [after("deletedServer", 2), at("unreachableNode", 10)],
      },
      ["rolledBack"],
    ],
    "takes no single replica down for an update in place while an old node has room for it": [
      { seed: 294_324, kind: "rebuild", hasHazards: true, faults: [at("lostLock", 6), after("deletedServer", 19)] },
      ["interrupted", "stopped", "rolledBack"],
    ],
    "finishes the stopped rollback of a generation that may not be tried again": [
      {
        seed: 992_150,
        kind: "roll",
        ...hard,
        badImage: "flaps",
        faults: [at("flakyCalls", 10), after("hangingHook", 43), at("hangingHook", 23)],
      },
      ["stopped", "stopped", "rolledBack"],
    ],
    "evicts no second replica while the reply to the first one's eviction is lost": [
      {
        seed: 963_630,
        kind: "grow",
        hasHazards: true,
        pace: "auto",
        faults: [after("secondRunner", 40), after("deletedServer", 9), at("lostReplies", 13)],
      },
      ["done"],
    ],
    "takes a node out of its load balancers that registered after its removal was journalled": [
      {
        seed: 605_585,
        kind: "range",
        ...hard,
        badImage: "crashes",
        faults: [at("pausedLock", 4), after("deletedServer", 9), after("cloudOutage", 36)],
      },
      ["rolledBack"],
    ],
    "keeps the data of two replicas that fail on the new nodes after a soak of zero": [
      { seed: 873_477, kind: "grow", ...hard, badImage: "crashesLate", faults: [at("cloudOutage", 10)] },
      ["stopped", "stopped"],
    ],
    "leaves unproven nodes in a load balancer that has no other member, through a rollback": [
      {
        seed: 975_196,
        kind: "grow",
        hasHazards: true,
        badImage: "daemons",
        faults: [at("deletedServer", 2), at("deletedServer", 5), after("secondRunner", 17)],
      },
      ["rolledBack"],
    ],
    "waits for the pods that the run before it freed from a server that was off": [
      {
        seed: 673_724,
        kind: "replace",
        badImage: "daemons",
        faults: [at("lostLock", 25), at("lostJournal", 13), after("stoppedServer", 15)],
      },
      ["interrupted", "interrupted", "done"],
    ],
    "moves no pod off a control-plane node whose only successor was deleted as its drain began": [
      { seed: 40_447, kind: "controlPlane", ...hard, faults: [after("deletedServer", 29), at("apiOutage", 1)] },
      [...Array(8).fill("interrupted"), "done"],
    ],
    "puts no drained node back into a load balancer whose other member is in its preDrain hooks": [
      {
        seed: 480_466,
        kind: "roll",
        ...hard,
        badImage: "flaps",
        faults: [after("hangingHook", 37), after("lostLock", 28), after("deletedServer", 36)],
      },
      ["interrupted", "stopped", "rolledBack"],
    ],
    "puts a node back into its load balancer if the other member failed just as it left": [
      {
        seed: 510_032,
        kind: "rebuild",
        ...hard,
        faults: [at("pausedLock", 9), after("unreachableNode", 6)],
      },
      ["done"],
    ],
    "waits for a deleted server's pods although a spare new server was removed meanwhile": [
      {
        seed: 63_421,
        kind: "replace",
        pace: "auto",
        faults: [after("deletedServer", 3), after("lostLock", 9)],
      },
      ["interrupted", "done"],
    ],
    "paces a workload from what it had when a run first reached the cluster": [
      {
        seed: 95_470,
        kind: "grow",
        ...hard,
        faults: [after("unreachableNode", 4), at("lostLock", 51), at("flakyCalls", 1)],
      },
      [...Array(8).fill("interrupted"), "done"],
    ],
    "says what to do when deleted servers have cost etcd its quorum": [
      {
        seed: 914_482,
        kind: "controlPlane",
        pace: "byZone",
        badImage: "absent",
        faults: [at("deletedServer", 12), at("deletedServer", 15)],
      },
      ["rolledBack", "refused", "refused"],
    ],
  };
  for (const [title, [run, kinds]] of Object.entries(ENDINGS)) {
    it(title, async () => {
      const { ends, broken } = await runWithFaults(run);
      assert.deepEqual([ends.map(({ kind }) => kind), broken], [kinds, []]);
    });
  }

  it("lets the replicas of a server that was off return to their data, while they may not give it up", async () => {
    const faults = [after("deletedServer", 3), at("stoppedServer", 4)];
    const run = { seed: 314_575, kind: "roll", hasHazards: true, badImage: "flaps", faults };
    const { ends, broken } = await runWithFaults(run);
    assert.deepEqual(broken, []);
    assert.match(ends[0].message, /store has only 2 of 4 pods Ready/);
  });

  it("makes room within the surge to repair the old group in a rollback", async () => {
    const faults = [at("deletedServer", 2)];
    const { end } = await runWithFaults({
      seed: 1,
      kind: "roll",
      badImage: "crashes",
      mix: mix([deployment("web", 4)]),
      faults,
    });
    assert.equal(end.kind, "rolledBack");
  });
});
