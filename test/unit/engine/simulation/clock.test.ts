import assert from "node:assert/strict";
import { VirtualClock } from "../../../../src/engine/simulation/virtual-clock.ts";

describe("VirtualClock", () => {
  it("fires timers by time, then by age, and lets promises settle between them", async () => {
    const clock = new VirtualClock(0);
    const seen = [];
    clock.after(20, () => seen.push("late"));
    clock.after(10, async () => {
      for (let hop = 0; hop < 100; hop++) await Promise.resolve();
      seen.push("first");
    });
    clock.after(10, () => seen.push("second"));
    clock.after(99, () => seen.push("cancelled"))();
    await clock.settle();
    assert.deepEqual(seen, ["first", "second", "late"]);
    assert.equal(clock.now(), 20);
  });

  for (const [reason, delayMs] of [
    ["deadlock", undefined],
    ["overrun", 1000],
    ["spin", 0],
  ]) {
    it(`reports "${reason}" and does not hang`, async () => {
      const clock = new VirtualClock();
      const again = () => clock.after(delayMs, again);
      if (delayMs !== undefined) again();
      await assert.rejects(clock.run(new Promise(() => {}), 60_000), { name: "SimulationStalledError", reason });
    });
  }
});
