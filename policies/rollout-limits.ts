import type { ResourceValidationArgs } from "@pulumi/policy";
import type { z } from "zod";
import { ROLLOUT_TYPE } from "../src/config/resource-types.ts";
import { type IntOrPercent, isZero, resolveIntOrPercent } from "../src/config/schema/int-or-percent.ts";
import { DEFAULT_DRAIN_SETTINGS } from "../src/config/schema/drain-settings.ts";
import * as value from "../src/config/schema/values.ts";
import { formatDuration } from "../src/lib/text.ts";
import { type Check, defineRule, type Setting, textAt } from "./rule.ts";

const LIMITS = { maxSurge: "100%", maxUnavailable: "25%", minSoak: "1m" };
const DEFAULTS = DEFAULT_DRAIN_SETTINGS.rollout;

/** Throws if the limit is invalid, which fails the update. An unreadable limit must not let every pool pass. */
function limitOf<T>(pool: ResourceValidationArgs, key: keyof typeof LIMITS, schema: z.ZodType<T>): T {
  const parsed = schema.safeParse(pool.getConfig<Partial<Record<string, unknown>>>()[key] ?? LIMITS[key]);
  if (parsed.success) return parsed.data;
  throw new Error(
    `The setting ${key} of rollout-limits ${parsed.error.issues.map(({ message }) => message).join(" ")}`,
  );
}

const describe = (amount: IntOrPercent): string => ("count" in amount ? String(amount.count) : `${amount.percent}%`);

/**
 * Compares two amounts. The pool's size may be unknown in a preview, so it is read only when a count meets a
 * percentage. For example, a limit of 25% in a pool of 10 rounds up to 3, which a count of 4 exceeds.
 */
function exceeds(found: IntOrPercent, limit: IntOrPercent, round: "up" | "down", size: () => number): boolean {
  if (isZero(found) || ("percent" in limit && limit.percent === 100)) return false;
  if ("count" in found && "count" in limit) return found.count > limit.count;
  if ("percent" in found && "percent" in limit) return found.percent > limit.percent;
  if ("count" in found && isZero(limit)) return true;
  return resolveIntOrPercent(found, size(), round) > resolveIntOrPercent(limit, size(), "up");
}

/** With `auto`, each new node lets one more old node go, which comes to half of the pool at most, rounded up. */
const MOST_WITH_AUTO: IntOrPercent = { percent: 50 };

const checkLimit =
  (key: "maxSurge" | "maxUnavailable", round: "up" | "down"): Check =>
  (pool, report) => {
    const limit = limitOf(pool, key, value.intOrPercent);
    if (key === "maxSurge" && describe(limit) === "100%") return;
    const text = textAt(pool.props, "pool", "rollout", key);
    const given = text === undefined ? DEFAULTS[key] : value.intOrPercentOrAuto.safeParse(text).data;
    const found = given === "auto" ? MOST_WITH_AUTO : given;
    if (
      !found ||
      !exceeds(found, limit, given === "auto" ? "up" : round, () =>
        Number(textAt(pool.props, "pool", "size") ?? textAt(pool.props, "pool", "minSize")),
      )
    )
      return;
    report(
      `Pool ${pool.name} has rollout.${key}: ${given === "auto" ? "auto, which may reach " : ""}${describe(found)}${text === undefined ? " by default" : ""}, ` +
        `above the limit of ${describe(limit)}. Set it to ${describe(limit)} or less.`,
    );
  };

const checkSoak: Check = (pool, report) => {
  const minSoakMs = limitOf(pool, "minSoak", value.duration);
  if (minSoakMs === 0) return;
  const text = textAt(pool.props, "pool", "rollout", "soak");
  const foundMs = text === undefined ? DEFAULTS.soak : value.duration.safeParse(text).data;
  if (foundMs === undefined || foundMs >= minSoakMs) return;
  report(
    `Pool ${pool.name} has rollout.soak: ${text ?? `${formatDuration(foundMs)} by default`}, so its old servers go before ` +
      `a late failure could roll back to them. Set it to ${formatDuration(minSoakMs)} or more.`,
  );
};

const amountSetting = (description: string, fallback: string): Setting => ({
  description,
  type: ["integer", "string"],
  minimum: 0,
  pattern: "^(\\d+|(100|\\d{1,2})%)$",
  default: fallback,
});

export const rolloutLimits = defineRule({
  name: "rollout-limits",
  description: "A pool's surge, unavailability and soak are within limits.",
  settings: {
    maxSurge: amountSetting("The most that rollout.maxSurge may be.", LIMITS.maxSurge),
    maxUnavailable: amountSetting("The most that rollout.maxUnavailable may be.", LIMITS.maxUnavailable),
    minSoak: {
      description: "The least that rollout.soak may be.",
      type: "string",
      pattern: "^(0|(\\d+(\\.\\d+)?(ms|s|m|h|d) ?)+)$",
      default: LIMITS.minSoak,
    },
  },
  checks: { [ROLLOUT_TYPE]: [checkLimit("maxSurge", "up"), checkLimit("maxUnavailable", "down"), checkSoak] },
});
