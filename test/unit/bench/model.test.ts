import assert from "node:assert/strict";
import { DIRECTIONS, measureDecisions, measureGrowth } from "../../bench/model/scale.ts";
import { measureEstimates, measureRandom } from "../../bench/model/times.ts";

describe("the benchmark on the model", () => {
  it("sees the engine's decisions from outside", async () => {
    const { decisions, movesPerPod, violations } = await measureDecisions(6);
    assert.ok(decisions > 10, `${decisions} decisions`);
    assert.deepEqual({ movesPerPod, violations }, { movesPerPod: 1, violations: [] });
  });

  it("tells the engine's CPU time and heap from the model's", async () => {
    const { large, violations } = await measureGrowth({ ...DIRECTIONS[1], size: 4 });
    assert.ok(large.cpuSeconds > 0 && large.heapMB > 0, JSON.stringify(large));
    assert.deepEqual(violations, []);
  });

  it("compares the plan's estimate with the rollout", async () => assert.equal((await measureEstimates(2)).missed, 0));

  it("finds no seeded mix rolled in less than its floor", async () => {
    const { timesFloor, violations } = await measureRandom(2);
    assert.ok(timesFloor.median >= 1, `${timesFloor.median} times the floor`);
    assert.deepEqual(violations, []);
  });
});
