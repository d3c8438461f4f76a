import type { Problem } from "../../lib/errors.ts";
import type { Reason } from "../../lib/reasons.ts";
import type { Outcome, Progress } from "../goal.ts";
import type { Journal } from "../journal.ts";
import type { ControlCommand } from "../ports.ts";
import type { Action } from "./actions.ts";
import type { Failure, RolloutState, PodMove, Snapshot, DiagnosticTargets } from "./snapshot.ts";

export interface Wait {
  readonly reason: Reason;
  /** Names the clock of a wait that has a limit. */
  readonly key?: string;
  readonly limitMs?: number;
  /** The clock starts no earlier than this. */
  readonly notBefore?: number;
  /** Somebody may have to step in. */
  readonly needsAttention?: boolean;
  /** It may last for days: a window, a person or a Job is awaited. */
  readonly openEnded?: boolean;
  /** A function, since only the first few of thousands are shown. */
  readonly describe: () => string;
}

export type Notice =
  | { readonly level: "info"; readonly text: string; readonly reason?: undefined }
  | { readonly level: "warning"; readonly text: string; readonly reason: Reason };

/** What one decision concludes for one pool. */
export class ReconcilePlan {
  readonly state: RolloutState;
  /** The operator's latest order for this operation. */
  readonly command: ControlCommand | undefined;
  readonly actions: Action[] = [];
  /** Keys of the clocks that are running. */
  readonly timers = new Set<string>();
  readonly waits: Wait[] = [];
  readonly notices: Notice[] = [];
  /** By pool, in order; undefined removes the journal. They are stored before anything below takes hold. */
  readonly journalWrites = new Map<string, Journal | undefined>();
  /** Set by the decision that takes the goal on, with the moves that an earlier run had begun. */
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

  /** If the action has already failed for good, so does the pool. */
  act(action: Action, response: Failure["response"] = "stop"): void {
    const problem = this.problemOf(action.key);
    if (!problem) return void this.actions.push(action);
    const { reason, message, next } = problem;
    this.failure ??= { operationId: this.#operationId, reason, message, next, response };
  }

  /** True once its limit has passed. */
  wait(wait: Wait): boolean {
    this.waits.push(wait);
    const { key, limitMs, notBefore } = wait;
    return key !== undefined && limitMs !== undefined && this.runTimer(key, limitMs, notBefore);
  }

  /** Runs a clock for as long as each decision asks for it, and never during a pause. True once its limit has passed. */
  runTimer(key: string, limitMs: number, notBefore = 0): boolean {
    if (this.command?.kind === "pause") return false;
    this.timers.add(key);
    return this.waitUntil(Math.max(this.state.waitingSince.get(key) ?? this.#now, notBefore) + limitMs);
  }

  /** If the time has not come, the loop wakes for it. */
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
