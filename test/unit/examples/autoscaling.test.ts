import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { parse } from "yaml";
import { parsePool } from "../../../src/config/schema/pool.ts";

describe("examples/autoscaling", () => {
  it("gives each pool a range that the schema accepts", () => {
    const text = readFileSync(new URL("../../../examples/autoscaling/Pulumi.prod.yaml", import.meta.url), "utf8");
    const pools = Object.entries(parse(text).config["node-rollout:pools"]).map(([name, pool]) => parsePool(name, pool));
    assert.deepEqual(
      pools.map(({ name, minSize, maxSize }) => `${name} ${minSize}-${maxSize}`),
      ["workers 3-12", "batch 0-6"],
    );
  });
});
