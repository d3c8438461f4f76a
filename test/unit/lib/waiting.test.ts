import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { backoffMs, pollDelayMs } from "../../../src/lib/backoff.ts";
import { sleep } from "../../../src/lib/clock.ts";

describe("backoffMs", () => {
  const delays = (backoff) => [0, 1, 2, 3, 5000].map((retry) => backoffMs(backoff, retry));

  it("doubles up to the limit", () => {
    assert.deepEqual(delays({ firstMs: 200, maxMs: 1000 }), [200, 400, 800, 1000, 1000]);
  });

  it("grows by another factor", () => {
    assert.deepEqual(delays({ firstMs: 100, maxMs: 300, factor: 1.5 }), [100, 150, 225, 300, 300]);
  });
});

describe("pollDelayMs", () => {
  it("is a tenth of the time waited, within the limits", () => {
    const delays = [0, 3000, 60_000].map((waitedMs) => pollDelayMs({ firstMs: 50, maxMs: 1000 }, waitedMs));
    assert.deepEqual(delays, [50, 300, 1000]);
  });
});

describe("sleep", () => {
  function manualClock() {
    const timers = new Map();
    const after = (delayMs, callback) => (timers.set(delayMs, callback), () => timers.delete(delayMs));
    return { timers, now: () => 0, after };
  }

  it("ends when the clock calls back, and leaves no listener on the signal", async () => {
    const [clock, { signal }] = [manualClock(), new AbortController()];
    const sleeping = sleep(clock, 500, signal);
    clock.timers.get(500)();
    await sleeping;
    assert.deepEqual(getEventListeners(signal, "abort"), []);
  });

  it("ends without an error when the signal aborts, and leaves no timer", async () => {
    const [clock, stop] = [manualClock(), new AbortController()];
    const sleeping = sleep(clock, 500, stop.signal);
    stop.abort();
    await Promise.all([sleeping, sleep(clock, 600, stop.signal)]);
    assert.equal(clock.timers.size, 0);
  });
});
