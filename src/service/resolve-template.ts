/** Has a pool's driver resolve its template. */
import { parsePool } from "../config/schema/pool.ts";
import type { PreparedPool, ResolvedTemplate } from "../drivers/plugin.ts";
import { type Journal, parseJournal } from "../engine/journal.ts";
import type { CloudView } from "../engine/model/cloud.ts";
import { effectiveJournal } from "../engine/model/effective-journal.ts";
import { withRunningImage } from "../engine/model/image-drift.ts";
import { catchFieldErrors } from "../lib/field-errors.ts";
import type { ClusterReader } from "./connection/cluster-reader.ts";
import type { PoolRequest, PartialPoolConfig } from "./requests.ts";

type Journals = ReadonlyMap<string, string>;

export function journalOf(pool: string | undefined, journals: Journals): Journal | undefined {
  const text = pool === undefined ? undefined : journals.get(pool);
  return pool === undefined || text === undefined ? undefined : parseJournal(pool, text);
}

/**
 * Throws a ConfigError with every reference that does not resolve. `view` shows which image a rollback would return to.
 * Its own failure is left to the caller.
 */
export async function resolveTemplate(
  reader: ClusterReader,
  { spec, imageId }: Pick<PoolRequest, "spec" | "imageId">,
  view?: Promise<CloudView> | CloudView,
): Promise<ResolvedTemplate> {
  const viewIfReadable = Promise.resolve(view).catch(() => undefined);
  const journals = await reader.journalsIfReachable();
  const stored = journalOf(spec.name, journals) ?? journalOf(spec.renamedFrom, journals);
  const driver = reader.drivers.ofConfig(spec);
  const cloud = stored && stored.settled?.image !== spec.image ? await viewIfReadable : undefined;
  const journal = stored && cloud ? withRunningImage(stored, cloud, reader.drivers.rulesOf(driver)) : stored;
  return (await reader.session(driver.name)).resolveTemplate({ spec, imageId, journal });
}

/** Adds what the driver's preflight has found out about the template. */
export const withPreflightFindings = (resolved: ResolvedTemplate, prepared: PreparedPool): ResolvedTemplate => ({
  ...resolved,
  rollbackBlockedReason: resolved.rollbackBlockedReason ?? prepared.rollbackBlockedReason,
  equivalentHash: prepared.equivalentHash,
  bootErrors: [...(resolved.bootErrors ?? []), ...(prepared.bootErrors ?? [])],
});

async function isAboutToRoll(
  reader: ClusterReader,
  view: CloudView,
  { name, ...partialConfig }: PartialPoolConfig,
): Promise<boolean> {
  const journal = journalOf(name, await reader.journalsIfReachable());
  if (!journal) return false;
  // Where the partial config leaves it open, a needless precaution costs less than moving pods twice.
  const driver = reader.drivers.ofSettings(journal.inherited);
  if (journal.operation || !driver.canHash(partialConfig)) return true;
  const resolve = async (): Promise<ResolvedTemplate> =>
    resolveTemplate(reader, { spec: parsePool(name, { ...partialConfig, size: 0 }) });
  const { value: wanted } = await catchFieldErrors(resolve());
  if (!wanted) return true;
  return wanted.template.hash !== effectiveJournal(journal, view, reader.drivers.rulesOf(driver), wanted).settled?.hash;
}

/** Returns the dependents whose nodes will be replaced. Pods may move to the other dependents freely. */
export async function poolsToAvoid(
  reader: ClusterReader,
  view: CloudView,
  dependents: readonly PartialPoolConfig[],
): Promise<string[]> {
  const rolls = await Promise.all(dependents.map((dependent) => isAboutToRoll(reader, view, dependent)));
  return dependents.filter((_, index) => rolls[index]).map(({ name }) => name);
}
