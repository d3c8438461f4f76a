/** Accepts one pool's requests, runs them on the engine, and reports how they stand. */
import { LockHeldError } from "../../clients/kubernetes/state/lease-lock.ts";
import { phaseLabel } from "../../reports/progress.ts";
import { waitingProgress } from "../../engine/decide/progress.ts";
import {
  ConfigError,
  type FieldError,
  formatFieldError,
  isTransient,
  messageOf,
  fieldErrorsOf,
  problemOf,
  RolloutError,
} from "../../lib/errors.ts";
import type { ProgressObserver, Outcome, Progress } from "../../engine/goal.ts";
import type { Journal } from "../../engine/journal.ts";
import { parsePool, type PoolSpec } from "../../config/schema/pool.ts";
import type { ConnectionConfig, PoolApi, PoolInspection, PoolRequest } from "../../service/index.ts";
import { compactJournal } from "../../clients/mailbox/truncate.ts";
import type { MailboxSnapshot } from "../../clients/mailbox/mailbox.ts";
import {
  type AgentRequest,
  requestSlot,
  CHANNEL_FORMAT,
  type AgentJob,
  type AgentReport,
  reportSlot,
  type AgentResult,
  type ObservedPool,
} from "../../clients/mailbox/messages.ts";
import {
  mergeSettings,
  missingAgentKeys,
  type RawPoolSettings,
  disallowedRequestKeys,
} from "../../config/agent-settings.ts";
import { digestOfSettings } from "../../clients/mailbox/settings-digest.ts";
import type { WorkQueue, WorkItem } from "./work-queue.ts";
import { describeError, type Log } from "./log.ts";
import { sleep } from "../../lib/clock.ts";
import { monotonicClock } from "../../lib/system-clock.ts";
import { backoffMs } from "../../lib/backoff.ts";
import * as ledgers from "./ledger.ts";
import { renderProblem } from "../../reports/problem.ts";
import type { Reason } from "../../lib/reasons.ts";

const OBSERVED_POOL_TTL_MS = 60_000;
const NOTICES_KEPT = 20;
/**
 * A rollout that has begun gets more tries. With the default interval of 5 s, the waits between eight tries are
 * 10, 20, 40, 80, 160, 300 and 300 s, or about a quarter of an hour in all.
 */
const MAX_ATTEMPTS = { begun: 8, other: 2 };
const MAX_BACKOFF_MS = 300_000;

export interface PoolReconcilerOptions {
  readonly pool: string;
  readonly own: RawPoolSettings;
  readonly connectionConfig: ConnectionConfig;
  readonly release: string;
  /** Shared by all pools. */
  readonly ledger: Map<string, ledgers.AgentLedgerEntry>;
  /** For reading only. */
  readonly inspector: Pick<PoolApi, "inspectPool">;
  readonly initialBackoffMs: number;
  readonly log: Log;
  /** The ledger has changed. */
  readonly onChange: () => void;
  readonly onEnd: (result: AgentResult) => void;
}

const refusedResultOf = (error: unknown): AgentResult => ({ kind: "refused", faults: fieldErrorsOf(error) });

function describeResult(result: AgentResult): string {
  if (result.kind === "done") return "done.";
  if (result.kind !== "refused") return `failed: ${renderProblem(result)}`;
  const lines = result.faults.map((error) => renderProblem({ ...error, message: formatFieldError(error) }));
  return `refused: ${lines.join("\n")}`;
}

const observedPoolOf = (journal: Journal | undefined, rest: Omit<ObservedPool, "journal">): ObservedPool => ({
  ...rest,
  journal: journal && compactJournal(journal),
});

export class PoolReconciler {
  readonly pool: string;
  progress: Progress | undefined;
  readonly #options: PoolReconcilerOptions;
  #notices: AgentJob["notices"] = [];
  #observed: ObservedPool | undefined;
  #observedAt = -Infinity;
  #wasQueued = false;

  constructor(options: PoolReconcilerOptions) {
    this.pool = options.pool;
    this.#options = options;
  }

  get entry(): ledgers.AgentLedgerEntry {
    return this.#options.ledger.get(this.pool) ?? ledgers.EMPTY_ENTRY;
  }

  /** Takes over from an earlier report: its request was answered, even if the ledger has been lost since. */
  restoreFromReport(report: AgentReport | undefined): void {
    this.#observed ??= report?.view;
    if (report && report.seq > this.entry.seq) this.#record({ seq: report.seq });
  }

  /** Throws on a transient error, which leaves the request for the next poll. */
  async handleRequest(agentRequest: AgentRequest): Promise<void> {
    if (agentRequest.seq <= this.entry.seq) return;
    let live: PoolInspection | undefined;
    let answer: AgentResult | undefined;
    try {
      const request = this.#request(agentRequest);
      if (agentRequest.action === "apply") this.#requireOwnKeys(agentRequest);
      live = await this.#options.inspector.inspectPool(request);
      if (agentRequest.action === "apply" && live?.fieldErrors.length) throw new ConfigError(live.fieldErrors);
      answer = ledgers.conflictResult(this.#options.ledger, this.pool, agentRequest, live?.journal);
    } catch (error) {
      if (!(error instanceof RolloutError) || error.transient) throw error;
      answer = refusedResultOf(error);
    }
    this.#log(
      "info",
      `request ${agentRequest.seq} from ${agentRequest.owner.scope}, to ${agentRequest.action}: ${answer ? describeResult(answer) : "taken up."}`,
    );
    if (answer) {
      this.#record(ledgers.withReply(this.entry, agentRequest, answer));
      return;
    }
    [this.progress, this.#notices, this.#wasQueued] = [undefined, [], false];
    this.#record(ledgers.withAcceptedRequest(this.entry, agentRequest, live?.journal));
  }

  /** A request may start once one read shows both it and its report. If the request is missing, it was withdrawn. */
  confirm(snapshot: MailboxSnapshot): void {
    const task = ledgers.activeRequest(this.entry);
    if (!task?.tentative) return;
    if (!snapshot.get(requestSlot(this.pool))) {
      this.#end(
        ledgers.refusedResult(
          "WaitingForAgent",
          "agent",
          "the request was withdrawn as the agent took it up. Try again.",
        ),
      );
    } else if (snapshot.get(reportSlot(this.pool))?.job?.id === task.ask.id)
      this.#record(ledgers.withRequestConfirmed(this.entry));
  }

  /** Holds a request back while a pool ahead of it is under way, and ends it if that pool has failed. */
  checkDependencies(queue: WorkQueue): void {
    const task = ledgers.activeRequest(this.entry);
    const dependency = this.#blockingDependency(queue);
    if (!task || !dependency) return;
    this.#wasQueued = true;
    this.progress = waitingProgress("WaitingForDependency", `Waiting for pool ${dependency.name}.`);
    if (dependency.hasFailed)
      this.#end({
        kind: "stopped",
        reason: "WaitingForDependency",
        message: `Not started, as it waits for pool ${dependency.name}, which has failed.`,
        next: "rerun",
      });
  }

  work(queue: WorkQueue): WorkItem | undefined {
    const task = ledgers.activeRequest(this.entry);
    if (!task || task.tentative || this.#blockingDependency(queue)) return undefined;
    return { id: task.ask.id, run: (engine, signal) => this.#run(task.ask, engine, signal) };
  }

  /** Reads the pool again, if what is known of it has aged. */
  async refresh(): Promise<void> {
    const { task } = this.entry;
    if (!task || performance.now() - this.#observedAt < OBSERVED_POOL_TTL_MS) return;
    this.#observedAt = performance.now();
    const before = this.#observed;
    const view = await this.#read(task.ask);
    // The request may have ended meanwhile, and recorded a newer view.
    if (this.#observed === before) this.#observed = view;
  }

  report(): AgentReport | undefined {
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
    return { format: CHANNEL_FORMAT, seq, job, reply, view: this.#observed };
  }

  forget(): void {
    this.#observed = undefined;
    this.#record(ledgers.EMPTY_ENTRY);
  }

  #blockingDependency(queue: WorkQueue): ReturnType<typeof ledgers.blockingDependencyOf> {
    const task = ledgers.activeRequest(this.entry);
    const skipsDependencies =
      !task ||
      task.tentative === true ||
      task.begun ||
      task.ask.action === "delete" ||
      queue.isRunning(this.pool, task.ask.id);
    return skipsDependencies ? undefined : ledgers.blockingDependencyOf(this.#options.ledger, this.pool);
  }

  async #read(agentRequest: AgentRequest): Promise<ObservedPool> {
    try {
      const live = await this.#options.inspector.inspectPool(this.#request(agentRequest));
      const { journal, nodes = [], drift = [], imageDrift, nodesDown, upToDate = false } = live ?? {};
      return observedPoolOf(journal, { nodes, drift, imageDrift, nodesDown, upToDate });
    } catch (error) {
      // The agent's own spec has changed, and the next request will be told how it no longer fits.
      if (error instanceof ConfigError) return { nodes: [], drift: [], ...this.#observed, upToDate: false };
      throw error;
    }
  }

  async #run(agentRequest: AgentRequest, engine: PoolApi, signal: AbortSignal): Promise<void> {
    const isCurrent = (): boolean => !signal.aborted && ledgers.activeRequest(this.entry)?.ask.id === agentRequest.id;
    for (let tries = 1; isCurrent(); tries++) {
      try {
        const outcome = await this.#execute(agentRequest, engine, this.#observer(isCurrent), signal);
        if (ledgers.activeRequest(this.entry)?.ask.id === agentRequest.id) this.#recordOutcome(outcome);
      } catch (error) {
        if (isCurrent()) await this.#retryOrFail(error, tries, signal);
      }
    }
  }

  async #retryOrFail(error: unknown, tries: number, signal: AbortSignal): Promise<void> {
    const hasBegun = this.entry.task?.begun === true;
    const isTransientError = isTransient(error);
    const isBusy = error instanceof LockHeldError && this.#wasQueued;
    if (tries >= (hasBegun || isBusy ? MAX_ATTEMPTS.begun : isTransientError ? MAX_ATTEMPTS.other : 1)) {
      if (!(error instanceof RolloutError)) this.#log("warning", describeError(error), "InternalError");
      const { next = "rerun", ...problem } = problemOf(error);
      this.#end(hasBegun ? { kind: "stopped", ...problem, next } : refusedResultOf(error));
      return;
    }
    const { reason } = problemOf(error);
    this.#log("warning", `will try again: ${describeError(error)}`, reason);
    const { waitingFor, waitReasons, ...idle } = waitingProgress(reason, `another try, after: ${messageOf(error)}`);
    this.progress = { ...idle, ...this.progress, waitingFor, waitReasons };
    await sleep(
      monotonicClock,
      backoffMs({ firstMs: this.#options.initialBackoffMs, maxMs: MAX_BACKOFF_MS }, tries),
      AbortSignal.any([signal]),
    );
  }

  async #execute(
    agentRequest: AgentRequest,
    engine: PoolApi,
    observer: ProgressObserver,
    signal: AbortSignal,
  ): Promise<Outcome> {
    const { task, reached } = this.entry;
    const request = { ...this.#request(agentRequest), owner: agentRequest.owner };
    const live = task?.begun ? await engine.inspectPool(request) : undefined;
    const failure = task && ledgers.unrecordedFailure(task, live?.journal);
    const reason = failure?.kind === "rolledBack" ? "RolledBack" : "Interrupted";
    if (failure && "message" in failure)
      return { reason, ...failure, journal: live?.journal, nodes: live?.nodes ?? [] };
    if (agentRequest.action === "delete") return engine.deletePool(request, observer, signal);
    return engine.applyPool(
      { ...request, dependents: agentRequest.followers, previous: this.#previousSpec(reached) },
      observer,
      signal,
    );
  }

  #observer(isCurrent: () => boolean): ProgressObserver {
    return {
      progress: (progress) => {
        if (!isCurrent()) return;
        const { phase, rollingBack } = progress;
        if (phase !== this.progress?.phase || rollingBack !== this.progress.rollingBack) {
          this.#log("info", phaseLabel(progress));
          this.#observedAt = -Infinity;
        }
        this.progress = progress;
        if (phase !== "waiting" && !this.entry.task?.begun) this.#record(ledgers.withRequestStarted(this.entry));
      },
      notice: (level, text, reason) => {
        this.#log(level, text, reason);
        if (isCurrent()) this.#notices = [...this.#notices, { level, text, reason }].slice(-NOTICES_KEPT);
      },
    };
  }

  #recordOutcome(outcome: Outcome): void {
    if (outcome.kind === "refused") return this.#end({ kind: "refused", faults: outcome.fieldErrors });
    // Only a run from outside leaves a pool held, and the agent cannot know when that one is run again.
    if (outcome.kind === "held")
      return this.#end({ kind: "refused", faults: [{ path: "", message: outcome.message, reason: outcome.reason }] });
    const { journal, nodes, ...result } = outcome;
    this.#observed = observedPoolOf(journal, {
      nodes,
      drift: [],
      upToDate: outcome.kind === "done" && journal !== undefined,
    });
    this.#observedAt = performance.now();
    this.#end(result.kind === "done" ? { kind: "done" } : result);
  }

  #end(result: AgentResult): void {
    this.#log(result.kind === "done" ? "info" : "warning", describeResult(result));
    this.progress = undefined;
    if (result.kind === "refused") this.#observedAt = -Infinity;
    this.#record(ledgers.withRequestResult(this.entry, result, this.#wasQueued));
    this.#options.onEnd(result);
  }

  #request({ settings, imageId }: AgentRequest): PoolRequest {
    const message = `is not taken from a request by the agent (release ${this.#options.release}). Remove it, or upgrade the agent.`;
    const errors = disallowedRequestKeys(settings).map((path): FieldError => ({
      path,
      message,
      reason: "AgentRefused",
    }));
    if (errors.length > 0) throw new ConfigError(errors);
    const spec = parsePool(this.pool, mergeSettings(settings, this.#options.own));
    // The agent waits out a hold itself. It is the run that made the request that returns.
    return {
      ...this.#options.connectionConfig,
      spec: { ...spec, rollout: { ...spec.rollout, whenHeld: "wait" } },
      imageId,
    };
  }

  /**
   * Without these keys, a control plane would roll with no check of etcd, and a Nova server would boot with no user
   * data.
   */
  #requireOwnKeys({ settings, isControlPlane }: AgentRequest): void {
    const message = `is in the stack's config, but not under pools.${this.pool} in the agent's spec. Add it there too.`;
    const errors = missingAgentKeys(settings, isControlPlane, this.#options.own).map((path): FieldError => ({
      path,
      message,
      reason: "AgentRefused",
    }));
    if (errors.length > 0) throw new ConfigError(errors);
  }

  #previousSpec(settings: RawPoolSettings | undefined): PoolSpec | undefined {
    try {
      return settings && parsePool(this.pool, mergeSettings(settings, this.#options.own));
    } catch {
      return undefined;
    }
  }

  #record(entry: ledgers.AgentLedgerEntry): void {
    this.#options.ledger.set(this.pool, entry);
    this.#options.onChange();
  }

  #log(level: "info" | "warning", text: string, reason?: Reason): void {
    this.#options.log(level, `${this.pool}: ${text}`, reason);
  }
}
