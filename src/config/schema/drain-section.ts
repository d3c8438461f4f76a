/** The keys `rollout` and `hooks` of the sections in which the agent drains for others. */
import { z } from "zod";
import { type DrainSettings, tryParseDrainSettings } from "./drain-settings.ts";
import { section } from "./objects.ts";

const DRAIN_KEYS = [
  ...(["bootTimeout", "readyTimeout", "drainTimeout", "workTimeout", "onDrainTimeout", "onWorkTimeout"] as const),
  ...([
    "surgeSingletons",
    "discardLocalData",
    "deregistrationDelay",
    "evictOwnerless",
    "drainRules",
    "windows",
  ] as const),
];
const DRAIN_EVENTS = ["preRollout", "preDrain", "postDrain", "postRollout", "rolloutFailed", "notify"] as const;

/** Accepts these keys only, and leaves their values to the schema of the drain settings. */
const sectionWithKeys = (keys: readonly string[]): z.ZodType<Record<string, unknown>> =>
  section(Object.fromEntries(keys.map((key) => [key, z.unknown().optional()]))).default({});

export const drainSectionShape = { rollout: sectionWithKeys(DRAIN_KEYS), hooks: sectionWithKeys(DRAIN_EVENTS) };

export function drainSettingsOf(given: object, context: z.RefinementCtx): DrainSettings {
  const { settings, fieldErrors } = tryParseDrainSettings(given);
  for (const { path, message } of fieldErrors) context.addIssue({ code: "custom", path: [path], message });
  return settings ?? z.NEVER;
}
