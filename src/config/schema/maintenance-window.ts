/** A maintenance window opens on a cron schedule in a time zone, and stays open for a duration. */
import { Cron } from "croner";
import type { z } from "zod";
import { section } from "./objects.ts";
import * as value from "./values.ts";

/** A Cron that has no function to run sets no timer. */
const nextStart = (start: string, timezone: string, after: number): number | undefined =>
  new Cron(start, { timezone }).nextRun(new Date(after))?.getTime();

function succeeds(attempt: () => unknown): boolean {
  try {
    return attempt() !== undefined;
  } catch {
    return false;
  }
}

const isSchedule = (start: string): boolean =>
  start.split(/\s+/).length === 5 && succeeds(() => nextStart(start, "UTC", 0));

export const windowSchema = section({
  start: value
    .name("a cron expression")
    .refine(isSchedule, 'must be a cron expression of five fields that comes round, such as "0 22 * * MON-FRI".')
    .meta({ description: "The window opens on this cron schedule of five fields." }),
  duration: value.timeout.meta({ description: "The window stays open this long." }),
  timeZone: value
    .name("a time zone")
    .refine(
      (timeZone) => succeeds(() => new Intl.DateTimeFormat("en", { timeZone })),
      'is not a known time zone. Give an IANA name, such as "Europe/Berlin" or "UTC".',
    )
    .meta({ description: "Give an IANA name, such as `Europe/Berlin`." }),
}).meta({ objectType: { name: "Window", description: "This is a maintenance window." } });

export type MaintenanceWindow = z.output<typeof windowSchema>;

/** The engine needs a window's start for every decision, and the start stays the same until that window has closed. */
const startCache = new WeakMap<MaintenanceWindow, { readonly after: number; readonly start: number }>();

function startOf(window: MaintenanceWindow, now: number): number {
  const after = now - window.duration;
  const last = startCache.get(window);
  if (last && last.after <= after && after < last.start) return last.start;
  const start = nextStart(window.start, window.timeZone, after) ?? Infinity;
  startCache.set(window, { after, start });
  return start;
}

/** Returns the first moment from `now` on that lies in a window. With no windows, every moment does. */
export function nextWindowOpening(windows: readonly MaintenanceWindow[], now: number): number {
  if (windows.length === 0) return now;
  return Math.max(now, Math.min(...windows.map((window) => startOf(window, now))));
}
