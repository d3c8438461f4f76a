import assert from "node:assert/strict";
import { measureModel, measureRandom } from "../../bench/model.ts";

describe("the benchmark on the model", () => {
  it("sees the engine's decisions from outside", async () => {
    const { decisions, movesPerPod, violations } = await measureModel(6);
    assert.ok(decisions > 10, `${decisions} decisions`);
    assert.deepEqual({ movesPerPod, violations }, { movesPerPod: 1, violations: [] });
  });

  it("finds no seeded mix rolled in less than its floor", async () => {
    const { timesFloor, violations } = await measureRandom(2);
    assert.ok(timesFloor.median >= 1, `${timesFloor.median} times the floor`);
    assert.deepEqual(violations, []);
  });
});
