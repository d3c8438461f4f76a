import assert from "node:assert/strict";
import { FAULTS } from "../../soak/faults/index.ts";
import { parseOptions } from "../../soak/options.ts";
import { SETUPS } from "../../soak/setups/index.ts";

const plansOf = (...args) => parseOptions(args).plans;
const faultsIn = (plans) => new Set(plans.flatMap(({ strikes }) => strikes.map(({ fault }) => fault.name)));

describe("the soak's schedule", () => {
  it("has each set-up meet every fault that it can, and one broken image in each five", () => {
    for (let seed = 0; seed < 5; seed++) {
      const plans = plansOf("--seed", String(seed));
      assert.equal(plans.length, 300);
      for (const { name, spared = [] } of SETUPS) {
        const possible = FAULTS.map((fault) => fault.name).filter((fault) => !spared.includes(fault));
        assert.deepEqual(faultsIn(plans.filter(({ setup }) => setup.name === name)), new Set(possible), name);
      }
      for (let start = 0; start < 300; start += 5)
        assert.equal(plans.slice(start, start + 5).filter(({ image }) => image !== "good").length, 1);
      assert.deepEqual(new Set(plans.map(({ strikes }) => strikes.length)), new Set([1, 2]));
    }
  });

  it("depends on the seed alone, so that a round can be played again, and the whole in parts", () => {
    assert.deepEqual(plansOf("--seed", "3", "--only", "42"), [plansOf("--seed", "3", "--rounds", "50")[41]]);
    assert.notDeepEqual(plansOf("--seed", "3"), plansOf("--seed", "4"));
    const parts = SETUPS.flatMap(({ name }) => plansOf("--setup", name));
    assert.deepEqual(
      parts.sort((a, b) => a.round - b.round),
      plansOf(),
    );
  });

  it("keeps to the faults asked for, and refuses bad options", () => {
    assert.deepEqual(faultsIn(plansOf("--fault", "stalled-watches")), new Set(["stalled-watches"]));
    assert.throws(() => plansOf("--fault", "flood"), /no fault flood\. Choose from kill, /);
    assert.throws(() => plansOf("--setup", "aws"), /no set-up aws\. Choose from magnum-heat, /);
    assert.throws(() => plansOf("--rounds", "0"), /--rounds is "0"/);
  });
});
