import assert from "node:assert/strict";
import { readFleetConfig } from "../../../src/config/fleet-config.ts";
import { parseSpec } from "../../../src/config/spec-file.ts";
import { read } from "../docs/files.ts";

describe("the fleet of", () => {
  for (const [where, text, waves] of [
    ["the example", read("examples/fleet/Pulumi.fleet.yaml"), [0, 1, 1]],
    ["the guide", /```yaml\n(.*?)```/s.exec(read("docs/guides/fleet.md"))[1], [0, 1]],
  ]) {
    it(`${where} is valid, and has two waves`, () => {
      const { clusters, errors } = readFleetConfig(parseSpec(text, where).values);
      assert.deepEqual([errors, clusters.map(({ upstreams }) => upstreams.get("workers").length)], [[], waves]);
    });
  }
});
