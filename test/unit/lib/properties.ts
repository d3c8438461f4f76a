import * as fc from "fast-check";

/** A test that `check` throws for no values of these arbitraries. A failure prints its seed. */
export const holds = (behaviour: string, arbitraries, check) =>
  it(behaviour, () =>
    fc.assert(
      fc.asyncProperty(...arbitraries, async (...values) => {
        await check(...values);
      }),
    ),
  );

export const textOf = (characters: string, maxLength = 12) =>
  fc.string({ unit: fc.constantFrom(...characters), maxLength });

/** The JSON of `whole` with one value, at any depth, swapped for another or left out. */
export function damaged(whole: object) {
  const pathsIn = (value) =>
    typeof value === "object" && value !== null
      ? Object.entries(value).flatMap(([key, item]) => [[key], ...pathsIn(item).map((path) => [key, ...path])])
      : [];
  const other = fc.option(fc.jsonValue({ maxDepth: 1 }), { nil: undefined });
  return fc.tuple(fc.constantFrom(...pathsIn(whole)), other).map(([path, value]) => {
    const copy = structuredClone(whole);
    path.slice(0, -1).reduce((parent, key) => parent[key], copy)[path.at(-1)] = value;
    return JSON.stringify(copy);
  });
}
