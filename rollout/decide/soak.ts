/** Holds the first drained nodes for a while, so that a rollback needs no boot. */
import type { DrainReport } from "./drain/drain.ts";
import { isVacant } from "./departures.ts";
import { amend, type Pool } from "./pool.ts";
import { duration } from "./words.ts";

export type Soak = "due" | "running" | "over";

/** `isQuiet`: all that can move has moved and recovered. */
export function planSoak(pool: Pool, report: DrainReport, isQuiet: boolean): Soak {
  const { plan, operation, roster, snapshot } = pool;
  const { soak } = pool.spec.rollout;
  if (soak === 0 || report.evidence === undefined || !roster.leaving.some(({ established }) => established))
    return "over";
  if (operation.soakingSince === undefined) {
    // A soak with no pod on the new nodes shows nothing, so it is kept for the wave that brings some.
    if (report.evidence === 0 && !roster.leaving.every((server) => isVacant(pool, server))) return "over";
    if (isQuiet && report.drained.length > 0) amend(pool, () => ({ soakingSince: snapshot.now }));
    return "due";
  }
  const end = operation.soakingSince + soak;
  // A workload that has fallen short during the soak either recovers or fails the rollout.
  if (plan.hasCome(end))
    return report.inFlight > 0 && operation.removed + operation.removals.length === 0 ? "due" : "over";
  plan.wait({
    describe: () => `the soak of ${duration(soak)} to end, at ${new Date(end).toISOString().slice(11, 19)} UTC`,
  });
  return "running";
}
