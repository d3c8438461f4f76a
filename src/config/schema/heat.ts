/** The `heat` section of a spec file: which stacks the agent drains for, and how. */
import { z } from "zod";
import { controlPlaneSchema } from "./control-plane.ts";
import { MAX_POOL_SIZE } from "../../lib/limits.ts";
import { section } from "./objects.ts";
import { type DrainSettings, tryParseDrainSettings } from "./drain-settings.ts";
import * as value from "./values.ts";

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

/** Admits these keys only, and leaves their values to the schema of the drain settings. */
const sectionWithKeys = (keys: readonly string[]): z.ZodType<Record<string, unknown>> =>
  section(Object.fromEntries(keys.map((key) => [key, z.unknown().optional()]))).default({});

const resourcePath = value
  .name("a path of resource names, such as workers/*/server")
  .refine((path) => !path.split("/").includes(""), "has an empty name in it. Give a path such as workers/*/server.");

function drainSettings(given: object, context: z.RefinementCtx): DrainSettings {
  const { settings, faults } = tryParseDrainSettings(given);
  for (const { path, message } of faults) context.addIssue({ code: "custom", path: [path], message });
  return settings ?? z.NEVER;
}

export const heatSchema = section({
  /** With none, the stacks of the Magnum cluster. */
  stacks: z.array(value.reference("a Heat stack's name or id")).default([]),
  stackHooks: value.choice("keep", "install", "remove").default("keep"),
  /** Where `stackHooks` puts the hooks. With none, on the servers of Magnum's templates. */
  servers: z.array(resourcePath).default([]),
  maxUnavailable: value
    .count(MAX_POOL_SIZE)
    .refine((count) => count > 0, "cannot be 0, as Heat could never go on. Give at least 1.")
    .default(1),
  /** How to reach the etcd on the masters. Without it, Heat may stop none of them. */
  controlPlane: controlPlaneSchema.optional(),
  warnBefore: value.timeout.prefault("15m"),
  pollInterval: value.timeout.prefault("10s"),
  rollout: sectionWithKeys(DRAIN_KEYS),
  hooks: sectionWithKeys(DRAIN_EVENTS),
}).transform(({ rollout, hooks, ...rest }, context) => ({
  ...rest,
  drain: drainSettings({ rollout, hooks }, context),
}));

export type HeatSettings = z.output<typeof heatSchema>;
