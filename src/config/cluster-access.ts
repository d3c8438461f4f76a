import type { FieldError } from "../lib/errors.ts";
import { accessShape } from "./schema/access.ts";
import { isUuid } from "./schema/values.ts";
import { ACCESS_KEYS } from "./keys.ts";

/** These settings say how to reach a cluster. What is left out comes from the environment. */
export interface ClusterAccess extends Readonly<Partial<Record<keyof typeof accessShape, string | undefined>>> {
  /** This is the cluster's name or id. The pool's driver says what it may be. */
  readonly cluster: string;
}

/** Parses each key by itself, so that the valid ones are returned beside the errors of the others. */
export function parseAccess(settings: Readonly<Record<string, unknown>>): {
  access: ClusterAccess;
  fieldErrors: FieldError[];
} {
  const texts: Partial<Record<keyof ClusterAccess, string>> = {};
  const fieldErrors: FieldError[] = [];
  for (const key of ACCESS_KEYS) {
    const { data, error } = accessShape[key].safeParse(settings[key] ?? undefined);
    if (data !== undefined) texts[key] = data;
    if (error) fieldErrors.push(...error.issues.map(({ message }) => ({ path: key, message })));
  }
  const { cluster = "" } = texts;
  return { access: { ...texts, cluster: isUuid(cluster) ? cluster.toLowerCase() : cluster }, fieldErrors };
}
