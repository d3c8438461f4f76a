import { isDeepStrictEqual } from "node:util";
import type { Template } from "../journal.ts";

export function generationName(pool: string, hash: string, isTaken: (name: string) => boolean): string {
  let name = `${pool}-${hash}`;
  for (let suffix = 2; isTaken(name); suffix++) name = `${pool}-${hash}-${suffix}`;
  return name;
}

export const parseGenerationHash = (pool: string, group: string): string | undefined =>
  new RegExp(`^${pool}-([0-9a-f]{8})(-\\d+)?$`).exec(group)?.[1];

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
