import type { Outcome, Progress } from "../goal.ts";
import type { Journal } from "../journal.ts";
import type { Order } from "../ports.ts";
import type { Action } from "./actions.ts";
import type { Failure, Mission, Move, Snapshot, Suspects } from "./snapshot.ts";

export interface Wait {
  /** Names the clock of a wait that has a limit. */
  readonly key?: string;
  readonly limitMs?: number;
  /** The clock starts no earlier than this. */
  readonly notBefore?: number;
  /** Somebody may have to step in. */
  readonly pressing?: boolean;
  /** It may last for days: a window, a person or a Job is awaited. */
  readonly openEnded?: boolean;
  /** A function, since only the first few of thousands are shown. */
  readonly describe: () => string;
}

export interface Notice {
  readonly level: "info" | "warning";
  readonly text: string;
}

/** What one decision concludes for one pool. */
export class Plan {
  readonly mission: Mission;
  /** The operator's latest order for this operation. */
  readonly order: Order | undefined;
  readonly actions: Action[] = [];
  /** Keys of the clocks that are running. */
  readonly clocks = new Set<string>();
  readonly waits: Wait[] = [];
  readonly notices: Notice[] = [];
  /** By pool, in order; undefined removes the journal. They are stored before anything below takes hold. */
  readonly writes = new Map<string, Journal | undefined>();
  /** Set by the decision that takes the goal on, with the moves that an earlier run had begun. */
  admission: { readonly moves: readonly Move[] } | undefined;
  failure: Failure | undefined;
  outcome: Outcome | undefined;
  progress: Omit<Progress, "waitingFor"> | undefined;
  wakeAt = Infinity;
  readonly #now: number;
  readonly #operationId: string;

  constructor({ now, journals, orders }: Snapshot, mission: Mission) {
    this.mission = mission;
    this.#now = now;
    this.#operationId = journals.get(mission.goal.spec.name)?.operation?.id ?? "";
    const order = orders.get(mission.goal.spec.name);
    this.order = order?.operation === this.#operationId ? order : undefined;
  }

  /** Why this action was given up, if it was. */
  errorOf(key: string): string | undefined {
    const result = this.mission.results.get(key);
    return result?.ok === false && result.operationId === this.#operationId ? result.message : undefined;
  }

  isDone(key: string): boolean {
    return this.mission.results.get(key)?.ok === true;
  }

  /** If the action has already failed for good, so does the pool. */
  act(action: Action, response: Failure["response"] = "stop"): void {
    const error = this.errorOf(action.key);
    if (error === undefined) this.actions.push(action);
    else this.fail(error, response);
  }

  /** True once its limit has passed. */
  wait(wait: Wait): boolean {
    this.waits.push(wait);
    const { key, limitMs, notBefore } = wait;
    return key !== undefined && limitMs !== undefined && this.elapses(key, limitMs, notBefore);
  }

  /** Runs a clock for as long as each decision asks for it, and never during a pause. True once its limit has passed. */
  elapses(key: string, limitMs: number, notBefore = 0): boolean {
    if (this.order?.kind === "pause") return false;
    this.clocks.add(key);
    return this.hasCome(Math.max(this.mission.waitingSince.get(key) ?? this.#now, notBefore) + limitMs);
  }

  /** If the time has not come, the loop wakes for it. */
  hasCome(time: number): boolean {
    if (time > this.#now) this.wakeAt = Math.min(this.wakeAt, time);
    return time <= this.#now;
  }

  fail(message: string, response: Failure["response"], suspects?: Partial<Suspects>): void {
    const listed = suspects && { servers: [], pods: [], ...suspects };
    this.failure ??= { operationId: this.#operationId, message, response, suspects: listed };
  }

  hasFailed(): boolean {
    return this.failure !== undefined;
  }

  inform(text: string): void {
    this.notices.push({ level: "info", text });
  }

  warn(text: string): void {
    this.notices.push({ level: "warning", text });
  }
}
