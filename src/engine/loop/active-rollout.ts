import { isDeepStrictEqual } from "node:util";
import type { Notice, ReconcilePlan } from "../decide/reconcile-plan.ts";
import type { Failure, RolloutState, ActionResult } from "../decide/snapshot.ts";
import type { Goal, ProgressObserver, Outcome, Progress } from "../goal.ts";
import { TimingRecorder } from "./timing-recorder.ts";

/** What the loop remembers of one pool between decisions, and its line to whoever waits for that pool. */
export class ActiveRollout implements RolloutState {
  readonly goal: Goal;
  readonly joinedAt: number;
  readonly outcome = Promise.withResolvers<Outcome>();
  readonly results = new Map<string, ActionResult>();
  readonly actionsInFlight = new Set<string>();
  readonly stopwatch: TimingRecorder;
  waitingSince = new Map<string, number>();
  preflightPassed = false;
  failure: Failure | undefined;
  podsMoved = 0;
  lastMoveAt = 0;
  readonly #observer: ProgressObserver;
  readonly #sentNotices = new Set<string>();
  #lastProgress: Progress | undefined;

  constructor(goal: Goal, observer: ProgressObserver, now: number) {
    this.goal = goal;
    this.joinedAt = now;
    this.stopwatch = new TimingRecorder(goal.spec.name);
    this.#observer = observer;
  }

  get pool(): string {
    return this.goal.spec.name;
  }

  /** Starts a clock for each new wait, drops those of waits that have ended, and keeps an operation's first failure. */
  updateFromPlan({ timers, failure }: ReconcilePlan, now: number): void {
    const before = this.waitingSince;
    this.waitingSince = new Map();
    for (const key of timers) this.waitingSince.set(key, before.get(key) ?? now);
    if (failure && failure.operationId !== this.failure?.operationId) this.failure = failure;
  }

  notify({ level, text }: Notice): void {
    if (this.#sentNotices.has(text)) return;
    this.#sentNotices.add(text);
    this.#observer.notice(level, text);
  }

  /** True if it differs from what was last shown. */
  reportProgress(progress: Progress): boolean {
    if (isDeepStrictEqual(progress, this.#lastProgress)) return false;
    this.#lastProgress = progress;
    this.#observer.progress(progress);
    return true;
  }

  get lastProgress(): Progress | undefined {
    return this.#lastProgress;
  }
}
