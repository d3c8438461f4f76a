import assert from "node:assert/strict";
import { generationName, parseGenerationHash } from "../../../../src/engine/model/generation.ts";
import { adopted, NEW_IMAGE, roll } from "../../../support/model/index.ts";
import { assertKind, logCalls, quick } from "../support.ts";

describe("the name of a new group", () => {
  it("fits the cloud's limit by cutting the pool's name, and still shows its hash", () => {
    const taken = [];
    while (taken.length < 2)
      taken.push(generationName("general-purpose", "1a2b3c4d", (name) => taken.includes(name), { maxLength: 19 }));
    assert.deepEqual(taken, ["general-pu-1a2b3c4d", "general-1a2b3c4d-2"]);
    for (const name of taken) assert.equal(parseGenerationHash("general-purpose", name), "1a2b3c4d");
    assert.equal(parseGenerationHash("gpu", taken[0]), undefined);
  });

  for (const [which, pool, config] of [
    ["an existing pool", "workers", {}],
    ["a pool that was never made", "extra", { size: 1 }],
  ]) {
    for (const isSingleUse of [true, false]) {
      it(`is ${isSingleUse ? "another" : "the same"} after the rollback of ${which}, as the cloud asks`, async () => {
        const images = { [NEW_IMAGE]: { node: "neverReady" } };
        const sim = await adopted({ pools: { workers: 1 }, images, cloud: { naming: { isSingleUse } } });
        const creates = logCalls(sim, "driver.create");
        const goal = sim.goal(pool, { ...quick(), ...config });
        assertKind(await roll(sim, goal), "rolledBack");
        assertKind(await roll(sim, goal), "rolledBack");
        assert.deepEqual(
          [creates.length, new Set(creates.map(({ subject }) => subject)).size],
          [2, isSingleUse ? 2 : 1],
        );
      });
    }
  }
});
