import { isMapping } from "../lib/mapping.ts";
/** Describes changes to a config, and makes them in plain data. */

export interface ConfigEdit {
  readonly path: readonly string[];
  /** Undefined removes the key. */
  readonly value: unknown;
}

export const valueAt = (root: unknown, path: readonly string[]): unknown =>
  path.reduce((value, key) => (isMapping(value) && Object.hasOwn(value, key) ? value[key] : undefined), root);

function withEdit(root: unknown, { path: [key, ...rest], value }: ConfigEdit): unknown {
  if (key === undefined) return value;
  if (value === undefined && valueAt(root, [key, ...rest]) === undefined) return root;
  const changed = { ...(isMapping(root) && root), [key]: withEdit(valueAt(root, [key]), { path: rest, value }) };
  return Object.fromEntries(Object.entries(changed).filter(([, entry]) => entry !== undefined));
}

/** Returns a copy, so that a value which two keys share through an anchor changes in only one place. */
export const withEdits = <T>(root: T, edits: readonly ConfigEdit[]): T => edits.reduce<unknown>(withEdit, root) as T;
