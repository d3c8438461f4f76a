/** Saves each run's timeline in the cluster, so that `history` can write its report from anywhere. */
import type { ReportStore } from "../../clients/kubernetes/state/report-store.ts";
import { messageOf } from "../../lib/errors.ts";
import type { TimelineArchive } from "../../reports/timeline/recorder.ts";
import { keyOf, newestThatFit, packTimeline } from "../../reports/timeline/stored.ts";

/** Its calls run in turn, so that a save which is still under way cannot bring back what was removed. */
export function reportArchive(store: ReportStore): TimelineArchive {
  let latest: Promise<string | undefined> = Promise.resolve(undefined);
  const inTurn = (pool: string, work: () => Promise<void>): Promise<string | undefined> =>
    (latest = latest.then(work).then(
      () => undefined,
      (error: unknown) => `The cluster's copy of the reports of pool ${pool} was not updated: ${messageOf(error)}`,
    ));
  return {
    save(timeline) {
      const { pool } = timeline;
      return inTurn(pool, async () => {
        const run = { [keyOf(timeline)]: packTimeline(timeline) };
        await store.write(pool, newestThatFit({ ...(await store.read(pool)), ...run }));
      });
    },
    rename: (formerName, pool) =>
      inTurn(pool, async () => {
        const runs = await store.read(formerName);
        if (Object.keys(runs).length === 0) return;
        await store.write(pool, newestThatFit({ ...runs, ...(await store.read(pool)) }));
        await store.remove(formerName);
      }),
    remove: (pool) => inTurn(pool, () => store.remove(pool)),
  };
}
