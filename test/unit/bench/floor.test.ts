import assert from "node:assert/strict";
import { floorSeconds, longestChain, simpleFloorSeconds } from "../../bench/floor.ts";
import { CROWDED, LARGE, scaled, STANDARD } from "../../bench/mixes.ts";
import { daemonSet, deployment, job, statefulSet } from "../../support/model/workloads.ts";

const total = ({ workloads }, each) => workloads.reduce((sum, workload) => sum + each(workload), 0);

describe("the benchmark's simple floor", () => {
  const cases = [
    ["is one boot when nothing moves", daemonSet("network"), 20],
    ["takes a start for each round of a Deployment", deployment("a", 12, { maxUnavailable: 2 }), 50],
    ["counts a last round that is not full", deployment("a", 5, { maxUnavailable: 2 }), 35],
    ["rounds maxUnavailable up", deployment("a", 6, { maxUnavailable: "25%" }), 35],
    ["rounds minAvailable up", deployment("a", 3, { minAvailable: "50%" }), 35],
    ["lets a quarter go with no budget", deployment("a", 8), 40],
    ["adds the stop for a StatefulSet", statefulSet("a", 3, { maxUnavailable: 1 }), 41],
    ["adds the move of a volume", statefulSet("a", 2, { maxUnavailable: 1, volumes: 1 }), 37],
    ["takes a workload's own durations", statefulSet("a", 1, { startMs: 30_000, stopMs: 0 }), 50],
    ["waits for a Job, which runs during the boot", job("a", 1, { runMs: 90_000 }), 90],
  ];
  for (const [behaviour, workload, seconds] of cases) {
    it(behaviour, () => assert.equal(simpleFloorSeconds({ ...STANDARD, workloads: [workload] }), seconds));
  }
});

describe("the benchmark's floor for a surge", () => {
  const cases = [
    // A boot of 20 s, a proof and a canary of 5 s each, and 35 s for the StatefulSet of 5.
    ["adds the proof and the canary to the longest chain", STANDARD, { surge: 12 }, 65],
    // Four boots and removals of 22 s, and in the first wave a proof, a canary and one more move.
    ["takes a boot and a removal for each wave", STANDARD, { surge: 3 }, 103],
    ["doubles the waves with auto, as 1, 2, 4 and 5", STANDARD, { surge: 1, maxUnavailable: "auto" }, 103],
    // Three times 22 s, a proof of 3 s and a move of 1 s, and one canary of 1 s.
    ["adds a proof and a move to each wave whose room is needed", CROWDED, { surge: 3 }, 79],
    ["lets the canary shorten its own chain", { ...STANDARD, workloads: [deployment("a", 4)] }, { surge: 12 }, 40],
  ];
  for (const [behaviour, mix, pace, seconds] of cases)
    it(behaviour, () => assert.equal(floorSeconds(mix, pace), seconds));
});

describe("the benchmark's mixes", () => {
  it("has a standard mix of 126 pods, whose floor is 55 s by its StatefulSet of 5", () => {
    assert.equal(
      total(STANDARD, ({ replicas }) => replicas),
      126,
    );
    assert.equal(simpleFloorSeconds(STANDARD), 55);
    assert.equal(longestChain(STANDARD).workload.name, "queue");
  });

  it("has a large mix of 3,024 pods", () =>
    assert.equal(
      total(LARGE, ({ replicas }) => replicas),
      3024,
    ));

  it("fills the crowded mix's nodes to 80%", () => {
    const cpu = total(
      CROWDED,
      ({ kind, replicas, cpu = 100 }) => cpu * (kind === "DaemonSet" ? CROWDED.nodes : replicas),
    );
    assert.equal(cpu / (CROWDED.nodes * 4000), 0.8);
  });

  it("scales every duration", () =>
    assert.equal(simpleFloorSeconds(scaled(CROWDED, 0.5)), simpleFloorSeconds(CROWDED) / 2));
});
