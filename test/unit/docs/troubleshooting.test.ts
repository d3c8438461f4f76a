import assert from "node:assert/strict";
import { filesIn, read } from "./files.ts";

const PRODUCT = ["src", "components", "policies"];

/** Without its comments, and with each text that is split over lines joined up again. */
const wordsOf = (source) =>
  source
    .replace(/^\s*\/\*[^]*?\*\/|^\s*\/\/.*$/gm, "")
    .replace(/["'`] \+\s+["'`]/g, "")
    .replace(/\\(["'])/g, "$1");

/** What each row quotes in its first column. */
const quotesOf = (page) =>
  [...page.matchAll(/^\| (?!Message |-)(.*?) \|/gm)].map(([, cell]) =>
    [...cell.matchAll(/`(.+?)`/g)].map(([, fragment]) => fragment),
  );

describe("docs/troubleshooting.md", () => {
  const rows = quotesOf(read("docs/troubleshooting.md"));

  it("quotes a message in every row, and none twice", () => {
    assert.ok(rows.length > 100);
    assert.ok(rows.every((fragments) => fragments.length > 0));
    assert.deepEqual(
      rows.flat().filter((fragment, at, all) => all.indexOf(fragment) !== at),
      [],
    );
  });

  it("quotes only what the product still says", () => {
    const files = PRODUCT.flatMap((folder) => [...filesIn(folder, ".ts"), ...filesIn(folder, ".cts")]);
    const words = files.map((path) => wordsOf(read(path))).join("\n");
    assert.deepEqual(
      rows.flat().filter((fragment) => !words.includes(fragment)),
      [],
    );
  });

  it("takes no comment for a message, and follows one across lines", () => {
    const source = '/** It was\n * lost. */\n// It was lost.\nfail(`It is ` +\n  "gone.");';
    assert.equal(wordsOf(source).trim(), 'fail(`It is gone.");');
  });
});
