/** A pool's settings come in two parts: those that a request sends, and those in the agent's own spec. */
import { drivers } from "../drivers/index.ts";
import { basePoolShape } from "./schema/base-pool.ts";
import { section } from "./schema/objects.ts";
import { isMapping } from "../lib/mapping.ts";

export type RawPoolSettings = Readonly<Record<string, unknown>>;

/** This is an allow list, so a new key of the schema is not sent until somebody has checked that it is safe. */
export const REQUEST_KEYS = [
  "image",
  "flavor",
  "revision",
  "maxNodeAge",
  "repairAfter",
  "size",
  "minSize",
  "maxSize",
  "nova",
  "inPlace",
  "adopt",
  "renamedFrom",
  "magnumLabels",
  "nodeLabels",
  "taints",
  "onDelete",
  "rollout",
];
const AGENT_ONLY_NOVA_KEYS = ["userData", "secrets"];

/** With `join`, the agent's spec grants the rights for it, and each request says whether the pool uses it. */
export const AGENT_NOVA_KEYS = [...AGENT_ONLY_NOVA_KEYS, "join"];

export const hasNovaJoin = ({ nova }: RawPoolSettings): boolean => isMapping(nova) && nova.join !== undefined;

/** This checks the agent's own keys alone. The whole pool is checked when a request brings the rest. */
export const ownSettingsSchema = section({
  hooks: basePoolShape.hooks,
  ...drivers.agentKeys,
  controlPlane: basePoolShape.controlPlane,
});

const pickKeys = (table: RawPoolSettings, keeps: (key: string) => boolean): RawPoolSettings =>
  Object.fromEntries(Object.entries(table).filter(([key, value]) => value !== undefined && keeps(key)));

export function requestSettings(settings: RawPoolSettings): RawPoolSettings {
  const sent = pickKeys(settings, (key) => REQUEST_KEYS.includes(key));
  return isMapping(sent.nova)
    ? { ...sent, nova: pickKeys(sent.nova, (key) => !AGENT_ONLY_NOVA_KEYS.includes(key)) }
    : sent;
}

/** Returns the paths of the keys that the agent does not know, or takes only from its own spec. */
export function disallowedRequestKeys(sent: RawPoolSettings): string[] {
  const nova = isMapping(sent.nova) ? Object.keys(sent.nova) : [];
  return [
    ...Object.keys(sent).filter((key) => !REQUEST_KEYS.includes(key)),
    ...nova.filter((key) => AGENT_ONLY_NOVA_KEYS.includes(key)).map((key) => `nova.${key}`),
  ];
}

/** The keys that the agent's spec must have for such a pool, and lacks. */
export function missingAgentKeys(
  sent: RawPoolSettings,
  isControlPlane: boolean | undefined,
  own: RawPoolSettings,
): string[] {
  if (own.controlPlane !== undefined) return [];
  if (isControlPlane) return ["controlPlane"];
  if (hasNovaJoin(sent) && !hasNovaJoin(own)) return ["nova.join"];
  return sent.nova !== undefined && own.nova === undefined ? ["nova"] : [];
}

export function mergeSettings(sent: RawPoolSettings, own: RawPoolSettings): RawPoolSettings {
  const safe = requestSettings(sent);
  const ownNova = isMapping(own.nova) && pickKeys(own.nova, (key) => AGENT_ONLY_NOVA_KEYS.includes(key));
  const nova = isMapping(safe.nova) ? { ...safe.nova, ...ownNova } : safe.nova;
  return { ...safe, ...own, nova };
}
