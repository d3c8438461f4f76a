import { isDeepStrictEqual } from "node:util";
import { formatFieldError } from "../../lib/errors.ts";
import type { Reason } from "../../lib/reasons.ts";
import type { Notice, ReconcilePlan } from "../decide/reconcile-plan.ts";
import type { Failure, RolloutState, ActionResult } from "../decide/snapshot.ts";
import type { Goal, ProgressObserver, Outcome, Progress, RolloutProblem } from "../goal.ts";
import type { EventRecorder } from "../ports.ts";
import { TimingRecorder } from "./timing-recorder.ts";

const problemKey = ({ kind, reason }: Pick<RolloutProblem, "kind" | "reason">): string => `${kind} ${reason}`;

function problemsOf(outcome: Outcome): RolloutProblem[] {
  if (outcome.kind === "done" || outcome.kind === "held") return [];
  if (outcome.kind === "refused") {
    return outcome.fieldErrors.map((fieldError) => ({
      kind: "refused",
      reason: fieldError.reason ?? "InvalidConfig",
      message: formatFieldError(fieldError),
    }));
  }
  const { kind, reason, message } = outcome;
  return [{ kind: kind === "stopped" ? "failed" : "rollback", reason, message }];
}

/** Holds what the loop remembers of one pool between decisions, and reports to that pool's observer. */
export class ActiveRollout implements RolloutState {
  readonly goal: Goal;
  readonly joinedAt: number;
  readonly outcome = Promise.withResolvers<Outcome>();
  /** It aborts when this pool alone is cancelled. */
  readonly cancellation = new AbortController();
  /** Each promise resolves when one of the actions under way has ended. */
  readonly runningActions = new Set<Promise<void>>();
  readonly results = new Map<string, ActionResult>();
  readonly actionsInFlight = new Set<string>();
  readonly timings: TimingRecorder;
  waitingSince = new Map<string, number>();
  preflightPassed = false;
  failure: Failure | undefined;
  podsMoved = 0;
  lastMoveAt = 0;
  readonly #observer: ProgressObserver;
  readonly #eventRecorders: readonly EventRecorder[];
  readonly #sentNotices = new Set<string>();
  readonly #publishedProblems = new Set<string>();
  #lastProgress: Progress | undefined;

  constructor(goal: Goal, observer: ProgressObserver, now: number, eventRecorders: readonly EventRecorder[] = []) {
    this.goal = goal;
    this.#eventRecorders = eventRecorders;
    this.joinedAt = now;
    this.timings = new TimingRecorder(goal.spec.name);
    this.#observer = observer;
  }

  get pool(): string {
    return this.goal.spec.name;
  }

  /** Starts a timer for each new wait, drops the timers of ended waits, and keeps an operation's first failure. */
  updateFromPlan({ timers, failure }: ReconcilePlan, now: number): void {
    const before = this.waitingSince;
    this.waitingSince = new Map();
    for (const key of timers) this.waitingSince.set(key, before.get(key) ?? now);
    if (failure && failure.operationId !== this.failure?.operationId) this.failure = failure;
  }

  notify({ level, text, reason }: Notice): void {
    if (this.#sentNotices.has(text)) return;
    this.#sentNotices.add(text);
    this.#observer.notice(level, text, reason);
  }

  warn(reason: Reason, text: string): void {
    this.notify({ level: "warning", reason, text });
  }

  /** Tells the event recorders of a problem, once for each kind and code in a run. */
  async publishProblem(problem: RolloutProblem): Promise<void> {
    if (this.#hasPublished(problem)) return;
    this.#publishedProblems.add(problemKey(problem));
    await Promise.all(this.#eventRecorders.flatMap((recorder) => recorder.onProblem?.(this.pool, problem) ?? []));
  }

  publishBlockedWaits({ waits }: ReconcilePlan): void {
    for (const { reason, needsAttention, describe } of waits) {
      // A description can be costly to render, so a repeat is skipped before that.
      if (!needsAttention || this.#hasPublished({ kind: "blocked", reason })) continue;
      void this.publishProblem({ kind: "blocked", reason, message: describe() });
    }
  }

  async publishOutcome(outcome: Outcome): Promise<void> {
    await Promise.all(problemsOf(outcome).map((problem) => this.publishProblem(problem)));
  }

  #hasPublished(problem: Pick<RolloutProblem, "kind" | "reason">): boolean {
    return this.#publishedProblems.has(problemKey(problem));
  }

  /** Returns true if the progress differs from what was last reported. */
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
