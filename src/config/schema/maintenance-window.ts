/** Maintenance windows: each opens on a cron schedule in a time zone, and stays open for a duration. */
import { Cron } from "croner";
import type { z } from "zod";
import { section } from "./objects.ts";
import * as value from "./values.ts";

/** With no function to run, it sets no timer. */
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
    .refine(isSchedule, 'must be a cron expression of five fields that comes round, such as "0 22 * * MON-FRI".'),
  duration: value.timeout,
  timeZone: value
    .name("a time zone")
    .refine(
      (timeZone) => succeeds(() => new Intl.DateTimeFormat("en", { timeZone })),
      'is not a known time zone. Give an IANA name, such as "Europe/Berlin" or "UTC".',
    ),
});

export type MaintenanceWindow = z.output<typeof windowSchema>;

/** The loop asks on every decision, and the answer holds until that start has passed. */
const startCache = new WeakMap<MaintenanceWindow, { readonly after: number; readonly start: number }>();

function startOf(window: MaintenanceWindow, now: number): number {
  const after = now - window.duration;
  const last = startCache.get(window);
  if (last && last.after <= after && after < last.start) return last.start;
  const start = nextStart(window.start, window.timeZone, after) ?? Infinity;
  startCache.set(window, { after, start });
  return start;
}

/** The first moment from `now` on that lies in a window. With no windows, every moment does. */
export function nextWindowOpening(windows: readonly MaintenanceWindow[], now: number): number {
  if (windows.length === 0) return now;
  return Math.max(now, Math.min(...windows.map((window) => startOf(window, now))));
}
