import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { describeKeys } from "../../../scripts/generate/describe-schema.ts";
import { generateFiles, ROOT } from "../../../scripts/generate/files.ts";
import { renderArguments } from "../../../scripts/generate/render-arguments.ts";
import { fillTables } from "../../../scripts/generate/render-tables.ts";
import { section } from "../../../src/config/schema/objects.ts";
import * as value from "../../../src/config/schema/values.ts";

describe("the files that are generated from the schema", () => {
  it("are up to date", async function () {
    this.timeout(60_000);
    for (const [path, text] of await generateFiles()) {
      assert.ok(readFileSync(join(ROOT, path), "utf8") === text, `${path} is out of date. Run "npm run generate".`);
    }
  });

  const disk = section({
    size: value.count(9).refine(Boolean).meta({ description: "It is in GiB.", replacesServers: true }),
  }).meta({ objectType: { name: "Disk", description: "This is a disk." } });
  const keys = describeKeys({
    soak: value.duration.prefault("5m").meta({ description: "Nodes are [kept](rollout.md)." }),
    disks: z.array(disk).default([]).meta({ description: "Each server gets these." }),
  });
  const pool = { kind: "object", name: "Pool", description: "This is a pool.", keys };

  it("give an argument its type, its default as it is written, and the effect of a change", () => {
    const text = renderArguments(pool);
    assert.match(text, /Nodes are kept\.\n.*\n \* @defaultValue `"5m"`\n \*\/\nreadonly soak\?: Input<Duration>;/);
    assert.match(text, /readonly disks\?: InputList<DiskArgs>;/);
    assert.match(text, /It is in GiB\. A change replaces every server\. \*\/\nreadonly size: Input<number>;/);
  });

  it("list the keys of an object that has no table under its parent, and keep the rest of the page", () => {
    const page = "Before\n<!-- keys: Pool -->\nstale\n<!-- end of keys -->\nAfter";
    const filled = fillTables(new Map([["page.md", page]]), [pool]).get("page.md");
    assert.deepEqual(filled.split(/\n+/), [
      "Before",
      "<!-- keys: Pool -->",
      "| Key | Default | Meaning | Replaces servers |",
      "| --- | --- | --- | --- |",
      "| `soak` | `5m` | Nodes are [kept](rollout.md). |  |",
      "| `disks` |  | Each server gets these. |  |",
      "| `disks[].size` | required | It is in GiB. | yes |",
      "<!-- end of keys -->",
      "After",
    ]);
  });

  it("cannot be made while a key lacks a description or a type", () => {
    assert.throws(() => describeKeys({ soak: value.duration }), /The key soak has no description/);
    assert.throws(
      () => describeKeys({ pem: z.custom().meta({ description: "It is PEM." }) }),
      /type of pem is not known/,
    );
  });
});
