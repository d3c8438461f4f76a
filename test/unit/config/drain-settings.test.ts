import assert from "node:assert/strict";
import { DEFAULT_DRAIN_SETTINGS, tryParseDrainSettings } from "../../../src/config/schema/drain-settings.ts";
import { parsePool } from "../../../src/config/schema/pool.ts";

describe("drain settings", () => {
  it("have the defaults of a pool", () => {
    const { onDelete, rollout, hooks } = parsePool("workers", { image: "ubuntu", flavor: "m1.large", size: 3 });
    assert.deepEqual(DEFAULT_DRAIN_SETTINGS, { onDelete, rollout, hooks });
  });

  it("never soak", () => {
    const { settings } = tryParseDrainSettings({ rollout: { soak: "1h", drainTimeout: "2m" } });
    assert.deepEqual([settings?.rollout.soak, settings?.rollout.drainTimeout], [0, 120_000]);
  });

  const refusals: [what: string, config: unknown, paths: string[]][] = [
    ["each bad value", { onDelete: "keep", rollout: { drainTimeout: "soon" } }, ["onDelete", "rollout.drainTimeout"]],
    ["a key that only a pool has", { image: "ubuntu" }, ["image"]],
    ["an update hook, which would never run", { hooks: { update: [{ run: ["true"] }] } }, ["hooks.update"]],
  ];
  for (const [what, config, paths] of refusals) {
    it(`refuse ${what}`, () => {
      const { settings, fieldErrors } = tryParseDrainSettings(config);
      assert.deepEqual([settings, fieldErrors.map(({ path }) => path)], [undefined, paths]);
    });
  }
});
