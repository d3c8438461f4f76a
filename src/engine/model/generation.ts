import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { Template } from "../journal.ts";
import type { Flavor } from "./cloud.ts";
import type { Labels } from "./cluster.ts";
import { novaTemplateHash } from "./nova-pool.ts";
import type { PoolSpec } from "../../config/schema/pool.ts";

type MagnumLabels = Template["magnumLabels"];

/** Stored in group names: whatever changes this for an existing config rolls every pool. */
export function generationHash(
  imageId: string,
  flavorName: string,
  magnumLabels: MagnumLabels,
  ...more: string[]
): string {
  const labels = Object.entries(magnumLabels).sort(([a], [b]) => (a < b ? -1 : 1));
  return createHash("sha256")
    .update(JSON.stringify([imageId, flavorName, labels, ...more]))
    .digest("hex")
    .slice(0, 8);
}

export function generationName(pool: string, hash: string, isTaken: (name: string) => boolean): string {
  let name = `${pool}-${hash}`;
  for (let suffix = 2; isTaken(name); suffix++) name = `${pool}-${hash}-${suffix}`;
  return name;
}

export const parseGenerationHash = (pool: string, group: string): string | undefined =>
  new RegExp(`^${pool}-([0-9a-f]{8})(-\\d+)?$`).exec(group)?.[1];

export function buildTemplate(spec: PoolSpec, imageId: string, flavor: Flavor): Template {
  const { image, magnumLabels, size, minSize, maxSize, nodeLabels, inPlace } = spec;
  const taints = spec.taints.map(({ key, value, effect }) => (value ? { key, value, effect } : { key, effect }));
  const machine = spec.nova && novaTemplateHash(spec.nova);
  const more = [machine, inPlace?.version].filter((part) => part !== undefined);
  return {
    ...{ hash: generationHash(imageId, flavor.name, magnumLabels, ...more), image, imageId, flavor, magnumLabels },
    ...{ size, nodeLabels, taints },
    ...(minSize !== undefined && maxSize !== undefined && { range: { min: minSize, max: maxSize } }),
    ...(machine && { machine }),
    ...(inPlace && { inPlace }),
    ...(spec.controlPlane && { controlPlane: true }),
  };
}

const comparedFields = (template: Template | undefined): unknown =>
  template && [
    template.hash,
    template.range ?? template.size,
    { ...template.nodeLabels },
    template.taints,
    template.inPlace?.method,
    template.controlPlane,
  ];

export const isSameTemplate = (a: Template | undefined, b: Template | undefined): boolean =>
  isDeepStrictEqual(comparedFields(a), comparedFields(b));

export function mergeMagnumLabels(inherited: Labels, own: MagnumLabels): Labels {
  const merged = Object.entries({ ...inherited, ...own });
  return Object.fromEntries(merged.filter((entry): entry is [string, string] => entry[1] !== null));
}
