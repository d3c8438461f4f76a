import assert from "node:assert/strict";
import * as fc from "fast-check";
import {
  parseQuantities,
  parseQuantity,
  resourcesOf,
  sumQuantities,
} from "../../../../src/clients/kubernetes/transform/quantity.ts";

describe("quantities", () => {
  const cases = [
    ["cpu", "100m", 100],
    ["cpu", "1.1", 1100],
    ["cpu", ".5", 500],
    ["cpu", "250u", 1],
    ["cpu", "+2.", 2000],
    ["memory", "1.5Gi", 1_610_612_736],
    ["memory", "129e6", 129_000_000],
    ["memory", "1E3", 1000],
    ["memory", "1E", 1e18],
    ["memory", "12k", 12_000],
    ["memory", "1288490188800m", 1_288_490_189],
    ["memory", "1e-12", 1],
    ["pods", "0", 0],
  ];
  for (const [name, text, expected] of cases) {
    it(`reads ${name} ${text} as ${expected}`, () => {
      assert.deepEqual(resourcesOf(parseQuantities({ [name]: text })), { [name]: expected });
    });
  }

  it("rejects what is not a quantity", () => {
    for (const text of ["", ".", "Gi", "1K", "1mi", "1 Gi", "1e3Mi"])
      assert.throws(() => parseQuantity(text), /quantity/);
  });

  it("adds before it rounds", () => {
    const half = parseQuantities({ cpu: "500u" });
    assert.deepEqual(resourcesOf(sumQuantities(half, half)), { cpu: 1 });
  });

  it("gives one value for every spelling of an amount", async () => {
    const property = fc.property(fc.bigInt(0n, 2n ** 60n), (n) => {
      const spellings = [`${n}Ki`, `${n * 1024n}`, `${n * 1024n}000m`, `${n * 1024n}0e-1`, `${n}.000Ki`];
      assert.deepEqual(new Set(spellings.map(parseQuantity)), new Set([n * 1024n * 10n ** 9n]));
    });
    await fc.assert(property);
  });
});
