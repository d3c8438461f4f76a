import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { patternOf, SAFEGUARDS } from "../mutations/safeguards.ts";

describe("the list of safety checks to remove", () => {
  it("finds each of them once in the source", () => {
    const count = (safeguard) =>
      readFileSync(new URL(`../../${safeguard.file}`, import.meta.url), "utf8").match(patternOf(safeguard))?.length;
    assert.deepEqual(
      SAFEGUARDS.filter((safeguard) => count(safeguard) !== 1).map(({ name }) => name),
      [],
    );
  });
});
