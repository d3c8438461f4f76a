import assert from "node:assert/strict";
import { occurrencesOf } from "../../mutations/locate.ts";

describe("finding a safety check in the source", () => {
  const found = (source: string, text: string, within?: string) =>
    occurrencesOf({ text, within }, new Map([["a.ts", source]])).map(({ start, end }) => source.slice(start, end));

  const cases: [behaviour: string, source: string, text: string, matched: string[]][] = [
    ["ignores line breaks and a trailing comma", "x = f(\n  a,\n  b,\n);", "f(a, b)", ["f(\n  a,\n  b,\n)"]],
    ["ignores a trailing comma in the quote", "x = f(a, b);", "f(\n  a,\n  b,\n)", ["f(a, b)"]],
    ["takes an item with its comma, or as the last", "[f(a), b, f(a)]; f(a);", "f(a),", ["f(a),", "f(a)"]],
    ["minds every other comma", "f(a b)", "f(a, b)", []],
    ["takes no character for a pattern", "a.b || aXb", "a.b", ["a.b"]],
  ];
  for (const [behaviour, source, text, matched] of cases) {
    it(behaviour, () => assert.deepEqual(found(source, text), matched));
  }

  it("keeps to the function, arrow function or method that is named", () => {
    const source = "function one() { a+b } const two = () => a +b; class C { #three() { a + b } }";
    assert.deepEqual(
      [undefined, "one", "two", "#three", "four"].map((within) => found(source, "a + b", within)),
      [["a+b", "a +b", "a + b"], ["a+b"], ["a +b"], ["a + b"], []],
    );
  });
});
