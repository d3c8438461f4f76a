/** Imports a pool that another front end, or a lost state, has made. */
import { parseAccess } from "../config/cluster-access.ts";
import { withEdits } from "../config/config-edits.ts";
import { ACCESS_KEYS } from "../config/keys.ts";
import { drivers } from "../drivers/index.ts";
import { type Journal, parseJournal } from "../engine/journal.ts";
import { ConfigError, RolloutError } from "../lib/errors.ts";
import { adapters, type ClusterAccess, readOwners, withClusterReader } from "../service/index.ts";
import { warning } from "./diagnostics.ts";
import { toAttributes, toConfig } from "./keys.ts";
import type { Call, Result } from "./protocol.ts";
import { snakeCase } from "./snake-case.ts";
import { type Context, outputsOf } from "./state.ts";

const PARAMETERS = [...ACCESS_KEYS.filter((key) => key !== "cluster").map(snakeCase), "agent"];

/** The pool follows the last slash, because the name of a Cluster API cluster has one of its own. */
export function parseImportId(id: string): { name: string; access: ClusterAccess; agent: string | undefined } {
  const [, cluster, name, query] = /^([^?]+)\/([^/?]+)(?:\?(.*))?$/.exec(id) ?? [];
  const given = Object.fromEntries(new URLSearchParams(query));
  const isValid =
    Object.keys(given).every((key) => PARAMETERS.includes(key)) && /^(magnum|nova)$/.test(given.agent ?? "nova");
  if (name === undefined || !isValid) {
    throw new RolloutError(
      "InvalidConfig",
      `An import's id is CLUSTER/POOL, as in "prod/workers" or "prod/workers?cloud=east&agent=magnum". ` +
        `Its parameters may be ${PARAMETERS.join(", ")}, and agent is magnum or nova.`,
    );
  }
  const { access, fieldErrors } = parseAccess(toConfig({ ...given, cluster }).config);
  if (fieldErrors.length > 0) throw new ConfigError(fieldErrors);
  return { name, access, agent: given.agent };
}

const isEmpty = (value: unknown): boolean =>
  value === undefined || (typeof value === "object" && Object.keys(value ?? {}).length === 0);

/** The journal has no hooks, no rollout settings and no secrets, so the first apply brings those. */
export function configOf({ settled, adopted, inherited }: Journal): object {
  if (!settled) return {};
  const { image, flavor, size, range, nodeLabels, taints, revision, inPlace } = settled;
  const config = {
    ...drivers.ofSettings(inherited).configOf(settled),
    ...(range ? { minSize: range.min, maxSize: range.max } : { size }),
    ...{ image, flavor: flavor.name || undefined, adopt: adopted, nodeLabels, taints, revision, inPlace },
  };
  // A driver names a key of its section by its path, as in "nova.networks".
  const edits = Object.entries<unknown>(config).map(([key, value]) => ({ path: key.split("."), value }));
  return withEdits(
    {},
    edits.filter(({ value }) => !isEmpty(value)),
  );
}

export async function importPool({ environment }: Context, call: Call): Promise<Result> {
  const { name, access, agent } = parseImportId(call.importId ?? "");
  const connection = { access, ...environment };
  const viaAgent = agent === undefined ? undefined : { isNova: agent === "nova" };
  const owners = await readOwners({ ...connection, viaAgent }, call.signal);
  const owner = owners.get(name);
  if (!owner) {
    throw new RolloutError(
      "UnresolvedReference",
      `Cluster ${access.cluster} has no pool ${name}. Its pools are: ${[...owners.keys()].join(", ") || "none"}. ` +
        "A node group that is no pool yet needs no import: name it in adopt.",
    );
  }
  const read = viaAgent
    ? undefined
    : await withClusterReader(adapters, connection, call.signal, (reader) => reader.nodesAndJournals());
  const text = read?.journals.get(name);
  const journal = text === undefined ? undefined : parseJournal(name, text);
  const message = `It belongs to ${owner.name} in ${owner.scope}, which can still change and delete it. Remove it from that state without a destroy.`;
  call.report(warning(`Pool ${name} has had another owner`, { message }));
  const config = toAttributes({ ...(journal && configOf(journal)), ...access, name });
  return { attributes: { ...config, ...outputsOf("imported", journal, []), id: owner.id } };
}
