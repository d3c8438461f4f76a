import { asSentence } from "../../lib/text.ts";
import { ConfigError, type Problem, problemOf } from "../../lib/errors.ts";
import { NOOP_OBSERVER, type ProgressObserver, type Outcome } from "../../engine/goal.ts";
import type { Member } from "../../engine/model/cloud.ts";
import type { Clock } from "../../engine/ports.ts";
import { type GuardApi, guardNameOf, type GuardRequest, ON_DELETE_VARIABLE } from "../../service/index.ts";
import type { WatchRequest } from "./request.ts";
import { backoffMs } from "../../lib/backoff.ts";
import type { Reason } from "../../lib/reasons.ts";
import { hooksSchema } from "../../config/schema/hooks-section.ts";

const MAX_BACKOFF_MS = 120_000;
/**
 * A drain that starts after the deadline gets this long. The stack is about to fail, or its cloud has a longer default
 * timeout.
 */
const PAST_DEADLINE_TIMEOUT_MS = 120_000;

export interface DrainTarget {
  readonly serverId: string;
  readonly node: string;
  /** Without this, the server is read from OpenStack. */
  readonly server?: Member;
}

export interface DrainStatus {
  state: "running" | "done" | "failed";
  /** What it waits for, or why it failed. */
  blockedReason: string | undefined;
  /** This changes when the drain gets further or meets something new, and not as time passes. */
  stage: string;
  /** These are all the causes of the last failure, since a refusal may have several. */
  failureReasons: readonly Reason[];
  retryAt: number;
}

interface DrainAttempt extends DrainStatus {
  failures: number;
  readonly cancellation: AbortController;
}

export interface DrainManagerOptions {
  readonly guards: GuardApi;
  readonly clock: Clock;
  readonly onEnd: () => void;
  /** This sentence ends the warning about a failed drain. It says how to let the server go all the same. */
  readonly wayOut: string;
}

function errorOf(outcome: Outcome): Problem | undefined {
  if (outcome.kind === "done") return undefined;
  return outcome.kind === "refused" ? new ConfigError(outcome.fieldErrors) : outcome;
}

const reasonsOf = (error: Problem): Reason[] =>
  error instanceof ConfigError ? error.fieldErrors.map(({ reason = "InvalidConfig" }) => reason) : [error.reason];

/** This runs one drain on the engine for each server, in the background of a watcher's polls. */
export class DrainManager {
  readonly #request: WatchRequest;
  readonly #options: DrainManagerOptions;
  readonly #attempts = new Map<string, DrainAttempt>();

  constructor(request: WatchRequest, options: DrainManagerOptions) {
    this.#request = request;
    this.#options = options;
  }

  get running(): number {
    return [...this.#attempts.values()].filter(({ state }) => state === "running").length;
  }

  get(serverId: string): Readonly<DrainStatus> | undefined {
    return this.#attempts.get(serverId);
  }

  guardOf(serverId: string): string {
    return guardNameOf(this.#requestFor(serverId));
  }

  /** Starts the drain, or tries it again if that is due. It stops by itself at the deadline. */
  ensureDrain(target: DrainTarget, deadline?: number): void {
    const { guards, clock } = this.#options;
    const last = this.#attempts.get(target.serverId);
    if (last && (last.state !== "failed" || clock.now() < last.retryAt)) return;
    const attempt: DrainAttempt = {
      blockedReason: undefined,
      stage: "new",
      failureReasons: [],
      failures: 0,
      retryAt: 0,
      cancellation: new AbortController(),
      ...last,
      state: "running",
    };
    this.#attempts.set(target.serverId, attempt);
    const { observer, settings } = this.#request;
    const signal = AbortSignal.any([this.#request.signal, attempt.cancellation.signal]);
    const rollout = {
      ...settings.drain.rollout,
      ...(deadline !== undefined && { maxRunTime: this.#timeUntil(deadline) }),
    };
    const request = {
      ...this.#requestFor(target.serverId),
      knownServer: target.server,
      settings: { ...settings.drain, rollout },
    };
    const drainObserver: ProgressObserver = {
      notice: (level, text, reason) => observer.notice(level, text, reason),
      progress: (progress) => {
        attempt.blockedReason = progress.waitingFor[0] ?? attempt.blockedReason;
        attempt.stage = `${progress.phase} ${progress.podsLeft} ${progress.waitingFor.length}`;
        observer.progress(progress);
      },
    };
    void guards
      .drain(request, drainObserver, signal)
      .then(errorOf, problemOf)
      .then((error) => (signal.aborted ? undefined : this.#recordResult(target, attempt, error)));
  }

  forget(serverId: string): void {
    this.#attempts.delete(serverId);
  }

  /** Forgets the drain, and stops it if it runs or waits for the cluster's lock. */
  cancel(serverId: string): void {
    this.#attempts.get(serverId)?.cancellation.abort();
    this.forget(serverId);
  }

  /** Removes the drain's taints and annotations, and the cordon if the drain set it. */
  async undo({ serverId }: DrainTarget): Promise<void> {
    const request = this.#requestFor(serverId);
    await this.#options.guards.undoDrain(
      { ...request, settings: { ...request.settings, hooks: hooksSchema.parse({}) } },
      NOOP_OBSERVER,
      this.#request.signal,
    );
    this.forget(serverId);
  }

  #timeUntil(deadline: number): number {
    const leftMs = deadline - this.#options.clock.now();
    return leftMs > 0 ? leftMs : PAST_DEADLINE_TIMEOUT_MS;
  }

  #recordResult({ node }: DrainTarget, attempt: DrainAttempt, error: Problem | undefined): void {
    const { observer, settings } = this.#request;
    const { clock, wayOut, onEnd } = this.#options;
    attempt.state = error === undefined ? "done" : "failed";
    attempt.blockedReason = error?.message;
    attempt.stage = attempt.state;
    if (error !== undefined) {
      attempt.failureReasons = reasonsOf(error);
      attempt.retryAt =
        clock.now() + backoffMs({ firstMs: settings.pollInterval, maxMs: MAX_BACKOFF_MS }, attempt.failures++);
      observer.notice(
        "warning",
        `Node ${node} is not drained, so its hook stays and the drain will be tried again: ${asSentence(error.message)} ${wayOut}`,
        error.reason,
      );
    }
    onEnd();
  }

  #requestFor(id: string): GuardRequest {
    const { access, env, cwd, settings } = this.#request;
    return {
      // If the cluster were named, the engine would wait for the very update that waits for the drain.
      access: { ...access, cluster: "" },
      // The variable would let a drain end as done with its pods still there.
      env: { ...env, [ON_DELETE_VARIABLE]: undefined },
      cannotBeForced: true,
      cwd,
      target: { kind: "server", id },
      settings: settings.drain,
      // The Heat watcher reads etcd just before it clears a hook. Under Cluster API, the control plane provider does.
      callerChecksControlPlane: true,
    };
  }
}
