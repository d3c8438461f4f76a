/** Works out the config of a recorded generation, and how another config differs from it. */
import { isDeepStrictEqual } from "node:util";
import { type ConfigEdit, valueAt } from "../../config/config-edits.ts";
import type { PoolSpec } from "../../config/schema/pool.ts";
import type { DriverPlugin } from "../../drivers/plugin.ts";
import type { Template } from "../../engine/journal.ts";
import { findLikelySecrets } from "../../lib/secret-masking.ts";
import { isMapping } from "../../lib/mapping.ts";

const isLabels = (value: unknown): value is Record<string, unknown> =>
  isMapping(value) && Object.values(value).every((entry) => typeof entry === "string" || entry === null);

/**
 * Lists every key that makes the generation, with undefined for those that it lacked. The image is given by its id,
 * because a name may lead to another upload by now. The size is left out, as it has nothing to do with a generation.
 */
export function settingsOf(driver: DriverPlugin, template: Template, present: Template | undefined): ConfigEdit[] {
  const { imageId, flavor, revision, nodeLabels, taints, inPlace } = template;
  // A pool that is now rebuilt in place goes back in place. Only a version that hooks bring is part of a generation.
  const hasVersion = (inPlace?.version ?? present?.inPlace?.version) !== undefined;
  const settings = {
    image: imageId,
    ...driver.configOf(template),
    flavor: flavor.name || undefined,
    revision,
    nodeLabels,
    taints,
    ...(hasVersion && { inPlace }),
  };
  return Object.entries<unknown>(settings).map(([key, value]) => ({ path: key.split("."), value }));
}

/** Labels are taken one by one, so that those which stay keep their comments, and a secret among them stands alone. */
export function byLabel(settings: readonly ConfigEdit[], spec: PoolSpec | undefined): ConfigEdit[] {
  return settings.flatMap(({ path, value }) => {
    const now = valueAt(spec, path) ?? {};
    if (!isLabels(value) || !isLabels(now) || path[0] === "inPlace") return { path, value };
    return Object.keys({ ...now, ...value }).map((key) => ({ path: [...path, key], value: valueAt(value, [key]) }));
  });
}

/** Only a label can be a secret that the journal holds. Other keys, such as `nova.keyPair`, merely sound like one. */
export function looksSecret({ path, value }: ConfigEdit, settings: readonly ConfigEdit[]): boolean {
  const isLabel = path[0] !== "nodeLabels" && !settings.some((setting) => isDeepStrictEqual(setting.path, path));
  if (!isLabel || typeof value !== "string" || /^(true|false)$/i.test(value)) return false;
  return findLikelySecrets(`${path.at(-1) ?? ""}=${value}`).length > 0;
}

const asJson = (value: unknown): unknown => (value === undefined ? undefined : JSON.parse(JSON.stringify(value)));

/** Whether the config says the same already. A name stays pinned to its image only for the generation that runs. */
export function isSetIn(spec: PoolSpec, { path, value }: ConfigEdit, template: Template, isPinned: boolean): boolean {
  const now = valueAt(spec, path);
  if (path[0] === "image" && isPinned && now === template.image) return true;
  if (path[0] === "flavor" && now === template.flavor.id) return true;
  return isDeepStrictEqual(asJson(now), asJson(value));
}
