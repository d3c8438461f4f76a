import assert from "node:assert/strict";
import { floorSeconds, longestChain } from "../../bench/floor.ts";
import { CROWDED, LARGE, scaled, STANDARD } from "../../bench/mixes.ts";
import { daemonSet, deployment, job, statefulSet } from "../../support/model/workloads.ts";

const total = ({ workloads }, each) => workloads.reduce((sum, workload) => sum + each(workload), 0);

describe("the benchmark's floor", () => {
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
    it(behaviour, () => assert.equal(floorSeconds({ ...STANDARD, workloads: [workload] }), seconds));
  }
});

describe("the benchmark's mixes", () => {
  it("has a standard mix of 126 pods, whose floor is 55 s by its StatefulSet of 5", () => {
    assert.equal(
      total(STANDARD, ({ replicas }) => replicas),
      126,
    );
    assert.equal(floorSeconds(STANDARD), 55);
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

  it("scales every duration", () => assert.equal(floorSeconds(scaled(CROWDED, 0.5)), floorSeconds(CROWDED) / 2));
});
