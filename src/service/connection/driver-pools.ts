/** Describes pools to their drivers, and joins what the drivers see. */
import type { BasePoolSpec } from "../../config/schema/base-pool.ts";
import type { DriverPool } from "../../drivers/plugin.ts";
import type { DriverRegistry } from "../../drivers/registry.ts";
import { type Journal, parseJournal } from "../../engine/journal.ts";
import type { CloudView, Quota } from "../../engine/model/cloud.ts";
import { RolloutError } from "../../lib/errors.ts";

type Journals = ReadonlyMap<string, string>;

/** A damaged journal is reported by its own pool, and must not stop the others. */
function tryParseJournal(pool: string, text: string | undefined): Journal | undefined {
  try {
    return text === undefined ? undefined : parseJournal(pool, text);
  } catch (error) {
    if (error instanceof RolloutError) return undefined;
    throw error;
  }
}

export const journaledPools = (drivers: DriverRegistry, journals: Journals): DriverPool[] =>
  [...journals].flatMap(([name, text]) => {
    const journal = tryParseJournal(name, text);
    return journal ? { driver: drivers.ofSettings(journal.inherited).name, name, journal, specs: [] } : [];
  });

/** A config that selects no driver leaves the choice to the journal, so that a delete finds the pool's servers. */
export function driverPoolOf(drivers: DriverRegistry, spec: BasePoolSpec, journals: Journals): DriverPool {
  const { name, renamedFrom = name } = spec;
  const journal = tryParseJournal(name, journals.get(name)) ?? tryParseJournal(renamedFrom, journals.get(renamedFrom));
  const selected = drivers.ofConfig(spec);
  const driver = selected === drivers.default && journal ? drivers.ofSettings(journal.inherited) : selected;
  return { driver: driver.name, name, journal, specs: [spec] };
}

export const poolsOfDriver = (name: string, pools: readonly DriverPool[]): DriverPool[] =>
  pools.filter(({ driver }) => driver === name);

const withOtherQuotas = (quota: Quota, { others }: Quota): Quota =>
  others ? { ...quota, others: { ...quota.others, ...others } } : quota;

/**
 * `first` is the view of the driver that knows the cluster. All pools draw on its quota, and all wait while it says that
 * the cluster is unavailable.
 */
export function mergeViews(first: CloudView, others: readonly CloudView[]): CloudView {
  if (others.length === 0) return first;
  const { unavailable } = first;
  const traits = others.flatMap(({ forPool = [] }) => [...forPool]);
  return {
    ...first,
    quota: others.reduce((quota, view) => withOtherQuotas(quota, view.quota), first.quota),
    // A guest answers only for its own pools.
    quotaUsageOf: (query) => [...others, first].map((view) => view.quotaUsageOf?.(query)).find(Boolean),
    groups: new Map([first, ...others].flatMap(({ groups }) => [...groups])),
    serverIds: new Set([first, ...others].flatMap(({ serverIds }) => [...serverIds])),
    forPool: new Map([
      ...(first.forPool ?? []),
      ...traits.map(([pool, own]) => [pool, { ...own, unavailable: unavailable ?? own.unavailable }] as const),
    ]),
  };
}
