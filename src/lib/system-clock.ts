import type { Clock } from "../engine/ports.ts";

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),

  after(delayMs, callback) {
    if (delayMs <= 0) {
      const immediate = setImmediate(callback);
      return () => clearImmediate(immediate);
    }
    const due = Date.now() + delayMs;
    const startTimer = (): NodeJS.Timeout => setTimeout(onTimer, Math.min(due - Date.now(), LONGEST_TIMER_MS));
    // A timer can also fire a millisecond before `now` says that it is due.
    const onTimer = (): void => {
      if (Date.now() >= due) callback();
      else timer = startTimer();
    };
    let timer = startTimer();
    return () => clearTimeout(timer);
  },
};
