/** Looks after one pool: takes its requests up, runs them on the engine, and says how they stand. */
import { LockHeldError } from "../../clients/kubernetes/state/lease-lock.ts";
import { phaseOf } from "../../reports/progress.ts";
import { waitingProgress } from "../../engine/decide/progress.ts";
import { ConfigError, isTransient, messageOf, RolloutError } from "../../lib/errors.ts";
import type { Observer, Outcome, Progress } from "../../engine/goal.ts";
import type { Journal } from "../../engine/journal.ts";
import { parsePool, type PoolSpec } from "../../config/schema/pool.ts";
import type { Place } from "../../service/connection/adapters.ts";
import type { Inspection, PoolRequest, Pools } from "../../service/requests.ts";
import { abridgeJournal } from "../channel/truncate.ts";
import type { Mail } from "../channel/mailbox.ts";
import {
  type Ask,
  askSlot,
  CHANNEL_FORMAT,
  type Job,
  type Report,
  reportSlot,
  type Result,
  type View,
} from "../channel/messages.ts";
import { digestOfSettings, joined, lacking, type Settings, unwelcome } from "../channel/settings.ts";
import type { Crew, Work } from "./work-queue.ts";
import * as ledgers from "./ledger.ts";
import { describeError, type Log } from "./log.ts";
import { rest } from "./sleep.ts";

const VIEW_LIFE_MS = 60_000;
const NOTICES_KEPT = 20;
/** A rollout that has begun is worth some patience: eight tries take about a quarter of an hour. */
const MOST_TRIES = { begun: 8, other: 2 };
const LONGEST_PAUSE_MS = 300_000;

export interface StewardOptions {
  readonly pool: string;
  readonly own: Settings;
  readonly place: Place;
  readonly release: string;
  /** Shared by all pools. */
  readonly ledger: Map<string, ledgers.Entry>;
  /** For reading only. */
  readonly inspector: Pick<Pools, "inspectPool">;
  readonly firstPauseMs: number;
  readonly log: Log;
  /** The ledger has changed. */
  readonly onChange: () => void;
  readonly onEnd: (result: Result) => void;
}

const faultsOf = (error: unknown): Result => ({
  kind: "refused",
  faults: error instanceof ConfigError ? error.faults : [{ path: "", message: messageOf(error) }],
});

function describeResult(result: Result): string {
  if (result.kind === "done") return "done.";
  return result.kind === "refused" ? `refused: ${new ConfigError(result.faults).message}` : `failed: ${result.message}`;
}

const viewOf = (journal: Journal | undefined, rest: Omit<View, "journal">): View => ({
  ...rest,
  journal: journal && abridgeJournal(journal),
});

export class Steward {
  readonly pool: string;
  progress: Progress | undefined;
  readonly #options: StewardOptions;
  #notices: Job["notices"] = [];
  #view: View | undefined;
  #viewedAt = -Infinity;
  #wasQueued = false;

  constructor(options: StewardOptions) {
    this.pool = options.pool;
    this.#options = options;
  }

  get entry(): ledgers.Entry {
    return this.#options.ledger.get(this.pool) ?? ledgers.BLANK;
  }

  /** Takes over from an earlier report: its request was answered, even if the ledger has been lost since. */
  inherit(report: Report | undefined): void {
    this.#view ??= report?.view;
    if (report && report.seq > this.entry.seq) this.#record({ seq: report.seq });
  }

  /** Throws on a brief fault, and leaves the request for the next look. */
  async consider(ask: Ask): Promise<void> {
    if (ask.seq <= this.entry.seq) return;
    let live: Inspection | undefined;
    let answer: Result | undefined;
    try {
      const request = this.#request(ask);
      if (ask.action === "apply") this.#requireOwnKeys(ask);
      live = await this.#options.inspector.inspectPool(request);
      if (ask.action === "apply" && live?.faults.length) throw new ConfigError(live.faults);
      answer = ledgers.objection(this.#options.ledger, this.pool, ask, live?.journal);
    } catch (error) {
      if (!(error instanceof RolloutError) || error.transient) throw error;
      answer = faultsOf(error);
    }
    this.#log(
      "info",
      `request ${ask.seq} from ${ask.owner.scope}, to ${ask.action}: ${answer ? describeResult(answer) : "taken up."}`,
    );
    if (answer) {
      this.#record(ledgers.replied(this.entry, ask, answer));
      return;
    }
    [this.progress, this.#notices, this.#wasQueued] = [undefined, [], false];
    this.#record(ledgers.taken(this.entry, ask, live?.journal));
  }

  /** A task may start once one read shows both its request and its report. Without the request, it was withdrawn. */
  confirm(mail: Mail): void {
    const task = ledgers.openTask(this.entry);
    if (!task?.tentative) return;
    if (!mail.get(askSlot(this.pool))) {
      this.#end(ledgers.refusal("agent", "the request was withdrawn as the agent took it up. Try again."));
    } else if (mail.get(reportSlot(this.pool))?.job?.id === task.ask.id) this.#record(ledgers.confirmed(this.entry));
  }

  /** Holds a task back while a pool ahead of it is under way, and ends it if that pool has failed. */
  awaitTurn(crew: Crew): void {
    const task = ledgers.openTask(this.entry);
    const leader = this.#leader(crew);
    if (!task || !leader) return;
    this.#wasQueued = true;
    this.progress = waitingProgress(`Waiting for pool ${leader.name}.`);
    if (leader.hasFailed)
      this.#end({ kind: "stopped", message: `Not started, as it waits for pool ${leader.name}, which has failed.` });
  }

  work(crew: Crew): Work | undefined {
    const task = ledgers.openTask(this.entry);
    if (!task || task.tentative || this.#leader(crew)) return undefined;
    return { id: task.ask.id, run: (engine, signal) => this.#run(task.ask, engine, signal) };
  }

  /** Reads the pool again, if what is known of it has aged. */
  async look(): Promise<void> {
    const { task } = this.entry;
    if (!task || performance.now() - this.#viewedAt < VIEW_LIFE_MS) return;
    this.#viewedAt = performance.now();
    const before = this.#view;
    const view = await this.#read(task.ask);
    // The end of a task may have brought a newer one.
    if (this.#view === before) this.#view = view;
  }

  report(): Report | undefined {
    const { seq, task, reply } = this.entry;
    if (seq === 0) return undefined;
    const job = task && {
      id: task.ask.id,
      action: task.ask.action,
      ownerId: task.ask.owner.id,
      digest: digestOfSettings(task.ask.settings),
      accepted: task.begun || this.#wasQueued,
      progress: task.result ? undefined : this.progress,
      notices: this.#notices,
      result: task.result,
    };
    return { format: CHANNEL_FORMAT, seq, job, reply, view: this.#view };
  }

  forget(): void {
    this.#view = undefined;
    this.#record(ledgers.BLANK);
  }

  #leader(crew: Crew): ReturnType<typeof ledgers.leaderOf> {
    const task = ledgers.openTask(this.entry);
    const isFree =
      !task ||
      task.tentative === true ||
      task.begun ||
      task.ask.action === "delete" ||
      crew.isRunning(this.pool, task.ask.id);
    return isFree ? undefined : ledgers.leaderOf(this.#options.ledger, this.pool);
  }

  async #read(ask: Ask): Promise<View> {
    try {
      const live = await this.#options.inspector.inspectPool(this.#request(ask));
      const { journal, nodes = [], drift = [], upToDate = false } = live ?? {};
      return viewOf(journal, { nodes, drift, upToDate });
    } catch (error) {
      // The agent's own spec has changed, and the next request will be told how it no longer fits.
      if (error instanceof ConfigError) return { nodes: [], drift: [], ...this.#view, upToDate: false };
      throw error;
    }
  }

  async #run(ask: Ask, engine: Pools, signal: AbortSignal): Promise<void> {
    const isCurrent = (): boolean => !signal.aborted && ledgers.openTask(this.entry)?.ask.id === ask.id;
    for (let tries = 1; isCurrent(); tries++) {
      try {
        const outcome = await this.#carryOut(ask, engine, this.#observer(isCurrent));
        if (ledgers.openTask(this.entry)?.ask.id === ask.id) this.#conclude(outcome);
      } catch (error) {
        if (isCurrent()) await this.#recover(error, tries, signal);
      }
    }
  }

  async #recover(error: unknown, tries: number, signal: AbortSignal): Promise<void> {
    const hasBegun = this.entry.task?.begun === true;
    const isBrief = isTransient(error);
    const isBusy = error instanceof LockHeldError && this.#wasQueued;
    if (tries >= (hasBegun || isBusy ? MOST_TRIES.begun : isBrief ? MOST_TRIES.other : 1)) {
      if (!(error instanceof RolloutError)) this.#log("warning", describeError(error));
      this.#end(hasBegun ? { kind: "stopped", message: messageOf(error) } : faultsOf(error));
      return;
    }
    this.#log("warning", `will try again: ${describeError(error)}`);
    const { waitingFor, ...blank } = waitingProgress(`another try, after: ${messageOf(error)}`);
    this.progress = { ...blank, ...this.progress, waitingFor };
    await rest(Math.min(this.#options.firstPauseMs * 2 ** tries, LONGEST_PAUSE_MS), signal);
  }

  async #carryOut(ask: Ask, engine: Pools, observer: Observer): Promise<Outcome> {
    const { task, reached } = this.entry;
    const request = { ...this.#request(ask), owner: ask.owner };
    const live = task?.begun ? await engine.inspectPool(request) : undefined;
    const failure = task && ledgers.unrecordedFailure(task, live?.journal);
    if (failure && "message" in failure) return { ...failure, journal: live?.journal, nodes: live?.nodes ?? [] };
    if (ask.action === "delete") return engine.deletePool(request, observer);
    return engine.applyPool({ ...request, followers: ask.followers, previous: this.#formerSpec(reached) }, observer);
  }

  #observer(isCurrent: () => boolean): Observer {
    return {
      progress: (progress) => {
        if (!isCurrent()) return;
        const { phase, rollingBack } = progress;
        if (phase !== this.progress?.phase || rollingBack !== this.progress.rollingBack) {
          this.#log("info", phaseOf(progress));
          this.#viewedAt = -Infinity;
        }
        this.progress = progress;
        if (phase !== "waiting" && !this.entry.task?.begun) this.#record(ledgers.begun(this.entry));
      },
      notice: (level, text) => {
        this.#log(level, text);
        if (isCurrent()) this.#notices = [...this.#notices, { level, text }].slice(-NOTICES_KEPT);
      },
    };
  }

  #conclude(outcome: Outcome): void {
    if (outcome.kind === "refused") return this.#end(outcome);
    const { journal, nodes } = outcome;
    this.#view = viewOf(journal, { nodes, drift: [], upToDate: outcome.kind === "done" && journal !== undefined });
    this.#viewedAt = performance.now();
    this.#end(outcome.kind === "done" ? { kind: "done" } : { kind: outcome.kind, message: outcome.message });
  }

  #end(result: Result): void {
    this.#log(result.kind === "done" ? "info" : "warning", describeResult(result));
    this.progress = undefined;
    if (result.kind === "refused") this.#viewedAt = -Infinity;
    this.#record(ledgers.ended(this.entry, result, this.#wasQueued));
    this.#options.onEnd(result);
  }

  #request({ settings, imageId }: Ask): PoolRequest {
    const message = `is not taken from a request by the agent (release ${this.#options.release}). Remove it, or upgrade the agent.`;
    const faults = unwelcome(settings).map((path) => ({ path, message }));
    if (faults.length > 0) throw new ConfigError(faults);
    return { ...this.#options.place, spec: parsePool(this.pool, joined(settings, this.#options.own)), imageId };
  }

  /** Without them, a control plane would roll with no look at etcd, and a Nova server boot with no user data. */
  #requireOwnKeys({ settings, isControlPlane }: Ask): void {
    const message = `is in the stack's config, but not under pools.${this.pool} in the agent's spec. Add it there too.`;
    const faults = lacking(settings, isControlPlane, this.#options.own).map((path) => ({ path, message }));
    if (faults.length > 0) throw new ConfigError(faults);
  }

  #formerSpec(settings: Settings | undefined): PoolSpec | undefined {
    try {
      return settings && parsePool(this.pool, joined(settings, this.#options.own));
    } catch {
      return undefined;
    }
  }

  #record(entry: ledgers.Entry): void {
    this.#options.ledger.set(this.pool, entry);
    this.#options.onChange();
  }

  #log(level: "info" | "warning", text: string): void {
    this.#options.log(level, `${this.pool}: ${text}`);
  }
}
