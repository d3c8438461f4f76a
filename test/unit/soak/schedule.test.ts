import assert from "node:assert/strict";
import { FAULTS } from "../../soak/faults/index.ts";
import { parseOptions } from "../../soak/options.ts";
import { schedule } from "../../soak/schedule.ts";

const namesOf = (plans) => new Set(plans.map(({ fault }) => fault.name));

describe("the soak's schedule", () => {
  it("has every fault in each 100 rounds, and one broken image in each five", () => {
    for (let seed = 0; seed < 20; seed++) {
      const plans = schedule(FAULTS, 100, seed);
      assert.equal(plans.length, 100);
      assert.deepEqual(namesOf(plans), new Set(FAULTS.map(({ name }) => name)));
      for (let start = 0; start < 100; start += 5) {
        assert.equal(plans.slice(start, start + 5).filter(({ image }) => image !== "good").length, 1);
      }
    }
  });

  it("depends on the seed alone, so that a round can be played again", () => {
    assert.deepEqual(parseOptions(["--seed", "3", "--only", "42"]).plans, [schedule(FAULTS, 50, 3)[41]]);
    assert.notDeepEqual(schedule(FAULTS, 20, 3), schedule(FAULTS, 20, 4));
  });

  it("keeps to the faults asked for, and refuses bad options", () => {
    assert.deepEqual(namesOf(parseOptions(["--fault", "stalled-watches"]).plans), new Set(["stalled-watches"]));
    assert.throws(() => parseOptions(["--fault", "flood"]), /no fault flood\. Choose from kill, /);
    assert.throws(() => parseOptions(["--rounds", "0"]), /--rounds is "0"/);
  });
});
