/** Has a pool's driver resolve its template. */
import { parsePool } from "../config/schema/pool.ts";
import type { PreparedPool, ResolvedTemplate } from "../drivers/plugin.ts";
import { type Journal, parseJournal } from "../engine/journal.ts";
import { catchFieldErrors } from "../lib/field-errors.ts";
import type { ClusterReader } from "./connection/cluster-reader.ts";
import type { PoolRequest, PartialPoolConfig } from "./requests.ts";

type Journals = ReadonlyMap<string, string>;

export function journalOf(pool: string | undefined, journals: Journals): Journal | undefined {
  const text = pool === undefined ? undefined : journals.get(pool);
  return pool === undefined || text === undefined ? undefined : parseJournal(pool, text);
}

/** Throws a ConfigError with every reference that does not resolve. */
export async function resolveTemplate(
  reader: ClusterReader,
  { spec, imageId }: Pick<PoolRequest, "spec" | "imageId">,
): Promise<ResolvedTemplate> {
  const journals = await reader.journalsIfReachable();
  const journal = journalOf(spec.name, journals) ?? journalOf(spec.renamedFrom, journals);
  const session = await reader.session(reader.drivers.ofConfig(spec).name);
  return session.resolveTemplate({ spec, imageId, journal });
}

/** Adds what the driver's preflight has found out about the template. */
export const withPreflightFindings = (resolved: ResolvedTemplate, prepared: PreparedPool): ResolvedTemplate => ({
  ...resolved,
  rollbackBlockedReason: resolved.rollbackBlockedReason ?? prepared.rollbackBlockedReason,
  bootErrors: [...(resolved.bootErrors ?? []), ...(prepared.bootErrors ?? [])],
});

async function isAboutToRoll(reader: ClusterReader, { name, ...partialConfig }: PartialPoolConfig): Promise<boolean> {
  const journal = journalOf(name, await reader.journalsIfReachable());
  if (!journal) return false;
  // Where the partial config leaves it open, a needless precaution costs less than moving pods twice.
  if (journal.operation || !reader.drivers.ofSettings(journal.inherited).canHash(partialConfig)) return true;
  const resolve = async (): Promise<ResolvedTemplate> =>
    resolveTemplate(reader, { spec: parsePool(name, { ...partialConfig, size: 0 }) });
  return (await catchFieldErrors(resolve())).value?.template.hash !== journal.settled?.hash;
}

/** Returns the dependents whose nodes will be replaced. Pods may move to the other dependents freely. */
export async function poolsToAvoid(reader: ClusterReader, dependents: readonly PartialPoolConfig[]): Promise<string[]> {
  const rolls = await Promise.all(dependents.map((dependent) => isAboutToRoll(reader, dependent)));
  return dependents.filter((_, index) => rolls[index]).map(({ name }) => name);
}
