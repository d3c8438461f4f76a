/** Kubernetes quantities, kept exact as billionths of a unit until they have been added up. */
import { RolloutError } from "../../../lib/errors.ts";
import type { Resources } from "../../../engine/model/cluster.ts";

export type Quantities = ReadonlyMap<string, bigint>;

const QUANTITY = /^([-+]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:[eE]([-+]?\d{1,3})|([KMGTPE])i|([numkMGTPE]))?$/;
const POWERS_OF_TEN: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

const divideUp = (dividend: bigint, divisor: bigint): bigint => (dividend + divisor - 1n) / divisor;

/**
 * Returns billionths of a unit, rounded away from zero as Kubernetes does. For example, "1.5Ki" has the digits 15 ×
 * 1024 and one decimal place, so it is 15360 × 10^(9 - 1) billionths, or 1536 units.
 */
export function parseQuantity(text: string): bigint {
  const match = QUANTITY.exec(text);
  if (!match)
    throw new RolloutError(
      "KubernetesError",
      `Kubernetes sent the quantity "${text}", which this release cannot read.`,
    );
  const [, sign, whole = "", fraction = "", exponent, binary, decimal = ""] = match;
  const digits = BigInt(whole + fraction) * 1024n ** BigInt(binary ? "KMGTPE".indexOf(binary) + 1 : 0);
  const power = 9 - fraction.length + Number(exponent ?? POWERS_OF_TEN[decimal] ?? 0);
  const size = power >= 0 ? digits * 10n ** BigInt(power) : divideUp(digits, 10n ** BigInt(-power));
  return sign === "-" ? -size : size;
}

export const parseQuantities = (quantities: Readonly<Record<string, string>> = {}): Quantities =>
  new Map(Object.entries(quantities).map(([name, text]) => [name, parseQuantity(text)]));

const combining =
  (combine: (a: bigint, b: bigint) => bigint) =>
  (...all: Quantities[]): Quantities => {
    const result = new Map<string, bigint>();
    for (const amounts of all) {
      for (const [name, amount] of amounts) result.set(name, combine(result.get(name) ?? 0n, amount));
    }
    return result;
  };

export const sumQuantities = combining((a, b) => a + b);
export const maxQuantities = combining((a, b) => (a > b ? a : b));

/**
 * Converts CPU to millicores and the rest to whole units. The names are sorted, so that equal resources serialize to
 * equal text.
 */
export const resourcesOf = (amounts: Quantities): Resources =>
  Object.fromEntries(
    [...amounts]
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([name, amount]) => [name, Number(divideUp(amount, name === "cpu" ? 1_000_000n : 1_000_000_000n))]),
  );
