import { isDeepStrictEqual } from "node:util";
import type { Template } from "../journal.ts";

/**
 * Only the pool's name is shortened to fit, since the rest tells its generations apart. Within 19 characters, pool
 * "general-purpose" gets "general-pu-1a2b3c4d", and then "general-1a2b3c4d-2".
 */
export function generationName(
  pool: string,
  hash: string,
  isTaken: (name: string) => boolean,
  { maxLength = Infinity, firstNumber = 1 }: { maxLength?: number | undefined; firstNumber?: number } = {},
): string {
  for (let number = firstNumber; ; number++) {
    const ending = number === 1 ? `-${hash}` : `-${hash}-${number}`;
    const name = pool.slice(0, Math.max(1, maxLength - ending.length)).replace(/-+$/, "") + ending;
    if (!isTaken(name)) return name;
  }
}

export function parseGenerationHash(pool: string, group: string): string | undefined {
  const prefixes = Array.from({ length: pool.length }, (_, cut) => pool.slice(0, pool.length - cut));
  return new RegExp(`^(?:${prefixes.join("|")})-([0-9a-f]{8})(-\\d+)?$`).exec(group)?.[1];
}

const comparedFields = (template: Template | undefined): unknown =>
  template && [
    template.hash,
    template.range ?? template.size,
    { ...template.nodeLabels },
    template.taints.map(({ key, value = "", effect }) => `${key}=${value}:${effect}`).sort(),
    template.inPlace?.method,
    template.controlPlane,
  ];

export const isSameTemplate = (a: Template | undefined, b: Template | undefined): boolean =>
  isDeepStrictEqual(comparedFields(a), comparedFields(b));
