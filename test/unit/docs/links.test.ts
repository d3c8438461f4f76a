import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { filesIn, read, ROOT } from "./files.ts";

const withoutBlocks = (page) => page.replace(/^ *```[^]*?^ *```/gm, "");

const linksOf = (page) =>
  [
    ...withoutBlocks(page)
      .replace(/`.*?`/g, "")
      .matchAll(/\]\(([^)\s]+)\)/g),
  ]
    .map(([, target]) => target)
    .filter((target) => !/^[a-z]+:/.test(target));

/** As GitHub names them. */
function anchorsOf(page) {
  const slugs = [...withoutBlocks(page).matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
  return slugs.map((slug, at) => {
    const repeats = slugs.slice(0, at).filter((earlier) => earlier === slug).length;
    return repeats === 0 ? slug : `${slug}-${repeats}`;
  });
}

function resolves(from, link) {
  const [file, anchor] = link.split("#");
  const path = file ? join(dirname(from), file) : from;
  return existsSync(join(ROOT, path)) && (anchor === undefined || anchorsOf(read(path)).includes(anchor));
}

describe("the Markdown files", () => {
  it("link only to files and headings that exist", () => {
    const broken = filesIn(".", ".md").flatMap((path) =>
      linksOf(read(path))
        .filter((link) => !resolves(path, link))
        .map((link) => `${path}: ${link}`),
    );
    assert.deepEqual(broken, []);
  });

  it("are all within one link of the README, if they are in docs/", () => {
    const linked = linksOf(read("README.md")).map((link) => link.split("#")[0]);
    assert.deepEqual(
      filesIn("docs", ".md").filter((path) => !linked.includes(path)),
      [],
    );
  });

  it("are read as GitHub reads them", () => {
    const page = "# `pause` and the stack's lock\n[a](a.md#b) `[c](d)` [e](https://f)\n```sh\n# g\n```\n## H\n## H\n";
    assert.deepEqual(linksOf(page), ["a.md#b"]);
    assert.deepEqual(anchorsOf(page), ["pause-and-the-stacks-lock", "h", "h-1"]);
    assert.deepEqual(
      ["docs/concepts.md#promises", "docs/reference/rollout.md#nothing", "docs/nothing.md"].map((to) =>
        resolves("README.md", to),
      ),
      [true, false, false],
    );
  });
});
