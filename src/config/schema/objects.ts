import { z } from "zod";
import type { FieldError } from "../../lib/errors.ts";

function editDistance(a: string, b: string): number {
  let previous = Array.from({ length: b.length + 1 }, (_, index) => index);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      const swap = (previous[j - 1] ?? 0) + (a[i - 1] === b[j - 1] ? 0 : 1);
      row.push(Math.min(swap, (previous[j] ?? 0) + 1, (row[j - 1] ?? 0) + 1));
    }
    previous = row;
  }
  return previous[b.length] ?? 0;
}

export function describeUnknownKey(key: string, known: readonly string[]): string {
  const distance = (candidate: string): number => editDistance(key.toLowerCase(), candidate.toLowerCase());
  const [nearest] = known.filter((candidate) => distance(candidate) <= 2).sort((a, b) => distance(a) - distance(b));
  const advice = nearest ? `Did you mean "${nearest}"?` : `The keys here are ${known.join(", ")}.`;
  return `is not a known key. ${advice}`;
}

/** Builds an object that refuses unknown keys. Its issue lists the known keys, so that one can be suggested. */
export function section<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, {
    error: (issue) => (issue.code === "unrecognized_keys" ? Object.keys(shape).join(" ") : undefined),
  });
}

export const formatFieldPath = (path: readonly PropertyKey[]): string =>
  path.reduce<string>((text, key) => {
    if (typeof key === "number") return `${text}[${key}]`;
    return text ? `${text}.${String(key)}` : String(key);
  }, "");

export function toFieldErrors(error: z.ZodError): FieldError[] {
  return error.issues.flatMap((issue) => {
    const path = formatFieldPath(issue.path);
    switch (issue.code) {
      case "unrecognized_keys":
        return issue.keys.map((key) => ({
          path: formatFieldPath([...issue.path, key]),
          message: describeUnknownKey(key, issue.message.split(" ")),
        }));
      case "invalid_key":
        return issue.issues.map(({ message }) => ({ path, message: `the key ${message}` }));
      case "invalid_type": {
        const expected = issue.expected === "array" ? "a list" : "a map of keys to values";
        return [{ path, message: `must be ${expected}.` }];
      }
      default:
        return [{ path, message: issue.message }];
    }
  });
}
