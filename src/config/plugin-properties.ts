/** The plugin's NodePool has all its arguments side by side. Pulumi stores them so, and none may change its meaning. */
import { ACCESS_KEYS } from "./keys.ts";

export type Properties = Readonly<Record<string, unknown>>;

/** The plugin adds these to the inputs. */
const RESOLVED_KEYS = ["clusterId", "targetImageId"];
/** The outputs have these beside the inputs. */
const RESULT_KEYS = ["format", "phase", "groups", "nodes", "generation", "imageId", "lastRollout", "held", "seenIn"];
const OTHER_INPUT_KEYS: readonly string[] = ["name", "organization", ...ACCESS_KEYS, ...RESOLVED_KEYS];

const where = (properties: Properties, isWanted: (key: string) => boolean): Properties =>
  Object.fromEntries(Object.entries(properties).filter(([key]) => isWanted(key)));

export const accessIn = (properties: Properties): Properties =>
  where(properties, (key) => ACCESS_KEYS.some((known) => known === key));

/** A misspelt argument is kept, so that the pool's schema reports it. Keys that start with "__" are bookkeeping. */
export const poolInInputs = (inputs: Properties): Properties =>
  where(inputs, (key) => !OTHER_INPUT_KEYS.includes(key) && !key.startsWith("__"));

export const resultsIn = (outputs: Properties): Properties => where(outputs, (key) => RESULT_KEYS.includes(key));

export const inputsIn = (outputs: Properties): Properties => where(outputs, (key) => !RESULT_KEYS.includes(key));
