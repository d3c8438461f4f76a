/** Lists the keys in which two templates of a pool differ, and what each of them causes. */
import type { DriverPlugin } from "../../drivers/plugin.ts";
import type { PlanChange } from "../../engine/forecast/plan.ts";
import type { Template } from "../../engine/journal.ts";
import { describeImage } from "../../engine/model/template-image.ts";
import { findLikelySecrets, SECRET_NAME } from "../../lib/secret-masking.ts";

export interface TemplateChange {
  readonly before: Template;
  readonly after: Template;
  /** `after`, spelled as `before` is wherever that means the same. */
  readonly respelled: Template;
  /** The pool's present servers meet `after`. */
  readonly keepsServers: boolean;
  readonly changedSecrets: readonly string[];
  readonly ignoredKeys: readonly string[];
}

type Driver = Pick<DriverPlugin, "configOf" | "rules">;
type Settings = Readonly<Record<string, unknown>>;

interface Value {
  readonly text: string;
  /** The part of the key below the setting, such as a label's name. The user may have chosen it. */
  readonly subKey: string;
}

const textOf = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));

/** The order of a list replaces no server, so its items are sorted. An empty one counts as not set. */
function leavesOf(value: unknown, subKey = ""): Value[] {
  if (value === undefined) return [];
  if (Array.isArray(value)) return value.length > 0 ? [{ subKey, text: value.map(textOf).sort().join(", ") }] : [];
  if (typeof value !== "object" || value === null) return [{ subKey, text: textOf(value) }];
  return Object.entries(value).flatMap(([key, item]) => leavesOf(item, `${subKey}.${key}`));
}

const valuesOf = (settings: Settings): Map<string, Value> =>
  new Map(Object.entries(settings).flatMap(([key, value]) => leavesOf(value).map((leaf) => [key + leaf.subKey, leaf])));

interface Difference {
  readonly key: string;
  readonly from: Value | undefined;
  readonly to: Value | undefined;
}

function differences(before: Settings, after: Settings): Difference[] {
  const [old, wanted] = [valuesOf(before), valuesOf(after)];
  return [...new Set([...old.keys(), ...wanted.keys()])]
    .map((key) => ({ key, from: old.get(key), to: wanted.get(key) }))
    .filter(({ from, to }) => from?.text !== to?.text);
}

const shown = ({ key, from, to }: Difference, effect: PlanChange["effect"]): PlanChange => ({
  key,
  from: from?.text ?? null,
  to: to?.text ?? null,
  secret: false,
  effect,
});

const withoutValues = (key: string, secret: boolean, effect: PlanChange["effect"]): PlanChange => ({
  key,
  from: null,
  to: null,
  secret,
  effect,
});

/** Any label may have been set as a secret, so values are shown only for names that plainly hold none. */
const isOpaqueLabel = (key: string): boolean =>
  key.startsWith("magnumLabels.") &&
  !/[._](tag|version|enabled|size|type|zone|runtime|driver|count|timeout)$/.test(key);

/** A plan may be posted on a pull request. */
const mayBeSecret = ({ key, from, to }: Difference): boolean =>
  isOpaqueLabel(key) ||
  [from, to].some((value) => value && (SECRET_NAME.test(value.subKey) || findLikelySecrets(value.text).length > 0));

const isBelow = (key: string, section: string): boolean => key === section || key.startsWith(`${section}.`);

function driverChanges(driver: Driver, change: TemplateChange, effect: PlanChange["effect"]): PlanChange[] {
  const { before, after, respelled, changedSecrets, ignoredKeys } = change;
  const recorded = Object.keys(driver.configOf(before)).filter((key) => key !== "flavor");
  const settingsOf = (template: Template): Settings =>
    Object.fromEntries(Object.entries(driver.configOf(template)).filter(([key]) => recorded.includes(key)));
  const sections = driver.rules.changedKeys(before, respelled);
  const effective = differences(settingsOf(before), settingsOf(respelled))
    .map(({ key }) => key.normalize())
    .filter((key) => sections.some((section) => isBelow(key, section)) && !ignoredKeys.includes(key));
  const unrecorded = sections.filter(
    (section) => !recorded.some((key) => isBelow(key, section) || isBelow(section, key)),
  );
  return [
    ...differences(settingsOf(before), settingsOf(after)).map((difference) => {
      const own = effective.includes(difference.key.normalize()) ? effect : "none";
      return mayBeSecret(difference) ? withoutValues(difference.key, true, own) : shown(difference, own);
    }),
    ...changedSecrets.map((key) => withoutValues(key, true, effect)),
    ...unrecorded.map((key) => withoutValues(key, false, effect)),
  ];
}

const generationOf = ({ imageId, flavor, revision, inPlace }: Template): Settings => ({
  image: imageId,
  flavor: flavor.name || undefined,
  revision,
  "inPlace.version": inPlace?.version,
});

const sizeOf = ({ size, range }: Template): Settings => (range ? { minSize: range.min, maxSize: range.max } : { size });

const metadataOf = ({ nodeLabels, taints }: Template): Settings => ({
  nodeLabels,
  taints: taints.map(({ key, value, effect }) => `${key}${value ? `=${value}` : ""}:${effect}`),
});

const methodOf = ({ inPlace, controlPlane }: Template): Settings => ({
  "inPlace.method": inPlace?.method,
  "inPlace.versionFrom": inPlace?.version === undefined ? undefined : inPlace.versionFrom,
  controlPlane,
});

export function configChanges(driver: Driver, change: TemplateChange): PlanChange[] {
  const { before, after, respelled, keepsServers } = change;
  const renewal = after.inPlace ? "updateInPlace" : "replace";
  const effect = keepsServers ? "none" : renewal;
  const effective = differences(generationOf(before), generationOf(respelled)).map(({ key }) => key);
  const compare = (settingsOf: (template: Template) => Settings, own: PlanChange["effect"]): PlanChange[] =>
    differences(settingsOf(before), settingsOf(after)).map((difference) => shown(difference, own));
  return [
    ...compare(generationOf, effect).map((each): PlanChange => ({
      ...each,
      ...(each.key === "image" && { from: describeImage(before), to: describeImage(after) }),
      ...(!effective.includes(each.key) && { effect: "none" }),
    })),
    ...driverChanges(driver, change, effect),
    ...compare(sizeOf, "resize"),
    ...compare(metadataOf, "updateNodes"),
    ...compare(methodOf, "none"),
  ];
}
