/** One request to the agent, from posting it to its outcome. */
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import prettyMs from "pretty-ms";
import { waitingProgress } from "../../engine/decide/progress.ts";
import { RolloutError } from "../../lib/errors.ts";
import type { Observer, Outcome, Progress } from "../../engine/goal.ts";
import type { AgentSpec } from "../../config/schema/agent.ts";
import { encryptAsk } from "../channel/encryption.ts";
import { itemsFor } from "../channel/encoding.ts";
import type { Mail } from "../channel/mailbox.ts";
import {
  type Ask,
  askSlot,
  CARD,
  CHANNEL_FORMAT,
  type Job,
  journalIn,
  receiptSlot,
  reportSlot,
  type Result,
} from "../channel/messages.ts";
import type { Line } from "./mailbox-client.ts";
import * as reading from "./request-state.ts";

const MOST_ASK_ITEMS = 24;

export interface Wish extends AgentSpec, Omit<Ask, "format" | "id" | "seq"> {
  readonly cluster: string;
  readonly pool: string;
}

/** The agent never took the request up, so nothing was changed. */
export class NoAnswerError extends RolloutError {}

const refusal = (path: string, message: string): Outcome => ({ kind: "refused", faults: [{ path, message }] });

function asPosted(ask: Ask, mail: Mail): Ask {
  const key = mail.get(CARD)?.key;
  return key === undefined ? ask : encryptAsk(ask, key);
}

export class Errand {
  readonly #wish: Wish;
  readonly #line: Line;
  readonly #observer: Observer;
  readonly #said = new Set<string>();
  #shown: Progress | undefined;
  #isTaken = false;
  /** The agent has been seen to write since this began. */
  #isAlive = false;

  constructor(wish: Wish, line: Line, observer: Observer) {
    this.#wish = wish;
    this.#line = line;
    this.#observer = observer;
  }

  async run(): Promise<Outcome> {
    const { pool, action, owner, settings, imageId, isControlPlane, followers } = this.#wish;
    const mail = await this.#findAgent();
    const card = mail.get(CARD);
    const fault = card && reading.cardFault(card, pool);
    if (fault) return { kind: "refused", faults: [fault] };
    const [seq, job] = [reading.lastSeq(mail, pool), this.#jobToFollow(mail)];
    const ask: Ask = {
      format: CHANNEL_FORMAT,
      id: randomUUID(),
      seq: seq + 1,
      action,
      owner,
      settings,
      imageId,
      isControlPlane,
      followers,
    };
    if (job) return this.#follow({ ...ask, id: job.id, seq }, mail);
    if (itemsFor(asPosted(ask, mail)) > MOST_ASK_ITEMS) {
      return refusal(
        "agent",
        "the pool's settings are too long for a server's metadata. Shorten its labels and rules.",
      );
    }
    const failure = reading.untoldFailure(mail, pool);
    if (failure) this.#observer.notice("warning", failure);
    return this.#follow(ask, mail);
  }

  async #findAgent(): Promise<Mail> {
    const { clock } = this.#line;
    for (const deadline = clock.now() + this.#wish.timeout; ;) {
      const mail = await this.#line.read();
      if (mail) return mail;
      if (clock.now() >= deadline) throw new NoAnswerError(this.#line.trouble ?? reading.noAgent(this.#wish.cluster));
      this.#show(waitingProgress("Waiting for the cluster's agent to make itself known."));
      await this.#line.rest(undefined);
    }
  }

  /** What an earlier run asked for in the same words, if it is under way or its end is still news. */
  #jobToFollow(mail: Mail): Job | undefined {
    const { pool, action, settings, owner } = this.#wish;
    const job = reading.jobFor(mail, pool, action, settings);
    if (job?.ownerId !== owner.id) return undefined;
    if (!job.result) return job;
    if (action === "delete" || mail.get(receiptSlot(pool)) === job.id) return undefined;
    const view = mail.get(reportSlot(pool))?.view;
    return job.result.kind !== "done" || (view?.upToDate && view.drift.length === 0) ? job : undefined;
  }

  async #follow(ask: Ask, first: Mail): Promise<Outcome> {
    const { pool, timeout } = this.#wish;
    const { clock } = this.#line;
    let [latest, heardAt] = [first, clock.now()];
    for (let mail: Mail | undefined = first; ; mail = await this.#line.read()) {
      if (mail) {
        const isHeard = [CARD, reportSlot(pool)].some(
          ({ name }) => mail.items[`${name}:0`] !== latest.items[`${name}:0`],
        );
        this.#isAlive ||= isHeard;
        const outcome = await this.#step(ask, (latest = mail));
        if (outcome) return outcome;
        if (isHeard && this.#isTaken) heardAt = clock.now();
      }
      const patience = this.#isTaken ? reading.patienceFor(latest.get(CARD), timeout) : timeout;
      if (clock.now() - heardAt >= patience) {
        if (this.#isTaken) return this.#silence(latest, patience);
        await this.#withdraw(ask, latest);
        [this.#isTaken, heardAt] = [true, clock.now()];
      }
      await this.#line.rest(latest);
    }
  }

  async #step(ask: Ask, mail: Mail): Promise<Outcome | undefined> {
    const { pool } = this.#wish;
    const standing = reading.standingOf(mail, pool, ask);
    switch (standing.kind) {
      case "replied":
        return standing.result.kind === "done"
          ? { kind: "done", journal: undefined, nodes: [] }
          : this.#outcome(standing.result, mail);
      case "job":
        return this.#relay(standing.job, mail);
      case "superseded": {
        const message = `Another run has given the agent a newer request for pool ${pool}. Let it end, then try again.`;
        return this.#isTaken ? this.#outcome({ kind: "stopped", message }, mail) : refusal("", message);
      }
      case "unanswered":
        if (this.#isTaken) return undefined;
        if (!standing.isPosted) await this.#line.put(mail, askSlot(pool), asPosted(ask, mail));
        this.#show(waitingProgress("Waiting for the agent to take the request up."));
        return undefined;
    }
  }

  async #relay({ id, accepted, progress, notices, result }: Job, mail: Mail): Promise<Outcome | undefined> {
    const { pool, wait, timeout } = this.#wish;
    this.#isTaken = true;
    for (const { level, text } of notices) {
      if (!this.#said.has(text)) this.#observer.notice(level, text);
      this.#said.add(text);
    }
    if (result) {
      await this.#line.put(mail, receiptSlot(pool), id);
      return this.#outcome(result, mail);
    }
    if (progress) this.#show(progress);
    const card = mail.get(CARD);
    const isThere = this.#isAlive || (card && !reading.looksSilent(card, this.#line.clock.now(), timeout));
    if (wait || !accepted || !isThere) return undefined;
    this.#observer.notice(
      "info",
      `The agent is rolling pool ${pool}. "node-rollout status" follows it, and a later update reports how it ended.`,
    );
    return { kind: "done", ...this.#sight(mail), underWay: true };
  }

  #silence(mail: Mail, patience: number): Outcome {
    const message =
      `The agent has been silent for ${prettyMs(patience)}. ${this.#cause(mail)}\n` +
      `It goes on with pool ${this.#wish.pool} once it is back; run "pulumi up" to follow it.`;
    return this.#outcome({ kind: "stopped", message }, mail);
  }

  /** Left there, it would start a rollout at a time that nobody chose. Returns only if the agent has answered after all. */
  async #withdraw(ask: Ask, mail: Mail): Promise<void> {
    const { pool, timeout } = this.#wish;
    const cause = this.#cause(mail);
    const isAnswered = (seen: Mail | undefined): boolean =>
      seen !== undefined && reading.standingOf(seen, pool, ask).kind !== "unanswered";
    const before = await this.#line.read();
    if (isAnswered(before)) return;
    if (before?.get(askSlot(pool))?.id === ask.id) await this.#line.put(before, askSlot(pool), undefined);
    // The agent starts only on seeing its answer beside the request, so a read with neither settles it.
    const after = await this.#line.read();
    if (isAnswered(after)) return;
    const fate =
      after && after.get(askSlot(pool))?.id !== ask.id ? "so it is withdrawn" : "and it could not be withdrawn";
    throw new NoAnswerError(
      `The agent has not taken up the request for pool ${pool} in ${prettyMs(timeout)}, ${fate}. ${cause}`,
    );
  }

  #cause(mail: Mail): string {
    return this.#line.trouble ?? mail.get(CARD)?.trouble ?? reading.LOOK_AT_AGENT;
  }

  #outcome(result: Result, mail: Mail): Outcome {
    return result.kind === "refused" ? result : { ...result, ...this.#sight(mail) };
  }

  #sight(mail: Mail): Pick<Extract<Outcome, { kind: "done" }>, "journal" | "nodes"> {
    const view = mail.get(reportSlot(this.#wish.pool))?.view;
    return { journal: journalIn(this.#wish.pool, view), nodes: view?.nodes ?? [] };
  }

  #show(progress: Progress): void {
    if (!isDeepStrictEqual(progress, this.#shown)) this.#observer.progress(progress);
    this.#shown = progress;
  }
}
