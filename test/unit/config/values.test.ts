import assert from "node:assert/strict";
import { resolveIntOrPercent } from "../../../src/config/schema/int-or-percent.ts";
import { parseDuration } from "../../../src/lib/parse-duration.ts";

describe("parseDuration", () => {
  const understood = {
    "0": 0,
    "250ms": 250,
    "90s": 90_000,
    "5m": 300_000,
    "1.5h": 5_400_000,
    "1h30m": 5_400_000,
    " 1h 30 m ": 5_400_000,
    "2d": 172_800_000,
  };
  for (const [text, ms] of Object.entries(understood)) {
    it(`reads "${text}"`, () => assert.equal(parseDuration(text), ms));
  }
  for (const text of ["", "15", "m", "1h30", "1h 5x", "x1h", "-5m", "5M", "5min", "1,5h", "1e3s"]) {
    it(`refuses "${text}"`, () => assert.equal(parseDuration(text), undefined));
  }
});

describe("resolveIntOrPercent", () => {
  const cases = [
    [{ count: 3 }, 2, 3, 3],
    [{ percent: 25 }, 10, 2, 3],
    [{ percent: 1 }, 1, 0, 1],
    [{ percent: 100 }, 0, 0, 0],
    // 0.07 * 100 and 0.29 * 100 are not whole in floating point.
    [{ percent: 7 }, 100, 7, 7],
    [{ percent: 29 }, 100, 29, 29],
  ];
  for (const [amount, total, down, up] of cases) {
    it(`rounds ${JSON.stringify(amount)} of ${total} to ${down} or ${up}`, () => {
      assert.deepEqual(
        [resolveIntOrPercent(amount, total, "down"), resolveIntOrPercent(amount, total, "up")],
        [down, up],
      );
    });
  }
});
