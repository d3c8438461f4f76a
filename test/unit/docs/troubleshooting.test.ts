import assert from "node:assert/strict";
import { REASONS } from "../../../src/lib/reasons.ts";
import { read } from "./files.ts";

describe("the troubleshooting page", () => {
  it("has one section for each reason code, and no other", () => {
    const headings = read("docs/reference/troubleshooting.md").matchAll(/^### (.+)$/gm);
    assert.deepEqual(
      Array.from(headings, ([, heading]) => heading),
      REASONS,
    );
  });
});
