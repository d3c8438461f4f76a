import { createHash } from "node:crypto";

/** A number from 0 up to 1 that depends on the labels alone. */
export const draw = (...labels: (string | number)[]): number =>
  createHash("sha256").update(labels.join("/")).digest().readUInt32BE() / 2 ** 32;

export const shuffled = <T>(items: readonly T[], ...labels: (string | number)[]): T[] =>
  items
    .map((item, index) => ({ item, rank: draw(...labels, index) }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ item }) => item);
