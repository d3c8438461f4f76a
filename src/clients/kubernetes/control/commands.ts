/** One ConfigMap holds the latest command of each pool, and exists only while it has one. This is a stored format. */
import { z } from "zod";
import type { ControlCommand } from "../../../engine/ports.ts";
import { parseStored } from "../../../lib/versioned-json.ts";
import { configMapPath, removeConfigMapKey, setConfigMapKey } from "../state/config-maps.ts";
import type { KubeClient } from "../http/client.ts";
import { STATE_NAMESPACE } from "../../../lib/state-namespace.ts";
import type { RawConfigMap } from "../api-types.ts";

export const COMMANDS_CONFIG_MAP = { namespace: STATE_NAMESPACE, name: "node-rollout" } as const;

const PATH = configMapPath(COMMANDS_CONFIG_MAP.name);
const KEY_PREFIX = "order.";

/** Each command has its own version, so that one from a later release does not hide the others. */
const stored = z.object({
  version: z.literal(1),
  order: z.object({
    kind: z.enum(["pause", "resume", "abort"]),
    id: z.string(),
    operation: z.string(),
    by: z.string(),
  }),
});

export function parseCommands(raw: Pick<RawConfigMap, "data"> | undefined): Map<string, ControlCommand> {
  const commands = new Map<string, ControlCommand>();
  for (const [key, text] of Object.entries(raw?.data ?? {})) {
    const command = key.startsWith(KEY_PREFIX) ? parseStored(stored, text)?.order : undefined;
    if (command) commands.set(key.slice(KEY_PREFIX.length), command);
  }
  return commands;
}

export const readCommands = async (api: KubeClient): Promise<Map<string, ControlCommand>> =>
  parseCommands(await api.get<RawConfigMap>(PATH));

export const writeCommand = (api: KubeClient, pool: string, command: ControlCommand): Promise<void> =>
  setConfigMapKey(api, COMMANDS_CONFIG_MAP.name, KEY_PREFIX + pool, JSON.stringify({ version: 1, order: command }));

export const removeCommand = (api: KubeClient, pool: string): Promise<void> =>
  removeConfigMapKey(api, COMMANDS_CONFIG_MAP.name, KEY_PREFIX + pool);
