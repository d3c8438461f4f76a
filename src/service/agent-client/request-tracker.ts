/** One request to the agent, from posting it to its outcome. */
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { waitingProgress } from "../../engine/decide/progress.ts";
import { RolloutError } from "../../lib/errors.ts";
import type { ProgressObserver, Outcome, Progress } from "../../engine/goal.ts";
import type { Reason } from "../../lib/reasons.ts";
import { formatDuration } from "../../lib/text.ts";
import type { AgentSpec } from "../../config/schema/agent.ts";
import { encryptRequest } from "../../clients/mailbox/encryption.ts";
import { encodedItemCount } from "../../clients/mailbox/encoding.ts";
import type { MailboxSnapshot } from "../../clients/mailbox/mailbox.ts";
import {
  type AgentRequest,
  requestSlot,
  HEARTBEAT_SLOT,
  CHANNEL_FORMAT,
  type AgentJob,
  parseReportedJournal,
  receiptSlot,
  reportSlot,
  type AgentResult,
} from "../../clients/mailbox/messages.ts";
import { describeHold, isHoldReason } from "../../engine/model/holds.ts";
import type { MailboxClient } from "./mailbox-client.ts";
import * as requestState from "./request-state.ts";

const MAX_REQUEST_ITEMS = 24;
const DEFAULT_REASONS = { rolledBack: "RolledBack", stopped: "Interrupted" } as const;

export interface AgentRequestOptions extends AgentSpec, Omit<AgentRequest, "format" | "id" | "seq"> {
  readonly cluster: string;
  readonly pool: string;
  readonly returnsWhenHeld?: boolean | undefined;
}

/** The agent never took the request up, so nothing was changed. */
export class NoAnswerError extends RolloutError {}

const refusal = (reason: Reason, path: string, message: string): Outcome => ({
  kind: "refused",
  fieldErrors: [{ path, message, reason }],
});

function encryptIfSupported(request: AgentRequest, snapshot: MailboxSnapshot): AgentRequest {
  const key = snapshot.get(HEARTBEAT_SLOT)?.key;
  return key === undefined ? request : encryptRequest(request, key);
}

export class AgentRequestTracker {
  readonly #options: AgentRequestOptions;
  readonly #client: MailboxClient;
  readonly #observer: ProgressObserver;
  readonly #shownNotices = new Set<string>();
  #shown: Progress | undefined;
  #isAccepted = false;
  /** The agent has been seen to write since this began. */
  #isAlive = false;

  constructor(options: AgentRequestOptions, client: MailboxClient, observer: ProgressObserver) {
    this.#options = options;
    this.#client = client;
    this.#observer = observer;
  }

  async run(): Promise<Outcome> {
    const { pool, action, owner, settings, imageId, isControlPlane, followers } = this.#options;
    const snapshot = await this.#findAgent();
    const heartbeat = snapshot.get(HEARTBEAT_SLOT);
    const fieldError = heartbeat && requestState.agentCompatibilityError(heartbeat, pool);
    if (fieldError) return { kind: "refused", fieldErrors: [fieldError] };
    const [seq, job] = [requestState.lastSeq(snapshot, pool), this.#jobToFollow(snapshot)];
    const request: AgentRequest = {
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
    if (job) return this.#follow({ ...request, id: job.id, seq }, snapshot);
    if (encodedItemCount(encryptIfSupported(request, snapshot)) > MAX_REQUEST_ITEMS) {
      return refusal(
        "MailboxUnavailable",
        "agent",
        "the pool's settings are too long for a server's metadata. Shorten its labels and rules.",
      );
    }
    const failure = requestState.unacknowledgedFailure(snapshot, pool);
    // The failure's next step is left out, because this request is that step.
    if (failure) this.#observer.notice("warning", failure.message, failure.reason);
    return this.#follow(request, snapshot);
  }

  async #findAgent(): Promise<MailboxSnapshot> {
    const { clock } = this.#client;
    for (const deadline = clock.now() + this.#options.timeout; ;) {
      const snapshot = await this.#client.read();
      if (snapshot) return snapshot;
      if (clock.now() >= deadline)
        throw new NoAnswerError(
          "WaitingForAgent",
          this.#client.lastError ?? requestState.noAgentMessage(this.#options.cluster),
        );
      this.#show(waitingProgress("WaitingForAgent", "Waiting for the cluster's agent to make itself known."));
      await this.#client.waitForNextPoll(undefined);
    }
  }

  /** Returns an earlier run's job with the same settings, if it is under way or nobody has been told how it ended. */
  #jobToFollow(snapshot: MailboxSnapshot): AgentJob | undefined {
    const { pool, action, settings, owner } = this.#options;
    const job = requestState.jobFor(snapshot, pool, action, settings);
    if (job?.ownerId !== owner.id) return undefined;
    if (!job.result) return job;
    if (action === "delete" || snapshot.get(receiptSlot(pool)) === job.id) return undefined;
    const view = snapshot.get(reportSlot(pool))?.view;
    return job.result.kind !== "done" || (view?.upToDate && view.drift.length === 0) ? job : undefined;
  }

  async #follow(request: AgentRequest, first: MailboxSnapshot): Promise<Outcome> {
    const { pool, timeout } = this.#options;
    const { clock } = this.#client;
    let [latest, lastUpdateAt] = [first, clock.now()];
    for (let snapshot: MailboxSnapshot | undefined = first; ; snapshot = await this.#client.read()) {
      if (snapshot) {
        const hasUpdate = [HEARTBEAT_SLOT, reportSlot(pool)].some(
          ({ name }) => snapshot.items[`${name}:0`] !== latest.items[`${name}:0`],
        );
        this.#isAlive ||= hasUpdate;
        const outcome = await this.#step(request, (latest = snapshot));
        if (outcome) return outcome;
        if (hasUpdate && this.#isAccepted) lastUpdateAt = clock.now();
      }
      const timeoutMs = this.#isAccepted ? requestState.heartbeatTimeout(latest.get(HEARTBEAT_SLOT), timeout) : timeout;
      if (clock.now() - lastUpdateAt >= timeoutMs) {
        if (this.#isAccepted) return this.#timeoutOutcome(latest, timeoutMs);
        await this.#withdraw(request, latest);
        [this.#isAccepted, lastUpdateAt] = [true, clock.now()];
      }
      await this.#client.waitForNextPoll(latest);
    }
  }

  async #step(request: AgentRequest, snapshot: MailboxSnapshot): Promise<Outcome | undefined> {
    const { pool } = this.#options;
    const state = requestState.requestStateOf(snapshot, pool, request);
    switch (state.kind) {
      case "replied":
        return state.result.kind === "done"
          ? { kind: "done", journal: undefined, nodes: [] }
          : this.#outcome(state.result, snapshot);
      case "job":
        return this.#relay(state.job, snapshot);
      case "superseded": {
        const message = `Another run has given the agent a newer request for pool ${pool}. Let it end, then try again.`;
        return this.#isAccepted
          ? this.#outcome({ kind: "stopped", reason: "Interrupted", message }, snapshot)
          : refusal("ConcurrentChange", "", message);
      }
      case "unanswered":
        if (this.#isAccepted) return undefined;
        if (!state.isPosted) await this.#client.put(snapshot, requestSlot(pool), encryptIfSupported(request, snapshot));
        this.#show(waitingProgress("WaitingForAgent", "Waiting for the agent to take the request up."));
        return undefined;
    }
  }

  async #relay(
    { id, accepted, progress, notices, result }: AgentJob,
    snapshot: MailboxSnapshot,
  ): Promise<Outcome | undefined> {
    const { pool, wait, timeout } = this.#options;
    this.#isAccepted = true;
    for (const { level, text, reason } of notices) {
      if (!this.#shownNotices.has(text)) this.#observer.notice(level, text, reason);
      this.#shownNotices.add(text);
    }
    if (result) {
      await this.#client.put(snapshot, receiptSlot(pool), id);
      return this.#outcome(result, snapshot);
    }
    if (progress) this.#show(progress);
    const heartbeat = snapshot.get(HEARTBEAT_SLOT);
    const isResponsive =
      this.#isAlive || (heartbeat && !requestState.isHeartbeatStale(heartbeat, this.#client.clock.now(), timeout));
    if (!accepted || !isResponsive) return undefined;
    if (wait) return progress && this.#heldOutcome(progress, snapshot);
    this.#observer.notice(
      "info",
      `The agent is rolling pool ${pool}. "node-rollout status" follows it, and a later update reports how it ended.`,
    );
    return { kind: "done", ...this.#observedPool(snapshot), underWay: true };
  }

  /** The agent queues a pool behind its held dependency, so that wait counts as a hold too. */
  #heldOutcome({ waitingFor, waitReasons = [] }: Progress, snapshot: MailboxSnapshot): Outcome | undefined {
    const [[text], [reason]] = [waitingFor, waitReasons];
    const isAnyPoolHeld = snapshot
      .get(HEARTBEAT_SLOT)
      ?.pools.some((pool) => snapshot.get(reportSlot(pool))?.job?.progress?.waitReasons?.some(isHoldReason));
    const isHeld = waitReasons.every(
      (each) => isHoldReason(each) || (each === "WaitingForDependency" && isAnyPoolHeld),
    );
    if (!this.#options.returnsWhenHeld || !isHeld || text === undefined || reason === undefined) return undefined;
    const message = `${describeHold(this.#options.pool, text)} The agent goes on by itself, and a later update reports how it ended.`;
    return { kind: "held", reason, message, ...this.#observedPool(snapshot) };
  }

  #timeoutOutcome(snapshot: MailboxSnapshot, timeoutMs: number): Outcome {
    const message =
      `The agent has been silent for ${formatDuration(timeoutMs)}. ${this.#cause(snapshot)}\n` +
      `It goes on with pool ${this.#options.pool} once it is back.`;
    return this.#outcome({ kind: "stopped", reason: "WaitingForAgent", message, next: "rerun" }, snapshot);
  }

  /**
   * A request that stayed in the mailbox would start a rollout at a time that nobody chose. This throws, unless the
   * agent has answered after all.
   */
  async #withdraw(request: AgentRequest, snapshot: MailboxSnapshot): Promise<void> {
    const { pool, timeout } = this.#options;
    const cause = this.#cause(snapshot);
    const isAnswered = (seen: MailboxSnapshot | undefined): boolean =>
      seen !== undefined && requestState.requestStateOf(seen, pool, request).kind !== "unanswered";
    const before = await this.#client.read();
    if (isAnswered(before)) return;
    if (before?.get(requestSlot(pool))?.id === request.id) await this.#client.put(before, requestSlot(pool), undefined);
    // The agent starts only once it sees its answer beside the request, so a read that shows neither proves that it
    // will not start.
    const after = await this.#client.read();
    if (isAnswered(after)) return;
    const withdrawal =
      after && after.get(requestSlot(pool))?.id !== request.id ? "so it is withdrawn" : "and it could not be withdrawn";
    throw new NoAnswerError(
      "WaitingForAgent",
      `The agent has not taken up the request for pool ${pool} in ${formatDuration(timeout)}, ${withdrawal}. ${cause}`,
    );
  }

  #cause(snapshot: MailboxSnapshot): string {
    return this.#client.lastError ?? snapshot.get(HEARTBEAT_SLOT)?.trouble ?? requestState.CHECK_AGENT_ADVICE;
  }

  #outcome(result: AgentResult, snapshot: MailboxSnapshot): Outcome {
    if (result.kind === "refused") return { kind: "refused", fieldErrors: result.faults };
    if (result.kind === "done") return { ...result, ...this.#observedPool(snapshot) };
    // An agent of release 0.1.0 sends no reason code.
    const failure = { ...result, reason: result.reason ?? DEFAULT_REASONS[result.kind] };
    return { ...failure, ...this.#observedPool(snapshot) };
  }

  #observedPool(snapshot: MailboxSnapshot): Pick<Extract<Outcome, { kind: "done" }>, "journal" | "nodes"> {
    const view = snapshot.get(reportSlot(this.#options.pool))?.view;
    return { journal: parseReportedJournal(this.#options.pool, view), nodes: view?.nodes ?? [] };
  }

  #show(progress: Progress): void {
    if (!isDeepStrictEqual(progress, this.#shown)) this.#observer.progress(progress);
    this.#shown = progress;
  }
}
