import { isDeepStrictEqual } from "node:util";
import type { Notice, Plan } from "../decide/reconcile-plan.ts";
import type { Failure, Mission, Result } from "../decide/snapshot.ts";
import type { Goal, Observer, Outcome, Progress } from "../goal.ts";
import { Stopwatch } from "./timing-recorder.ts";

/** What the loop remembers of one pool between decisions, and its line to whoever waits for that pool. */
export class Assignment implements Mission {
  readonly goal: Goal;
  readonly joinedAt: number;
  readonly outcome = Promise.withResolvers<Outcome>();
  readonly results = new Map<string, Result>();
  readonly busy = new Set<string>();
  readonly stopwatch: Stopwatch;
  waitingSince = new Map<string, number>();
  admitted = false;
  failure: Failure | undefined;
  podsMoved = 0;
  lastMoveAt = 0;
  readonly #observer: Observer;
  readonly #said = new Set<string>();
  #shown: Progress | undefined;

  constructor(goal: Goal, observer: Observer, now: number) {
    this.goal = goal;
    this.joinedAt = now;
    this.stopwatch = new Stopwatch(goal.spec.name);
    this.#observer = observer;
  }

  get pool(): string {
    return this.goal.spec.name;
  }

  /** Starts a clock for each new wait, drops those of waits that have ended, and keeps an operation's first failure. */
  remember({ clocks, failure }: Plan, now: number): void {
    const before = this.waitingSince;
    this.waitingSince = new Map();
    for (const key of clocks) this.waitingSince.set(key, before.get(key) ?? now);
    if (failure && failure.operationId !== this.failure?.operationId) this.failure = failure;
  }

  say({ level, text }: Notice): void {
    if (this.#said.has(text)) return;
    this.#said.add(text);
    this.#observer.notice(level, text);
  }

  /** True if it differs from what was last shown. */
  show(progress: Progress): boolean {
    if (isDeepStrictEqual(progress, this.#shown)) return false;
    this.#shown = progress;
    this.#observer.progress(progress);
    return true;
  }

  get shown(): Progress | undefined {
    return this.#shown;
  }
}
