import type { Problem } from "../../lib/errors.ts";
import type { Reason } from "../../lib/reasons.ts";
import type { Outcome, Progress } from "../goal.ts";
import type { Journal } from "../journal.ts";
import type { ControlCommand } from "../ports.ts";
import type { Action } from "./actions.ts";
import type { Failure, RolloutState, PodMove, Snapshot, DiagnosticTargets } from "./snapshot.ts";

export interface Wait {
  readonly reason: Reason;
  /** Names the timer of a wait that has a limit. */
  readonly key?: string;
  readonly limitMs?: number;
  /** The timer starts no earlier than this. */
  readonly notBefore?: number;
  /** Somebody may have to step in, so the wait is shown first and published as an Event. */
  readonly needsAttention?: boolean;
  /** The wait may last for days, because it is for a window, a person or a Job. */
  readonly openEnded?: boolean;
  /** The wait is for a pool whose run has returned, so it cannot end in this run. */
  readonly isForHeldPool?: boolean;
  /** The wait ends by itself at this time. */
  readonly until?: number;
  /** This is a function because only the first few of thousands of waits are shown. */
  readonly describe: () => string;
}

export type Notice =
  | { readonly level: "info"; readonly text: string; readonly reason?: undefined }
  | { readonly level: "warning"; readonly text: string; readonly reason: Reason };

/** What one decision concludes for one pool. */
export class ReconcilePlan {
  readonly state: RolloutState;
  /** The operator's latest command for this operation. */
  readonly command: ControlCommand | undefined;
  readonly actions: Action[] = [];
  /** Keys of the timers that are running. */
  readonly timers = new Set<string>();
  readonly waits: Wait[] = [];
  readonly notices: Notice[] = [];
  /** The loop stores these journals in order before it applies the result below. Undefined removes a pool's journal. */
  readonly journalWrites = new Map<string, Journal | undefined>();
  /** The decision that accepts the goal sets this, with the moves that an earlier run had begun. */
  preflightResult: { readonly moves: readonly PodMove[] } | undefined;
  failure: Failure | undefined;
  /** The decision that begins a rollback sets this. */
  rollbackCause: Problem | undefined;
  outcome: Outcome | undefined;
  progress: Omit<Progress, "waitingFor" | "waitReasons"> | undefined;
  wakeAt = Infinity;
  readonly #now: number;
  readonly #operationId: string;

  constructor({ now, journals, commands }: Snapshot, state: RolloutState) {
    this.state = state;
    this.#now = now;
    this.#operationId = journals.get(state.goal.spec.name)?.operation?.id ?? "";
    const command = commands.get(state.goal.spec.name);
    this.command = command?.operation === this.#operationId ? command : undefined;
  }

  /** Returns why an action of this operation was given up, if it was. */
  problemOf(key: string): Problem | undefined {
    const result = this.state.results.get(key);
    return result?.ok === false && result.operationId === this.#operationId ? result : undefined;
  }

  errorOf(key: string): string | undefined {
    return this.problemOf(key)?.message;
  }

  isDone(key: string): boolean {
    return this.state.results.get(key)?.ok === true;
  }

  /** Plans the action, or fails the pool if that action has already been given up. */
  act(action: Action, response: Failure["response"] = "stop"): void {
    const problem = this.problemOf(action.key);
    if (!problem) return void this.actions.push(action);
    const { reason, message, next } = problem;
    this.failure ??= { operationId: this.#operationId, reason, message, next, response };
  }

  /** Records the wait, and returns true once its limit has passed. */
  wait(wait: Wait): boolean {
    this.waits.push(wait);
    const { key, limitMs, notBefore } = wait;
    return key !== undefined && limitMs !== undefined && this.runTimer(key, limitMs, notBefore);
  }

  /**
   * Runs a timer for as long as each decision asks for it, except in a pause. Returns true once its limit has passed.
   */
  runTimer(key: string, limitMs: number, notBefore = 0): boolean {
    if (this.command?.kind === "pause") return false;
    this.timers.add(key);
    return this.waitUntil(Math.max(this.state.waitingSince.get(key) ?? this.#now, notBefore) + limitMs);
  }

  /** Returns true if the time has come. Otherwise it asks the loop to decide again at that time. */
  waitUntil(time: number): boolean {
    if (time > this.#now) this.wakeAt = Math.min(this.wakeAt, time);
    return time <= this.#now;
  }

  /** Only the first failure of a decision counts. Diagnostics of the `targets` are saved before anything is undone. */
  fail(reason: Reason, message: string, response: Failure["response"], targets?: Partial<DiagnosticTargets>): void {
    const diagnosticTargets = targets && { servers: [], pods: [], ...targets };
    this.failure ??= { operationId: this.#operationId, reason, message, response, diagnosticTargets };
  }

  hasFailed(): boolean {
    return this.failure !== undefined;
  }

  inform(text: string): void {
    this.notices.push({ level: "info", text });
  }

  warn(reason: Reason, text: string): void {
    this.notices.push({ level: "warning", reason, text });
  }
}
