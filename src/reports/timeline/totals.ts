import type { Timeline, Totals } from "./timeline.ts";
import type { AvailabilitySummary } from "./workloads-section.ts";

const isRemoved = (state?: string): boolean => state === "removing" || state === "gone";

export const totalsOf = ({ totals, lanes }: Timeline, workloads: readonly AvailabilitySummary[]): Totals =>
  totals ?? {
    added: lanes.filter(({ isNew }) => isNew).length,
    removed: lanes.filter(({ states }) => isRemoved(states.at(-1)?.state)).length,
    podsMoved: lanes.reduce((sum, { podsMoved }) => sum + podsMoved, 0),
    workloads: workloads.length,
    wentDown: workloads.filter(({ downMs }) => downMs !== undefined).length,
  };
