import assert from "node:assert/strict";
import { parseAllDocuments } from "yaml";
import { poolInInputs } from "../../../src/config/plugin-properties.ts";
import { HOOK_EVENTS } from "../../../src/config/schema/hooks.ts";
import { parsePool } from "../../../src/config/schema/pool.ts";
import { filesIn, read } from "./files.ts";

const LEAST = { image: "ubuntu", flavor: "m1.large", size: 3 };
const POOL_PARTS = ["flavor", "rollout", "hooks"];

/** The pools in a snippet, at any depth. A part of one is filled up with the least that a pool needs. */
function poolsIn(value) {
  if (typeof value !== "object" || value === null) return [];
  const keys = Object.keys(value);
  if (value.type === "node-rollout:NodePool") return [poolInInputs(value.properties)];
  if (keys.includes("flavor")) return [value];
  if (keys.some((key) => POOL_PARTS.includes(key))) return [{ ...LEAST, ...value }];
  if (keys.some((key) => HOOK_EVENTS.includes(key))) return [{ ...LEAST, hooks: value }];
  return Object.values(value).flatMap(poolsIn);
}

const snippetsOf = (page) =>
  [...page.matchAll(/^```yaml\n([^]*?)^```/gm)].flatMap(([, text]) => parseAllDocuments(text));

describe("the YAML in the manual", () => {
  for (const path of ["README.md", ...filesIn("docs", ".md")]) {
    const snippets = snippetsOf(read(path));
    if (snippets.length === 0) continue;
    it(`parses in ${path}, and its pools pass the schema`, () => {
      assert.deepEqual(
        snippets.flatMap(({ errors }) => errors),
        [],
      );
      for (const pool of snippets.flatMap((snippet) => poolsIn(snippet.toJS()))) parsePool("workers", pool);
    });
  }

  it("is searched for pools at any depth", () => {
    assert.deepEqual(poolsIn({ config: { pools: { a: LEAST } }, more: { notify: [] } }), [
      LEAST,
      { ...LEAST, hooks: { notify: [] } },
    ]);
  });
});
