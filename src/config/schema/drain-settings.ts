/** The settings that say how servers are drained and let go. A guard and Heat have these, and no pool. */
import type { z } from "zod";
import type { FieldError } from "../../lib/errors.ts";
import { basePoolShape } from "./base-pool.ts";
import { hookErrors } from "./cross-field-rules.ts";
import { section, toFieldErrors } from "./objects.ts";

const { onDelete, rollout, hooks } = basePoolShape;
const drainSettingsSchema = section({ onDelete, rollout, hooks });

export type DrainSettings = z.output<typeof drainSettingsSchema>;

/** A pool has the same defaults. */
export const DEFAULT_DRAIN_SETTINGS: DrainSettings = drainSettingsSchema.parse({});

/**
 * Returns the settings, or else every field error. The soak is always 0, because whoever deletes the drained servers
 * keeps none to roll back to.
 */
export function tryParseDrainSettings(config: unknown): {
  settings?: DrainSettings;
  fieldErrors: readonly FieldError[];
} {
  const { data, error } = drainSettingsSchema.safeParse(config);
  if (error) return { fieldErrors: toFieldErrors(error) };
  const fieldErrors = hookErrors(data);
  return fieldErrors.length > 0
    ? { fieldErrors }
    : { settings: { ...data, rollout: { ...data.rollout, soak: 0 } }, fieldErrors };
}
