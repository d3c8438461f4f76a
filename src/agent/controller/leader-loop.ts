/** What the active replica does, from taking the Lease until it gives it up. */
import type { AgentStore } from "../../clients/kubernetes/state/agent-store.ts";
import { messageOf, RolloutError } from "../../lib/errors.ts";
import type { LockPort } from "../../engine/ports.ts";
import type { Place } from "../../service/connection/adapters.ts";
import type { Pools } from "../../service/requests.ts";
import type { Answer } from "../../service/control/command-results.ts";
import type { Mail } from "../channel/mailbox.ts";
import * as messages from "../channel/messages.ts";
import type { AgentConfig } from "../spec.ts";
import { Crew, type Engine, type Work } from "./work-queue.ts";
import type { Health } from "./endpoints.ts";
import { heatWork } from "./heat.ts";
import { type Entry, openTask, parseLedger, serializeLedger } from "./ledger.ts";
import { type Log, Trouble } from "./log.ts";
import type { Metrics } from "./metrics.ts";
import type { Post } from "./channel.ts";
import { rest } from "./sleep.ts";
import { Steward } from "./pool-reconciler.ts";

/** No pool can have this name. */
const HEAT = "(heat)";

export interface TermParts {
  readonly config: AgentConfig;
  readonly place: Place;
  readonly release: string;
  readonly intervalMs: number;
  readonly lease: Pick<LockPort, "state">;
  readonly store: Pick<AgentStore, "read" | "write">;
  readonly post: Post;
  readonly inspector: Pick<Pools, "inspectPool">;
  readonly connect: () => Engine;
  readonly giveOrder: (order: Pick<messages.RelayedOrder, "kind" | "by"> & { pools: string[] }) => Promise<Answer[]>;
  readonly log: Log;
  readonly metrics: Metrics;
  readonly health: Health;
}

export class Term {
  readonly #parts: TermParts;
  readonly #signal: AbortSignal;
  readonly #ledger = new Map<string, Entry>();
  readonly #stewards: readonly Steward[];
  readonly #crew: Crew;
  readonly #troubles: Record<"reading" | "requests" | "ledger" | "looking" | "reporting", Trouble>;
  #changed = new AbortController();
  #isLooking = false;
  /** What the stored ledger may be if nobody else has written it. */
  #ownTexts = new Set<string | undefined>();
  #isOvertaken = false;
  #orderReply: { format: typeof messages.CHANNEL_FORMAT; id: string; answers: Answer[] } | undefined;

  constructor(parts: TermParts, signal: AbortSignal) {
    const { config, log, metrics, intervalMs } = parts;
    this.#parts = parts;
    this.#signal = signal;
    this.#crew = new Crew(parts.connect);
    const shared = { ...parts, ledger: this.#ledger, firstPauseMs: intervalMs, onChange: () => this.#changed.abort() };
    this.#stewards = [...config.pools].map(
      ([pool, { own }]) => new Steward({ ...shared, pool, own, onEnd: (result) => metrics.sawEnd(pool, result) }),
    );
    this.#troubles = {
      reading: new Trouble(log, "Reading the mailbox"),
      requests: new Trouble(log, "Taking a request up"),
      ledger: new Trouble(log, "Saving the ledger"),
      looking: new Trouble(log, "Reading a pool"),
      reporting: new Trouble(log, "Reporting"),
    };
  }

  /** Resolves, with all work stopped, once the signal aborts or another replica has taken over. */
  async run(): Promise<void> {
    const { lease, store, health, intervalMs, config } = this.#parts;
    const stored = await store.read();
    this.#ownTexts.add(stored);
    // A pool that has left the spec must not be taken up again, perhaps months later, when it comes back.
    for (const [pool, entry] of parseLedger(stored)) if (config.pools.has(pool)) this.#ledger.set(pool, entry);
    // A turn can hang on the cloud for minutes, and the work must not outlast the Lease by that long.
    let stopped: Promise<void> | undefined;
    const stop = (): void => void (stopped = this.#crew.stop());
    this.#signal.addEventListener("abort", stop);
    try {
      while (!this.#signal.aborted && !this.#isOvertaken && lease.state() !== "lost") {
        this.#changed = new AbortController();
        health.noteTurn(lease.state() === "held" ? undefined : "the Lease cannot be renewed");
        if (lease.state() === "held") await this.#turn();
        this.#measure();
        await rest(intervalMs, this.#signal, this.#changed.signal);
      }
    } finally {
      this.#signal.removeEventListener("abort", stop);
      await Promise.all([stopped, this.#crew.stop()]);
    }
    if (lease.state() === "held") await this.#save().catch(() => undefined);
  }

  /** What was taken on goes ahead even while the mailbox is out of reach. */
  async #turn(): Promise<void> {
    const { reading, requests, ledger, reporting } = this.#troubles;
    const [signal, stewards] = [this.#signal, this.#stewards];
    const mail = stewards.length > 0 ? await reading.around(() => this.#parts.post.read(), signal) : undefined;
    if (mail) await requests.around(() => this.#each((steward) => this.#takeUp(steward, mail)), signal);
    for (const steward of stewards) steward.awaitTurn(this.#crew);
    // Work starts only once a successor would know of it.
    if (await ledger.around(() => this.#save(), signal)) await this.#crew.align(() => this.#wanted());
    if (!mail || this.#isOvertaken || signal.aborted) return;
    void this.#look();
    await reporting.around(() => this.#report(mail), signal);
  }

  /** In a large cluster this takes long, so progress and orders do not wait for it. */
  async #look(): Promise<void> {
    if (this.#isLooking) return;
    this.#isLooking = true;
    await this.#troubles.looking.around(() => this.#each((steward) => steward.look()), this.#signal);
    this.#isLooking = false;
  }

  /** One pool's fault holds no other back. */
  async #each(step: (steward: Steward) => Promise<void>): Promise<void> {
    const results = await Promise.allSettled(this.#stewards.map(step));
    const failure = results.find((result) => result.status === "rejected");
    if (failure) throw failure.reason;
  }

  async #takeUp(steward: Steward, mail: Mail): Promise<void> {
    steward.inherit(mail.get(messages.reportSlot(steward.pool)));
    const ask = this.#parts.post.askIn(mail, steward.pool);
    steward.confirm(mail);
    if (ask) await steward.consider(ask);
  }

  async #save(): Promise<true> {
    if (this.#stewards.length === 0) return true;
    const { store } = this.#parts;
    const [stored, text] = [await store.read(), serializeLedger(this.#ledger)];
    // While this replica was cut off, another may have had a whole term, and left the Lease free again.
    this.#isOvertaken ||= stored !== undefined && !this.#ownTexts.has(stored);
    if (this.#isOvertaken) throw new RolloutError("Another replica has changed it, so it is read again.");
    // A write that fails may still have arrived.
    this.#ownTexts.add(text);
    await store.write(text);
    this.#ownTexts = new Set([text]);
    return true;
  }

  #wanted(): Map<string, Work> {
    const { config, place, log, metrics } = this.#parts;
    const pools = this.#stewards.flatMap((steward) => {
      const work = steward.work(this.#crew);
      return work ? [[steward.pool, work] as const] : [];
    });
    const heat = config.heat ? [[HEAT, heatWork(config.heat, place, log, metrics)] as const] : [];
    return new Map(this.#signal.aborted ? [] : [...pools, ...heat]);
  }

  async #report(mail: Mail): Promise<void> {
    const { post } = this.#parts;
    const { requests, ledger } = this.#troubles;
    await post.announce(mail, requests.current ?? ledger.current);
    if (ledger.current !== undefined) return;
    await this.#each(async (steward) => {
      const { pool, entry } = steward;
      const { task } = entry;
      const isDeleted = task?.ask.action === "delete" && task.result?.kind === "done" && task.ask.seq === entry.seq;
      if (!isDeleted || mail.get(messages.receiptSlot(pool)) !== task.ask.id) {
        return post.publish(mail, pool, steward.report());
      }
      const mailbox = await post.mailbox();
      await mailbox.put(mail, messages.askSlot(pool), undefined);
      await mailbox.put(mail, messages.reportSlot(pool), undefined);
      await mailbox.put(mail, messages.receiptSlot(pool), undefined);
      steward.forget();
    });
    await this.#relayOrder(mail);
  }

  async #relayOrder(mail: Mail): Promise<void> {
    const order = mail.get(messages.ORDER);
    this.#orderReply ??= mail.get(messages.ORDER_REPLY);
    if (order && order.id !== this.#orderReply?.id) {
      const isMeant = (pool: string): boolean => openTask(this.#ledger.get(pool))?.ask.id === order.jobs[pool];
      const pools = Object.keys(order.jobs).filter(isMeant);
      const failing = (error: unknown): Answer[] =>
        pools.map((pool) => ({ pool, effect: "idle", text: `Pool ${pool} got no order: ${messageOf(error)}` }));
      const answers = pools.length > 0 ? await this.#parts.giveOrder({ ...order, pools }).catch(failing) : [];
      for (const { text } of answers) this.#parts.log("info", `${order.by}: ${text}`);
      this.#orderReply = { format: messages.CHANNEL_FORMAT, id: order.id, answers };
    }
    await (await this.#parts.post.mailbox()).put(mail, messages.ORDER_REPLY, order && this.#orderReply);
  }

  #measure(): void {
    const { metrics, lease } = this.#parts;
    const { reading, requests, ledger, looking, reporting } = this.#troubles;
    const isAny = (...troubles: Trouble[]): boolean => troubles.some(({ current }) => current !== undefined);
    metrics.setTrouble("kubernetes", isAny(ledger) || lease.state() !== "held");
    metrics.setTrouble("openstack", isAny(reading, reporting));
    metrics.setTrouble("requests", isAny(requests, looking));
    metrics.sawPools(
      this.#stewards.map(({ pool, entry, progress }) => ({
        pool,
        progress,
        isUnderWay: openTask(entry) !== undefined,
        hasFailed: (entry.task?.result?.kind ?? "done") !== "done",
      })),
    );
  }
}
