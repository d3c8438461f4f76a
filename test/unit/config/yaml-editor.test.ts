import assert from "node:assert/strict";
import { lstatSync, mkdtempSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { openPoolFile } from "../../../src/config/pool-file.ts";
import { editYaml } from "../../../src/config/yaml-editor.ts";

const edit = (text, changes) =>
  editYaml(
    text,
    Object.entries(changes).map(([key, value]) => ({ path: key.split("/"), value })),
  );

describe("editing a config file", () => {
  const taints = [{ key: "k", effect: "NoSchedule" }];
  const cases = [
    [
      "keeps comments and spacing",
      "# top\np:\n    a:   x  # why\n\n    b: 1\n",
      { "p/a": "z" },
      "# top\np:\n    a:   z  # why\n\n    b: 1\n",
    ],
    [
      "adds a key after the last value",
      "p:\n  a:\n    b: 1 # c\n# next\nq: 1\n",
      { "p/r": "2" },
      'p:\n  a:\n    b: 1 # c\n  r: "2"\n# next\nq: 1\n',
    ],
    ["quotes what Pulumi would convert", "a: x\nb: x\n", { a: "2026-01-01", b: "yes" }, 'a: "2026-01-01"\nb: "yes"\n'],
    ["removes a key with its line", "p:\n  a: 1 # gone\n  b: 2\n", { "p/a": undefined }, "p:\n  b: 2\n"],
    ["leaves an empty map for the last key", "p:\n  a: 1\nq: 1\n", { "p/a": undefined }, "p: {}\nq: 1\n"],
    ["makes a missing map", "p:\n  a: 1", { "p/l/x": "v" }, "p:\n  a: 1\n  l:\n    x: v"],
    [
      "replaces a list",
      "p:\n  t:\n  - key: o\n  # size\n  s: 1\n",
      { "p/t": taints },
      "p:\n  t:\n    - key: k\n      effect: NoSchedule\n  # size\n  s: 1\n",
    ],
    [
      "adds a key after a list",
      "p:\n  t:\n  - key: o\n  # end\nq: 1\n",
      { "p/r": "x" },
      "p:\n  t:\n  - key: o\n  r: x\n  # end\nq: 1\n",
    ],
    [
      "keeps a byte-order mark and Windows line ends",
      "\uFEFFp:\r\n  a: 1\r\n  b: 2\r\n",
      { "p/a": undefined, "p/c": "x" },
      "\uFEFFp:\r\n  b: 2\r\n  c: x\r\n",
    ],
    [
      "edits a map in braces",
      "p: { a: 1, b: 2 } # c\n",
      { "p/a": undefined, "p/c": "x" },
      'p: { b: 2, "c": "x" } # c\n',
    ],
    ["keeps JSON valid", '{\n  "a": "x",\n  "b": 1\n}\n', { a: "z", b: undefined }, '{\n  "a": "z"\n}\n'],
    [
      "overrides a merged key",
      "d: &d\n  a: x\np:\n  <<: *d\n",
      { "p/a": "z" },
      "d: &d\n  a: x\np:\n  <<: *d\n  a: z\n",
    ],
    ["replaces an alias", "d: &d x\np:\n  a: *d\n", { "p/a": "z" }, "d: &d x\np:\n  a: z\n"],
    ["refuses a value that another key shares", "p:\n  a: &d x\nq: *d\n", { "p/a": "z" }, undefined],
    ["refuses to remove a merged key", "d: &d\n  a: x\np:\n  <<: *d\n", { "p/a": undefined }, undefined],
  ];
  for (const [behaviour, text, changes, expected] of cases)
    it(behaviour, () => assert.equal(edit(text, changes), expected));

  it("writes a stack's file through a link, with its secrets and its mode", () => {
    const folder = mkdtempSync(join(tmpdir(), "pool-file-"));
    try {
      const [real, link] = [join(folder, "real.yaml"), join(folder, "Pulumi.prod.yaml")];
      const text =
        "config:\n  node-rollout:pools:\n    w:\n      image: new\n      l:\n        pw:\n          secure: v1:a\n";
      writeFileSync(real, text, { mode: 0o600 });
      symlinkSync(real, link);
      const file = openPoolFile(link, "w");
      assert.deepEqual([["l"], ["l", "pw"], ["l", "pw", "inner"], ["l", "other"], ["image"]].map(file.isEncrypted), [
        true,
        true,
        true,
        false,
        false,
      ]);
      file.write([{ path: ["image"], value: "old" }]);
      assert.equal(readFileSync(real, "utf8"), text.replace("new", "old"));
      assert.deepEqual([lstatSync(link).isSymbolicLink(), statSync(real).mode & 0o777], [true, 0o600]);
      assert.throws(() => openPoolFile(link, "other").write([]), /is unchanged, as it does not hold pool other/);
    } finally {
      rmSync(folder, { recursive: true });
    }
  });
});
