/** The agent's own spec: the only source of the commands that it runs and of the secrets that it holds. Pure. */
import { z } from "zod";
import { ConfigError, type ConfigFault } from "../lib/errors.ts";
import { heatSchema, type HeatSettings } from "../config/schema/heat.ts";
import { describeUnknownKey, toFaults } from "../config/schema/objects.ts";
import { POOL_KEYS, type PoolSpec, tryParsePool } from "../config/schema/pool.ts";
import { reference } from "../config/schema/values.ts";
import { parseAccess } from "../config/cluster-access.ts";
import { ACCESS_KEYS } from "../config/keys.ts";
import { isTable } from "../config/stack-config.ts";
import type { Access } from "../service/requests.ts";
import { joined, OWN_NOVA_KEYS, type Settings } from "./channel/settings.ts";

interface ListedPool {
  /** As written. */
  readonly own: Settings;
  readonly hooks: PoolSpec["hooks"];
}

export interface AgentConfig {
  readonly access: Access;
  /** The server whose metadata carries the messages. By default, one of the control plane. */
  readonly mailbox: string | undefined;
  /** It has a Nova pool, so Magnum need not know the cluster. */
  readonly isNova: boolean;
  readonly pools: ReadonlyMap<string, ListedPool>;
  readonly heat: HeatSettings | undefined;
}

const TOP_KEYS = [...ACCESS_KEYS, "mailbox", "pools", "heat"];
const OWN_KEYS = ["hooks", "nova", "controlPlane"];
const FROM_PULUMI = "comes with each request from Pulumi's side. Remove it here.";

const strangers = (table: unknown, known: readonly string[]): string[] =>
  Object.keys(isTable(table) ? table : {}).filter((key) => !known.includes(key));

/** The least that a request could bring, so that the pool's own schema can judge the rest. */
function standIn({ nova, controlPlane, hooks }: Settings): Settings {
  const updates = isTable(hooks) && Array.isArray(hooks.update) && hooks.update.length > 0;
  return {
    ...{ image: "any", flavor: "any", size: 1 },
    ...((nova ?? controlPlane) !== undefined && { nova: { networks: ["any"] } }),
    ...(updates && { inPlace: { method: "hook", version: "any" } }),
  };
}

function readPool(name: string, entry: unknown): { pool?: ListedPool; faults: readonly ConfigFault[] } {
  const own = entry ?? {};
  if (!isTable(own)) return { faults: [{ path: "", message: "must be a map, or {} for a pool with no hooks." }] };
  const faults = [
    ...strangers(own, OWN_KEYS).map((path) => ({
      path,
      message: [...POOL_KEYS, "dependsOn"].includes(path) ? FROM_PULUMI : describeUnknownKey(path, OWN_KEYS),
    })),
    ...strangers(own.nova, OWN_NOVA_KEYS).map((key) => ({
      path: `nova.${key}`,
      message: `has no place here, where the keys are ${OWN_NOVA_KEYS.join(" and ")}. The rest comes from Pulumi's side.`,
    })),
    ...(own.nova === undefined || isTable(own.nova) ? [] : [{ path: "nova", message: "must be a map." }]),
  ];
  if (faults.length > 0) return { faults };
  const parsed = tryParsePool(name, joined(standIn(own), own));
  return { pool: parsed.spec && { own, hooks: parsed.spec.hooks }, faults: parsed.faults };
}

const isNova = ({ own }: ListedPool): boolean => (own.nova ?? own.controlPlane) !== undefined;

function wholeFaults({ mailbox, pools, heat }: Omit<AgentConfig, "access" | "isNova">): ConfigFault[] {
  const all = [...pools.values()];
  const rules: [isBroken: boolean, path: string, message: string][] = [
    [
      all.length === 0 && !heat,
      "pools",
      "names no pool, and there is no heat section. Give the agent something to do.",
    ],
    [
      mailbox === undefined && all.some(({ own }) => own.controlPlane !== undefined),
      "mailbox",
      "is missing, and the control plane's servers come and go. Name a server that no pool replaces, such as a bastion.",
    ],
  ];
  return rules.filter(([isBroken]) => isBroken).map(([, path, message]) => ({ path, message }));
}

const restSchema = z.object({
  mailbox: reference("a server's name or id").optional(),
  pools: z.record(z.string(), z.unknown()).default({}),
  heat: heatSchema.optional(),
});

/** Throws a ConfigError with every fault. */
export function parseAgentSpec(document: Settings): AgentConfig {
  const { access, faults: accessFaults } = parseAccess(document);
  const { data, error } = restSchema.safeParse(document);
  const read = Object.entries(isTable(document.pools) ? document.pools : {}).map(([name, entry]) => ({
    name: name.trim(),
    ...readPool(name, entry),
  }));
  const pools = new Map(read.flatMap(({ name, pool }) => (pool ? [[name, pool] as const] : [])));
  const needsCluster = read.length > 0 || !data?.heat?.stacks.length;
  const config = { mailbox: data?.mailbox, pools, heat: data?.heat };
  const faults = [
    ...strangers(document, TOP_KEYS).map((path) => ({ path, message: describeUnknownKey(path, TOP_KEYS) })),
    ...accessFaults.filter(({ path }) => path !== "cluster" || needsCluster),
    ...(error ? toFaults(error) : []),
    ...read.flatMap(({ name, faults }) =>
      faults.map(({ path, message }) => ({ path: `pools.${name}${path && `.${path}`}`, message })),
    ),
    ...(data && pools.size === read.length ? wholeFaults(config) : []),
  ];
  if (faults.length > 0) throw new ConfigError(faults);
  return { ...config, access, isNova: [...pools.values()].some(isNova) };
}
