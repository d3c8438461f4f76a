/** Parses the agent's own spec, which is the only source of the commands that it runs and the secrets that it holds. */
import { z } from "zod";
import { ConfigError, type FieldError } from "../lib/errors.ts";
import { isMapping } from "../lib/mapping.ts";
import { clusterApiDrainSchema, type ClusterApiDrainSettings } from "../config/schema/cluster-api-drain.ts";
import { heatSchema, type HeatSettings } from "../config/schema/heat.ts";
import { describeUnknownKey, toFieldErrors } from "../config/schema/objects.ts";
import { POOL_KEYS, poolNameErrors, type PoolSpec } from "../config/schema/pool.ts";
import { reference } from "../config/schema/values.ts";
import { parseAccess } from "../config/cluster-access.ts";
import { ACCESS_KEYS } from "../config/keys.ts";
import type { ClusterAccess } from "../service/index.ts";
import { AGENT_NOVA_KEYS, ownSettingsSchema, type RawPoolSettings } from "../config/agent-settings.ts";

interface AgentPoolConfig {
  /** The settings as the spec has them, before parsing. */
  readonly own: RawPoolSettings;
  readonly hooks: PoolSpec["hooks"];
}

export interface AgentConfig {
  readonly access: ClusterAccess;
  /** The server whose metadata carries the messages. By default, one of the control plane. */
  readonly mailbox: string | undefined;
  /** The spec has a Nova pool, so Magnum need not know the cluster. */
  readonly isNova: boolean;
  readonly pools: ReadonlyMap<string, AgentPoolConfig>;
  readonly heat: HeatSettings | undefined;
  readonly clusterApi: (ClusterApiDrainSettings & { readonly cluster: string }) | undefined;
}

const TOP_KEYS = [...ACCESS_KEYS, "mailbox", "pools", "heat", "clusterApi"];
const OWN_KEYS = Object.keys(ownSettingsSchema.shape);
const FROM_PULUMI = "comes with each request from Pulumi's side. Remove it here.";

const unknownKeys = (table: unknown, known: readonly string[]): string[] =>
  Object.keys(isMapping(table) ? table : {}).filter((key) => !known.includes(key));

function readPool(name: string, entry: unknown): { pool?: AgentPoolConfig; fieldErrors: readonly FieldError[] } {
  const own = entry ?? {};
  if (!isMapping(own))
    return { fieldErrors: [{ path: "", message: "must be a map, or {} for a pool with no hooks." }] };
  const fieldErrors = [
    ...unknownKeys(own, OWN_KEYS).map((path) => ({
      path,
      message: [...POOL_KEYS, "dependsOn"].includes(path) ? FROM_PULUMI : describeUnknownKey(path, OWN_KEYS),
    })),
    ...unknownKeys(own.nova, AGENT_NOVA_KEYS).map((key) => ({
      path: `nova.${key}`,
      message: `has no place here, where the keys are ${AGENT_NOVA_KEYS.join(", ")}. The rest comes from Pulumi's side.`,
    })),
    ...(own.nova === undefined || isMapping(own.nova) ? [] : [{ path: "nova", message: "must be a map." }]),
  ];
  if (fieldErrors.length > 0) return { fieldErrors };
  const { data, error } = ownSettingsSchema.safeParse(own);
  const nameErrors = poolNameErrors(name);
  if (data && nameErrors.length === 0) return { pool: { own, hooks: data.hooks }, fieldErrors: [] };
  return { fieldErrors: [...nameErrors, ...(error ? toFieldErrors(error) : [])] };
}

const isNova = ({ own }: AgentPoolConfig): boolean => (own.nova ?? own.controlPlane) !== undefined;

function crossFieldErrors({ mailbox, pools, heat, clusterApi }: Omit<AgentConfig, "access" | "isNova">): FieldError[] {
  const all = [...pools.values()];
  const rules: [isBroken: boolean, path: string, message: string][] = [
    [
      all.length === 0 && !heat && !clusterApi,
      "pools",
      "names no pool, and there is no heat or clusterApi section. Give the agent something to do.",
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
  clusterApi: clusterApiDrainSchema.optional(),
});

/** A watcher's section may name what it watches by itself. */
function watchersNeedCluster({ heat, clusterApi }: Partial<z.output<typeof restSchema>>): boolean {
  const isNamed = [heat && heat.stacks.length > 0, clusterApi && clusterApi.cluster !== undefined];
  return isNamed.includes(false) || !isNamed.includes(true);
}

/** Throws a ConfigError that lists every field error. */
export function parseAgentSpec(document: RawPoolSettings): AgentConfig {
  const { access, fieldErrors: accessErrors } = parseAccess(document);
  const { data, error } = restSchema.safeParse(document);
  const read = Object.entries(isMapping(document.pools) ? document.pools : {}).map(([name, entry]) => ({
    name: name.trim(),
    ...readPool(name, entry),
  }));
  const pools = new Map(read.flatMap(({ name, pool }) => (pool ? [[name, pool] as const] : [])));
  const needsCluster = read.length > 0 || watchersNeedCluster(data ?? {});
  const clusterApi = data?.clusterApi && { ...data.clusterApi, cluster: data.clusterApi.cluster ?? access.cluster };
  const config = { mailbox: data?.mailbox, pools, heat: data?.heat, clusterApi };
  const fieldErrors = [
    ...unknownKeys(document, TOP_KEYS).map((path) => ({ path, message: describeUnknownKey(path, TOP_KEYS) })),
    ...accessErrors.filter(({ path }) => path !== "cluster" || needsCluster),
    ...(error ? toFieldErrors(error) : []),
    ...read.flatMap(({ name, fieldErrors }) =>
      fieldErrors.map(({ path, message }) => ({ path: `pools.${name}${path && `.${path}`}`, message })),
    ),
    ...(data && pools.size === read.length ? crossFieldErrors(config) : []),
  ];
  if (fieldErrors.length > 0) throw new ConfigError(fieldErrors);
  return { ...config, access, isNova: [...pools.values()].some(isNova) };
}
