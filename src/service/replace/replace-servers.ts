/** Prepares a run that replaces some of a pool's servers, and changes nothing else about the pool. */
import { ConfigError, type FieldError, formatFieldError } from "../../lib/errors.ts";
import { isSameTemplate } from "../../engine/model/generation.ts";
import type { Journal, GroupTemplate } from "../../engine/journal.ts";
import type { Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { PoolSpec } from "../../config/schema/pool.ts";
import type { ConnectionConfig } from "../connection/adapters.ts";
import { adapters } from "../connection/real-adapters.ts";
import type { PoolMember } from "../requests.ts";
import { withClusterReader } from "../connection/reader-cache.ts";
import { drivers } from "../../drivers/index.ts";

export interface LivePool {
  readonly name: string;
  readonly journal: Journal;
  readonly members: readonly PoolMember[];
}

export interface ReplaceTarget {
  readonly pool: string;
  readonly serverId: string;
  /** Absent if the server is gone and its Node is left. */
  readonly member: Member | undefined;
  readonly node: Node | undefined;
}

export const isOrphanedNode = (node: Node, members: readonly PoolMember[]): boolean =>
  !members.some((other) => other.node?.name === node.name);

/** An unfinished operation only replaces servers if its target is, and always was, the last applied template. */
export const isReplacing = ({ operation, settled }: Journal): boolean =>
  !!operation &&
  !operation.due &&
  !!settled &&
  [operation.target, operation.rollback?.from ?? settled].every((template) => isSameTemplate(template, settled));

const configError = (error: FieldError): ConfigError => new ConfigError([error]);

function withTemplate(spec: PoolSpec, settled: GroupTemplate): PoolSpec {
  const { image, size, range, nodeLabels, taints, inPlace, revision } = settled;
  return {
    ...spec,
    ...drivers.ofConfig(spec).configOf(settled),
    image,
    nodeLabels,
    taints: [...taints],
    inPlace,
    revision,
    maxNodeAge: undefined,
    repairAfter: undefined,
    size: range?.min ?? size,
    minSize: range?.min,
    maxSize: range?.max,
  };
}

/** Returns the last applied spec with the config's hooks and rollout settings, or throws a ConfigError. */
export function lastAppliedSpec(spec: PoolSpec, journal: Journal): PoolSpec {
  const { settled, operation, adopted } = journal;
  if (!settled || (operation && !isReplacing(journal))) {
    const message =
      'a rollout of this pool is under way or unfinished. See "node-rollout status", and finish it or roll it back first.';
    throw configError({ path: "", message, reason: "RolloutInProgress" });
  }
  const present = { ...withTemplate(spec, settled), adopt: adopted, renamedFrom: undefined };
  const driver = drivers.ofConfig(spec);
  const template = driver.buildTemplate(present, settled.imageId, settled.flavor);
  if (isSameTemplate(template, settled)) return present;
  // The journal has no copy of these, as they may hold secrets.
  const [path = ""] =
    template.controlPlane === settled.controlPlane ? driver.rules.changedKeys(template, settled) : ["controlPlane"];
  const message = "has changed since the pool's servers were made. Restore it for this run, or roll the change out.";
  throw configError({ path, message, reason: "DriftDetected" });
}

export const listNodes = (connectionConfig: ConnectionConfig, signal: AbortSignal): Promise<readonly Node[]> =>
  withClusterReader(adapters, connectionConfig, signal, async (reader) => (await reader.nodesAndJournals()).nodes);

/** Throws a ConfigError if the pool's image or flavor is gone, since no replacement server could boot. */
export async function assertBootable(
  connectionConfig: ConnectionConfig,
  signal: AbortSignal,
  { settled, inherited }: Journal,
): Promise<void> {
  if (!settled) return;
  const fieldErrors = await withClusterReader(adapters, connectionConfig, signal, async (reader) =>
    (await reader.session(drivers.ofSettings(inherited).name)).bootErrors(settled),
  );
  if (fieldErrors.length === 0) return;
  const causes = fieldErrors.map(formatFieldError).join(" ");
  throw configError({
    path: "",
    reason: fieldErrors[0]?.reason ?? "ImageOrFlavorUnavailable",
    message: `no new server can boot as the pool's others did, so roll the whole pool. Its ${causes}`,
  });
}
