import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";

const ENGINE = join(import.meta.dirname, "../../../src/engine");

describe("the engine's source", () => {
  it("names no cloud and no front end", () => {
    const files = globSync("**/*.*", { cwd: ENGINE });
    const mentions = files.flatMap((file) =>
      readFileSync(join(ENGINE, file), "utf8")
        .split("\n")
        .filter((line) => /magnum|nova|octavia|keystone|openstack|pulumi/i.test(line))
        .map((line) => `${file}: ${line.trim()}`),
    );
    assert.ok(files.includes("runner.ts"));
    assert.deepEqual(mentions, []);
  });
});
