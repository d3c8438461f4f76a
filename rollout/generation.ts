import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { Shape } from "./journal.ts";
import type { Flavor } from "./model/cloud.ts";
import type { Labels } from "./model/cluster.ts";
import type { PoolSpec } from "./spec/pool.ts";

type MagnumLabels = Shape["magnumLabels"];

/** Stored in group names: whatever changes this for an existing config rolls every pool. */
export function generationHash(imageId: string, flavorName: string, magnumLabels: MagnumLabels): string {
  const labels = Object.entries(magnumLabels).sort(([a], [b]) => (a < b ? -1 : 1));
  return createHash("sha256")
    .update(JSON.stringify([imageId, flavorName, labels]))
    .digest("hex")
    .slice(0, 8);
}

export function generationName(pool: string, hash: string, isTaken: (name: string) => boolean): string {
  let name = `${pool}-${hash}`;
  for (let suffix = 2; isTaken(name); suffix++) name = `${pool}-${hash}-${suffix}`;
  return name;
}

export const hashInName = (pool: string, group: string): string | undefined =>
  new RegExp(`^${pool}-([0-9a-f]{8})(-\\d+)?$`).exec(group)?.[1];

export function shapeOf(spec: PoolSpec, imageId: string, flavor: Flavor): Shape {
  const { image, magnumLabels, size, nodeLabels } = spec;
  const taints = spec.taints.map(({ key, value, effect }) => (value ? { key, value, effect } : { key, effect }));
  const hash = generationHash(imageId, flavor.name, magnumLabels);
  return { hash, image, imageId, flavor, magnumLabels, size, nodeLabels, taints };
}

const essence = (shape: Shape | undefined): unknown =>
  shape && [shape.hash, shape.size, { ...shape.nodeLabels }, shape.taints];

export const isSameShape = (a: Shape | undefined, b: Shape | undefined): boolean =>
  isDeepStrictEqual(essence(a), essence(b));

export function mergeMagnumLabels(inherited: Labels, own: MagnumLabels): Labels {
  const merged = Object.entries({ ...inherited, ...own });
  return Object.fromEntries(merged.filter((entry): entry is [string, string] => entry[1] !== null));
}
