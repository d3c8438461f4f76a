/** A pool's settings come in two parts: those that travel, and those that the agent has of its own. Pure. */
import { isTable } from "../../config/stack-config.ts";
import { digestOf } from "./encoding.ts";

export type Settings = Readonly<Record<string, unknown>>;

/** A list of what may travel, so that a key added to the schema stays behind until somebody has thought about it. */
export const SENT_KEYS = [
  ...["image", "flavor", "size", "minSize", "maxSize", "nova", "inPlace", "adopt", "renamedFrom"],
  ...["magnumLabels", "nodeLabels", "taints", "onDelete", "rollout"],
];
export const OWN_NOVA_KEYS = ["userData", "secrets"];

const only = (table: Settings, keeps: (key: string) => boolean): Settings =>
  Object.fromEntries(Object.entries(table).filter(([key, value]) => value !== undefined && keeps(key)));

export function travelling(settings: Settings): Settings {
  const sent = only(settings, (key) => SENT_KEYS.includes(key));
  return isTable(sent.nova) ? { ...sent, nova: only(sent.nova, (key) => !OWN_NOVA_KEYS.includes(key)) } : sent;
}

/** The paths of what the agent takes from nobody else, or does not know. */
export function unwelcome(sent: Settings): string[] {
  const nova = isTable(sent.nova) ? Object.keys(sent.nova) : [];
  return [
    ...Object.keys(sent).filter((key) => !SENT_KEYS.includes(key)),
    ...nova.filter((key) => OWN_NOVA_KEYS.includes(key)).map((key) => `nova.${key}`),
  ];
}

/** The keys that the agent's spec must have for such a pool, and lacks. */
export function lacking(sent: Settings, isControlPlane: boolean | undefined, own: Settings): string[] {
  if (own.controlPlane !== undefined) return [];
  if (isControlPlane) return ["controlPlane"];
  return sent.nova !== undefined && own.nova === undefined ? ["nova"] : [];
}

export function joined(sent: Settings, own: Settings): Settings {
  const safe = travelling(sent);
  const nova = isTable(safe.nova) && isTable(own.nova) ? { ...safe.nova, ...own.nova } : safe.nova;
  return { ...safe, ...own, nova };
}

const inKeyOrder = (_: string, value: unknown): unknown =>
  isTable(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;

export const digestOfSettings = (sent: Settings): string => digestOf(JSON.stringify(sent, inKeyOrder));
