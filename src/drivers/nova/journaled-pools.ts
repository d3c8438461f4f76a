/** Describes Nova pools to their driver. Pure. */
import type { NovaPool } from "./pool.ts";
import { RolloutError } from "../../lib/errors.ts";
import { type Journal, parseJournal } from "../../engine/journal.ts";
import { adoptedServersOf, type NovaPoolScope, novaPoolScopeOf } from "../../engine/model/nova-pool.ts";
import type { PoolSpec } from "../../config/schema/pool.ts";

type Journals = ReadonlyMap<string, string>;

export interface JournaledNovaPool extends NovaPool {
  readonly journal: Journal;
  readonly clusterIdentity: NovaPoolScope;
}

/** A damaged journal is reported by its own pool, and must not stop the others. */
function tryParseJournal(pool: string, text: string | undefined): Journal | undefined {
  try {
    return text === undefined ? undefined : parseJournal(pool, text);
  } catch (error) {
    if (error instanceof RolloutError) return undefined;
    throw error;
  }
}

/** Every Nova pool that has a journal, whatever its home. */
export const journaledNovaPools = (journals: Journals): JournaledNovaPool[] =>
  [...journals].flatMap(([name, text]) => {
    const journal = tryParseJournal(name, text);
    const home = journal && novaPoolScopeOf(journal.inherited);
    return home
      ? { name, journal, clusterIdentity: home, adopted: adoptedServersOf(journal.inherited), specs: [] }
      : [];
  });

export const isSameClusterIdentity = (a: NovaPoolScope, b: NovaPoolScope): boolean =>
  a.cluster === b.cluster && a.project === b.project;

/** Undefined unless the spec or the journal says that it is a Nova pool. */
export function novaPoolOf(spec: PoolSpec, journals: Journals): NovaPool | undefined {
  const { name, renamedFrom = name } = spec;
  const journal = tryParseJournal(name, journals.get(name)) ?? tryParseJournal(renamedFrom, journals.get(renamedFrom));
  if (!spec.nova && !(journal && novaPoolScopeOf(journal.inherited))) return undefined;
  const leaving = journal?.operation?.surplus;
  return { name, journal, adopted: journal && adoptedServersOf(journal.inherited), specs: [spec], leaving };
}
