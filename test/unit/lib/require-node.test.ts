import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";

describe("the check of the Node.js version", () => {
  it("loads after something else has read package.json", () => {
    const script = ["cli/version.ts", "lib/require-node.cts"]
      .map((file) => `await import(${JSON.stringify(import.meta.resolve(`../../../src/${file}`))});`)
      .join("\n");
    const { status, stderr } = spawnSync(process.execPath, ["--input-type=module", "-e", script], { encoding: "utf8" });
    assert.equal(status, 0, stderr);
  });
});
