import { asSentence } from "../../lib/text.ts";
import { ConfigError, type Problem, problemOf } from "../../lib/errors.ts";
import type { ProgressObserver, Outcome } from "../../engine/goal.ts";
import type { Clock } from "../../engine/ports.ts";
import { type GuardApi, guardNameOf, type GuardRequest, ON_DELETE_VARIABLE } from "../../service/index.ts";
import type { NodeDisruption } from "./ledger.ts";
import type { HeatRequest } from "./request.ts";
import { backoffMs } from "../../lib/backoff.ts";
import { hooksSchema } from "../../config/schema/hooks-section.ts";

const MAX_BACKOFF_MS = 120_000;
/**
 * A drain that starts after the deadline gets this long. The stack is about to fail, or its cloud has a longer default
 * timeout.
 */
const PAST_DEADLINE_TIMEOUT_MS = 120_000;

interface DrainAttempt {
  state: "running" | "done" | "failed";
  /** What it waits for, or why it failed. */
  blockedReason: string | undefined;
  /** This changes when the drain gets further or meets something new, and not as time passes. */
  stage: string;
  failures: number;
  retryAt: number;
}

function errorOf(outcome: Outcome): Problem | undefined {
  if (outcome.kind === "done") return undefined;
  return outcome.kind === "refused" ? new ConfigError(outcome.fieldErrors) : outcome;
}

/** This runs one drain on the engine for each server, in the background of the watcher's polls. */
export class DrainManager {
  readonly #request: HeatRequest;
  readonly #guards: GuardApi;
  readonly #clock: Clock;
  readonly #onEnd: () => void;
  readonly #attempts = new Map<string, DrainAttempt>();

  constructor(request: HeatRequest, guards: GuardApi, clock: Clock, onEnd: () => void) {
    this.#request = request;
    this.#guards = guards;
    this.#clock = clock;
    this.#onEnd = onEnd;
  }

  get running(): number {
    return [...this.#attempts.values()].filter(({ state }) => state === "running").length;
  }

  get(serverId: string): Readonly<Pick<DrainAttempt, "state" | "blockedReason" | "stage">> | undefined {
    return this.#attempts.get(serverId);
  }

  guardOf(serverId: string): string {
    return guardNameOf(this.#requestFor(serverId));
  }

  /** Starts the drain, or tries it again if that is due. It stops by itself when the stack times out. */
  ensureDrain(disruption: NodeDisruption, deadline: number): void {
    const last = this.#attempts.get(disruption.serverId);
    if (last && (last.state !== "failed" || this.#clock.now() < last.retryAt)) return;
    const attempt: DrainAttempt = {
      blockedReason: undefined,
      stage: "new",
      failures: 0,
      retryAt: 0,
      ...last,
      state: "running",
    };
    this.#attempts.set(disruption.serverId, attempt);
    const { observer, signal } = this.#request;
    const request = this.#requestFor(disruption.serverId);
    const leftMs = deadline - this.#clock.now();
    const rollout = { ...request.settings.rollout, maxRunTime: leftMs > 0 ? leftMs : PAST_DEADLINE_TIMEOUT_MS };
    const drainObserver: ProgressObserver = {
      notice: (level, text, reason) => observer.notice(level, text, reason),
      progress: (progress) => {
        attempt.blockedReason = progress.waitingFor[0] ?? attempt.blockedReason;
        attempt.stage = `${progress.phase} ${progress.podsLeft} ${progress.waitingFor.length}`;
        observer.progress(progress);
      },
    };
    void this.#guards
      .drain({ ...request, settings: { ...request.settings, rollout } }, drainObserver, signal)
      .then(errorOf, problemOf)
      .then((error) => this.#recordResult(disruption, attempt, error));
  }

  forget(serverId: string): void {
    this.#attempts.delete(serverId);
  }

  /** Removes the drain's taints and annotations, and the cordon if the drain set it. */
  async undo({ serverId }: NodeDisruption): Promise<void> {
    const request = this.#requestFor(serverId);
    const quiet: ProgressObserver = { notice: () => undefined, progress: () => undefined };
    await this.#guards.undoDrain(
      { ...request, settings: { ...request.settings, hooks: hooksSchema.parse({}) } },
      quiet,
      this.#request.signal,
    );
    this.forget(serverId);
  }

  #recordResult(disruption: NodeDisruption, attempt: DrainAttempt, error: Problem | undefined): void {
    const { observer, settings, signal } = this.#request;
    if (signal.aborted) return;
    attempt.state = error === undefined ? "done" : "failed";
    attempt.blockedReason = error?.message;
    attempt.stage = attempt.state;
    if (error !== undefined) {
      attempt.retryAt =
        this.#clock.now() + backoffMs({ firstMs: settings.pollInterval, maxMs: MAX_BACKOFF_MS }, attempt.failures++);
      observer.notice(
        "warning",
        `Node ${disruption.node} is not drained, so its hook stays and the drain will be tried again: ${asSentence(error.message)} ` +
          'Under Heat, only "openstack stack hook clear" lets a server go undrained.',
        error.reason,
      );
    }
    this.#onEnd();
  }

  #requestFor(id: string): GuardRequest {
    const { access, env, cwd, settings } = this.#request;
    return {
      // If the cluster were named, the engine would wait for the very update that waits for the drain.
      access: { ...access, cluster: "" },
      // The variable would let a drain end as done with its pods still there.
      env: { ...env, [ON_DELETE_VARIABLE]: undefined },
      cwd,
      target: { kind: "server", id },
      settings: settings.drain,
      // The watcher knows whether Heat will stop a master at all, and reads etcd just before it clears the hook.
      callerChecksControlPlane: true,
    };
  }
}
