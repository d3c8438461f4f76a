import assert from "node:assert/strict";

const isRecord = (value) => value?.constructor === Object;

/** Cuts `actual` down to the keys that `expected` has, and puts each pattern in the place of a text that it matches. */
function narrowed(actual, expected) {
  if (expected instanceof RegExp) return typeof actual === "string" && expected.test(actual) ? expected : actual;
  if (Array.isArray(expected) && Array.isArray(actual)) return actual.map((item, at) => narrowed(item, expected[at]));
  if (!isRecord(expected) || Object.keys(expected).length === 0 || typeof actual !== "object" || !actual) return actual;
  return Object.fromEntries(Object.keys(expected).map((key) => [key, narrowed(actual[key], expected[key])]));
}

/** An object may have more keys than are expected, unless none is. A list must have exactly the expected items. */
export function assertHas(actual: unknown, expected: unknown): void {
  assert.deepEqual(narrowed(actual, expected), expected);
}

export const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
export const TIMESTAMP = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/;
export const ADDRESS = /^\d+\.\d+\.\d+\.\d+$/;
export const UNKNOWN_ID = "0e0e0e0e-0e0e-4e0e-8e0e-0e0e0e0e0e0e";
