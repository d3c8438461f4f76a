/** Describes Nova pools to their driver. Pure. */
import type { NovaPool } from "./pool.ts";
import { RolloutError } from "../../lib/errors.ts";
import { type Journal, parseJournal } from "../../engine/journal.ts";
import { adoptedIn, type Home, homeOf } from "../../engine/model/nova-pool.ts";
import type { PoolSpec } from "../../config/schema/pool.ts";

type Journals = ReadonlyMap<string, string>;

export interface KnownPool extends NovaPool {
  readonly journal: Journal;
  readonly home: Home;
}

/** A damaged journal is reported by its own pool, and must not stop the others. */
function readable(pool: string, text: string | undefined): Journal | undefined {
  try {
    return text === undefined ? undefined : parseJournal(pool, text);
  } catch (error) {
    if (error instanceof RolloutError) return undefined;
    throw error;
  }
}

/** Every Nova pool that has a journal, whatever its home. */
export const knownPools = (journals: Journals): KnownPool[] =>
  [...journals].flatMap(([name, text]) => {
    const journal = readable(name, text);
    const home = journal && homeOf(journal.inherited);
    return home ? { name, journal, home, adopted: adoptedIn(journal.inherited), specs: [] } : [];
  });

export const isSameHome = (a: Home, b: Home): boolean => a.cluster === b.cluster && a.project === b.project;

/** Undefined unless the spec or the journal says that it is a Nova pool. */
export function novaPoolOf(spec: PoolSpec, journals: Journals): NovaPool | undefined {
  const { name, renamedFrom = name } = spec;
  const journal = readable(name, journals.get(name)) ?? readable(renamedFrom, journals.get(renamedFrom));
  if (!spec.nova && !(journal && homeOf(journal.inherited))) return undefined;
  const leaving = journal?.operation?.surplus;
  return { name, journal, adopted: journal && adoptedIn(journal.inherited), specs: [spec], leaving };
}
