import type { Clock } from "./clock.ts";

/** Node fires a timer at once if its delay is longer than this. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

const clockOf = (now: () => number): Clock => ({
  now,

  after(delayMs, callback) {
    if (delayMs <= 0) {
      const immediate = setImmediate(callback);
      return () => clearImmediate(immediate);
    }
    const due = now() + delayMs;
    const startTimer = (): NodeJS.Timeout => setTimeout(onTimer, Math.min(due - now(), LONGEST_TIMER_MS));
    // A timer can also fire a millisecond before `now` says that it is due.
    const onTimer = (): void => {
      if (now() >= due) callback();
      else timer = startTimer();
    };
    let timer = startTimer();
    return () => clearTimeout(timer);
  },
});

export const systemClock: Clock = clockOf(() => Date.now());

/** Clients and hooks wait on this clock, so that setting the machine's time back does not lengthen a pause. */
export const monotonicClock: Clock = clockOf(() => performance.now());
