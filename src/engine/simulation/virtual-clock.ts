import prettyMs from "pretty-ms";
import type { Clock } from "../ports.ts";

interface Timer {
  readonly at: number;
  readonly sequence: number;
  /** How many timers with no delay led to this one. */
  readonly depth: number;
  /** The callback runs the engine's code, whose promises must settle before the next timer fires. */
  readonly awaitsPromises: boolean;
  callback: (() => void) | undefined;
}

const HOUR_MS = 3_600_000;
const DEFAULT_LIMIT_MS = 48 * HOUR_MS;
const MAX_DEPTH = 10_000;
const DRAINS_PER_TURN = 50;

/** The simulation cannot reach the condition that it waits for. */
export class SimulationStalledError extends Error {
  readonly reason: "deadlock" | "overrun" | "spin";

  constructor(reason: SimulationStalledError["reason"], message: string) {
    super(message);
    this.name = "SimulationStalledError";
    this.reason = reason;
  }
}

const isBefore = (a: Timer, b: Timer): boolean => a.at < b.at || (a.at === b.at && a.sequence < b.sequence);

/** Time moves only inside `run`, `until`, `advance` and `settle`, of which one may be active at a time. */
export class VirtualClock implements Clock {
  readonly #origin: number;
  readonly #heap: Timer[] = [];
  #now: number;
  #sequence = 0;
  #depth = 0;
  #drains = 0;
  #fastForwarding = false;

  constructor(start = Date.UTC(2026, 0, 1)) {
    this.#origin = start;
    this.#now = start;
  }

  now(): number {
    return this.#now;
  }

  get elapsedMs(): number {
    return this.#now - this.#origin;
  }

  after(delayMs: number, callback: () => void): () => void {
    const timer = this.#add(delayMs, callback, true);
    return () => (timer.callback = undefined);
  }

  /** Schedules one of the model's own steps. They create no promises, so this is much cheaper than `after`. */
  schedule(delayMs: number, callback: () => void): void {
    this.#add(this.#fastForwarding ? 0 : delayMs, callback, false);
  }

  /** Schedules a step whose delay `runInPast` does not skip. */
  scheduleWithFullDelay(delayMs: number, callback: () => void): void {
    this.#add(delayMs + (this.#fastForwarding ? HOUR_MS : 0), callback, false);
  }

  /**
   * Runs `action` and all the steps that it sets off without delay, dated an hour ago. This sets up a cluster at rest.
   */
  runInPast(action: () => void): void {
    this.#now -= HOUR_MS;
    this.#fastForwarding = true;
    try {
      action();
      for (let timer = this.#next(); timer && timer.at <= this.#now; timer = this.#next()) this.#fire(timer);
    } finally {
      this.#fastForwarding = false;
      this.#now += HOUR_MS;
      this.#depth = 0;
    }
  }

  async run<Result>(work: Promise<Result>, limitMs = DEFAULT_LIMIT_MS): Promise<Result> {
    let settled = false;
    const markSettled = (): void => void (settled = true);
    work.then(markSettled, markSettled);
    await this.until(() => settled, limitMs);
    return work;
  }

  /** Checks the condition after each timer. */
  async until(condition: () => boolean, limitMs = DEFAULT_LIMIT_MS): Promise<void> {
    const deadline = this.#now + limitMs;
    this.#depth = 0;
    // process.nextTick waits for all pending promises only if it is called from within a microtask.
    await Promise.resolve();
    await this.#drain();
    while (!condition()) {
      const timer = this.#next();
      if (!timer) throw this.#stalledError("deadlock", "no timer is left");
      if (timer.at > deadline) throw this.#stalledError("overrun", `the limit of ${prettyMs(limitMs)} is used up`);
      if (timer.depth > MAX_DEPTH) throw this.#stalledError("spin", "timers with no delay keep setting each other off");
      this.#fire(timer);
      if (timer.awaitsPromises) await this.#drain();
    }
  }

  advance(durationMs: number): Promise<void> {
    return this.run(new Promise<void>((resolve) => this.after(durationMs, resolve)), durationMs);
  }

  /** Runs until nothing is left to happen. */
  settle(limitMs?: number): Promise<void> {
    return this.until(() => !this.#next(), limitMs);
  }

  #stalledError(reason: SimulationStalledError["reason"], detail: string): SimulationStalledError {
    return new SimulationStalledError(
      reason,
      `Simulation ${reason} at ${prettyMs(this.elapsedMs)} of virtual time: ${detail}.`,
    );
  }

  /**
   * Lets pending promises settle. A tick is far cheaper than a turn of the event loop, but signals and real timeouts
   * need a turn now and then.
   */
  #drain(): Promise<void> {
    return new Promise((resolve) => {
      if (++this.#drains % DRAINS_PER_TURN === 0) setImmediate(resolve);
      else process.nextTick(resolve);
    });
  }

  #fire(timer: Timer): void {
    this.#pop();
    this.#now = Math.max(this.#now, timer.at);
    this.#depth = timer.depth;
    timer.callback?.();
  }

  #next(): Timer | undefined {
    while (this.#heap[0] && !this.#heap[0].callback) this.#pop();
    return this.#heap[0];
  }

  #add(delayMs: number, callback: () => void, awaitsPromises: boolean): Timer {
    const at = this.#now + (delayMs > 0 ? delayMs : 0);
    const depth = at > this.#now ? 0 : this.#depth + 1;
    const timer: Timer = { at, sequence: this.#sequence++, depth, awaitsPromises, callback };
    const heap = this.#heap;
    let position = heap.length;
    while (position > 0) {
      const parentPosition = (position - 1) >> 1;
      const parent = heap[parentPosition];
      if (!parent || isBefore(parent, timer)) break;
      heap[position] = parent;
      position = parentPosition;
    }
    heap[position] = timer;
    return timer;
  }

  #pop(): void {
    const heap = this.#heap;
    const last = heap.pop();
    if (!last || heap.length === 0) return;
    let position = 0;
    for (;;) {
      const left = heap[2 * position + 1];
      const right = heap[2 * position + 2];
      const child = left && right && isBefore(right, left) ? right : left;
      if (!child || isBefore(last, child)) break;
      heap[position] = child;
      position = 2 * position + (child === left ? 1 : 2);
    }
    heap[position] = last;
  }
}

/** As in a controller's work queue, a key is handled once, a while after it is first added. */
export function workQueue<Key>(
  clock: VirtualClock,
  delayMs: () => number,
  handle: (key: Key) => void,
): (key: Key) => void {
  const waiting = new Set<Key>();
  return (key) => {
    if (waiting.has(key)) return;
    waiting.add(key);
    clock.schedule(delayMs(), () => {
      waiting.delete(key);
      handle(key);
    });
  };
}
