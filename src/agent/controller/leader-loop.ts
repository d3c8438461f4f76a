/** What the active replica does, from taking the Lease until it gives it up. */
import type { AgentStore } from "../../clients/kubernetes/state/agent-store.ts";
import { messageOf, RolloutError } from "../../lib/errors.ts";
import type { LockPort } from "../../engine/ports.ts";
import type { CommandResult, ConnectionConfig, PoolApi } from "../../service/index.ts";
import type { MailboxSnapshot } from "../../clients/mailbox/mailbox.ts";
import * as messages from "../../clients/mailbox/messages.ts";
import type { AgentConfig } from "../spec.ts";
import { WorkQueue, type Engine, type WorkItem } from "./work-queue.ts";
import type { Health } from "./endpoints.ts";
import { watcherWorkItems } from "./watchers.ts";
import { type AgentLedgerEntry, activeRequest, parseLedger, serializeLedger } from "./ledger.ts";
import { type Log, ErrorTracker } from "./log.ts";
import type { Metrics } from "./metrics.ts";
import type { AgentChannel } from "./channel.ts";
import { PoolReconciler } from "./pool-reconciler.ts";
import { sleep } from "../../lib/clock.ts";
import { monotonicClock } from "../../lib/system-clock.ts";

export interface LeaderLoopDependencies {
  readonly config: AgentConfig;
  readonly connectionConfig: ConnectionConfig;
  readonly release: string;
  readonly intervalMs: number;
  readonly lease: Pick<LockPort, "state">;
  readonly store: Pick<AgentStore, "read" | "write">;
  readonly channel: AgentChannel;
  readonly inspector: Pick<PoolApi, "inspectPool">;
  readonly connect: () => Engine;
  readonly sendCommand: (
    command: Pick<messages.AgentCommand, "kind" | "by"> & { pools: string[] },
  ) => Promise<CommandResult[]>;
  readonly log: Log;
  readonly metrics: Metrics;
  readonly health: Health;
}

export class LeaderLoop {
  readonly #deps: LeaderLoopDependencies;
  readonly #signal: AbortSignal;
  readonly #ledger = new Map<string, AgentLedgerEntry>();
  readonly #reconcilers: readonly PoolReconciler[];
  readonly #queue: WorkQueue;
  readonly #errorTrackers: Record<"reading" | "requests" | "ledger" | "refreshing" | "reporting", ErrorTracker>;
  #changed = new AbortController();
  #isRefreshing = false;
  /** The stored ledger has one of these texts, unless another replica has written it. */
  #expectedLedgerTexts = new Set<string | undefined>();
  #isSuperseded = false;
  #commandReply: { format: typeof messages.CHANNEL_FORMAT; id: string; answers: CommandResult[] } | undefined;

  constructor(deps: LeaderLoopDependencies, signal: AbortSignal) {
    const { config, log, metrics, intervalMs } = deps;
    this.#deps = deps;
    this.#signal = signal;
    this.#queue = new WorkQueue(deps.connect, () => this.#changed.abort());
    const shared = {
      ...deps,
      ledger: this.#ledger,
      initialBackoffMs: intervalMs,
      onChange: () => this.#changed.abort(),
    };
    this.#reconcilers = [...config.pools].map(
      ([pool, { own }]) =>
        new PoolReconciler({ ...shared, pool, own, onEnd: (result) => metrics.recordResult(pool, result) }),
    );
    this.#errorTrackers = {
      reading: new ErrorTracker(log, "Reading the mailbox"),
      requests: new ErrorTracker(log, "Taking a request up"),
      ledger: new ErrorTracker(log, "Saving the ledger"),
      refreshing: new ErrorTracker(log, "Reading a pool"),
      reporting: new ErrorTracker(log, "Reporting"),
    };
  }

  /** Resolves, with all work stopped, once the signal aborts or another replica has taken over. */
  async run(): Promise<void> {
    const { lease, store, health, intervalMs, config } = this.#deps;
    const stored = await store.read();
    this.#expectedLedgerTexts.add(stored);
    // A pool that has left the spec must not be taken up again, perhaps months later, when it comes back.
    for (const [pool, entry] of parseLedger(stored)) if (config.pools.has(pool)) this.#ledger.set(pool, entry);
    // An iteration can hang on the cloud for minutes, and the work must not outlast the Lease by that long.
    let stopped: Promise<void> | undefined;
    const stop = (): void => void (stopped = this.#queue.stop());
    this.#signal.addEventListener("abort", stop);
    try {
      while (!this.#signal.aborted && !this.#isSuperseded && lease.state() !== "lost") {
        this.#changed = new AbortController();
        health.recordIteration(lease.state() === "held" ? undefined : "the Lease cannot be renewed");
        if (lease.state() === "held") await this.#reconcile();
        this.#updateMetrics();
        await sleep(monotonicClock, intervalMs, AbortSignal.any([this.#signal, this.#changed.signal]));
      }
    } finally {
      this.#signal.removeEventListener("abort", stop);
      await Promise.all([stopped, this.#queue.stop()]);
    }
    if (lease.state() === "held") await this.#save().catch(() => undefined);
  }

  /** Requests that were already accepted go ahead even while the mailbox is out of reach. */
  async #reconcile(): Promise<void> {
    const { reading, requests, ledger, reporting } = this.#errorTrackers;
    const [signal, reconcilers] = [this.#signal, this.#reconcilers];
    const snapshot = reconcilers.length > 0 ? await reading.run(() => this.#deps.channel.read(), signal) : undefined;
    if (snapshot)
      await requests.run(() => this.#forEachPool((reconciler) => this.#handleRequest(reconciler, snapshot)), signal);
    for (const reconciler of reconcilers) reconciler.checkDependencies(this.#queue);
    // Work starts only once the ledger is saved, so that the next leader would know of it.
    if (await ledger.run(() => this.#save(), signal)) this.#queue.sync(this.#desiredWork());
    if (!snapshot || this.#isSuperseded || signal.aborted) return;
    void this.#refreshPools();
    await reporting.run(() => this.#report(snapshot), signal);
  }

  /** In a large cluster this takes long, so progress and commands do not wait for it. */
  async #refreshPools(): Promise<void> {
    if (this.#isRefreshing) return;
    this.#isRefreshing = true;
    await this.#errorTrackers.refreshing.run(
      () => this.#forEachPool((reconciler) => reconciler.refresh()),
      this.#signal,
    );
    this.#isRefreshing = false;
  }

  /** An error in one pool holds no other pool back. */
  async #forEachPool(step: (reconciler: PoolReconciler) => Promise<void>): Promise<void> {
    const results = await Promise.allSettled(this.#reconcilers.map(step));
    const failure = results.find((result) => result.status === "rejected");
    if (failure) throw failure.reason;
  }

  async #handleRequest(reconciler: PoolReconciler, snapshot: MailboxSnapshot): Promise<void> {
    reconciler.restoreFromReport(snapshot.get(messages.reportSlot(reconciler.pool)));
    const request = this.#deps.channel.readRequest(snapshot, reconciler.pool);
    reconciler.confirm(snapshot);
    if (request) await reconciler.handleRequest(request);
  }

  async #save(): Promise<true> {
    if (this.#reconcilers.length === 0) return true;
    const { store } = this.#deps;
    const [stored, text] = [await store.read(), serializeLedger(this.#ledger)];
    // While this replica was unreachable, another may have led and then released the Lease again.
    this.#isSuperseded ||= stored !== undefined && !this.#expectedLedgerTexts.has(stored);
    if (this.#isSuperseded) throw new RolloutError("LockLost", "Another replica has changed it, so it is read again.");
    // A write that fails may still have arrived.
    this.#expectedLedgerTexts.add(text);
    await store.write(text);
    this.#expectedLedgerTexts = new Set([text]);
    return true;
  }

  #desiredWork(): Map<string, WorkItem> {
    const pools = this.#reconcilers.flatMap((reconciler) => {
      const work = reconciler.work(this.#queue);
      return work ? [[reconciler.pool, work] as const] : [];
    });
    return new Map(this.#signal.aborted ? [] : [...pools, ...watcherWorkItems(this.#deps)]);
  }

  async #report(snapshot: MailboxSnapshot): Promise<void> {
    const { channel } = this.#deps;
    const { requests, ledger } = this.#errorTrackers;
    await channel.sendHeartbeat(snapshot, requests.current ?? ledger.current);
    if (ledger.current !== undefined) return;
    await this.#forEachPool(async (reconciler) => {
      const { pool, entry } = reconciler;
      const { task } = entry;
      const isDeleted = task?.ask.action === "delete" && task.result?.kind === "done" && task.ask.seq === entry.seq;
      if (!isDeleted || snapshot.get(messages.receiptSlot(pool)) !== task.ask.id) {
        return channel.publishReport(snapshot, pool, reconciler.report());
      }
      const mailbox = await channel.mailbox();
      await mailbox.put(snapshot, messages.requestSlot(pool), undefined);
      await mailbox.put(snapshot, messages.reportSlot(pool), undefined);
      await mailbox.put(snapshot, messages.receiptSlot(pool), undefined);
      reconciler.forget();
    });
    await this.#relayCommand(snapshot);
  }

  async #relayCommand(snapshot: MailboxSnapshot): Promise<void> {
    const command = snapshot.get(messages.COMMAND_SLOT);
    this.#commandReply ??= snapshot.get(messages.COMMAND_REPLY_SLOT);
    if (command && command.id !== this.#commandReply?.id) {
      const isTargeted = (pool: string): boolean =>
        activeRequest(this.#ledger.get(pool))?.ask.id === command.jobs[pool];
      const pools = Object.keys(command.jobs).filter(isTargeted);
      const failing = (error: unknown): CommandResult[] =>
        pools.map((pool) => ({ pool, effect: "idle", text: `Pool ${pool} got no command: ${messageOf(error)}` }));
      const answers = pools.length > 0 ? await this.#deps.sendCommand({ ...command, pools }).catch(failing) : [];
      for (const { text } of answers) this.#deps.log("info", `${command.by}: ${text}`);
      this.#commandReply = { format: messages.CHANNEL_FORMAT, id: command.id, answers };
    }
    await (
      await this.#deps.channel.mailbox()
    ).put(snapshot, messages.COMMAND_REPLY_SLOT, command && this.#commandReply);
  }

  #updateMetrics(): void {
    const { metrics, lease } = this.#deps;
    const { reading, requests, ledger, refreshing, reporting } = this.#errorTrackers;
    const isAny = (...trackers: ErrorTracker[]): boolean => trackers.some(({ current }) => current !== undefined);
    metrics.setFailing("kubernetes", isAny(ledger) || lease.state() !== "held");
    metrics.setFailing("openstack", isAny(reading, reporting));
    metrics.setFailing("requests", isAny(requests, refreshing));
    metrics.recordPools(
      this.#reconcilers.map(({ pool, entry, progress }) => ({
        pool,
        progress,
        isUnderWay: activeRequest(entry) !== undefined,
        hasFailed: (entry.task?.result?.kind ?? "done") !== "done",
      })),
    );
  }
}
