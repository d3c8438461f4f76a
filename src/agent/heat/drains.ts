import { sentence } from "../../lib/text.ts";
import { ConfigError, messageOf } from "../../lib/errors.ts";
import type { Observer, Outcome } from "../../engine/goal.ts";
import type { Clock } from "../../engine/ports.ts";
import { hooksSchema } from "../../config/schema/hooks.ts";
import { guardNameOf, type GuardRequest, type Guards } from "../../service/drain/requests.ts";
import { ON_DELETE_VARIABLE } from "../../service/delete/on-delete.ts";
import type { Turn } from "./ledger.ts";
import type { HeatRequest } from "./request.ts";

const SLOWEST_RETRY_MS = 120_000;
/** For a try past the deadline: the stack is about to fail, or its cloud has a longer default timeout. */
const OVERTIME_MS = 120_000;

interface Attempt {
  state: "running" | "done" | "failed";
  /** What it waits for, or why it failed. */
  holder: string | undefined;
  failures: number;
  retryAt: number;
}

function troubleOf(outcome: Outcome): string | undefined {
  if (outcome.kind === "done") return undefined;
  return outcome.kind === "refused" ? new ConfigError(outcome.faults).message : outcome.message;
}

/** The engine's drains, one for each server, which run beside the watcher's looks. */
export class Drains {
  readonly #request: HeatRequest;
  readonly #guards: Guards;
  readonly #clock: Clock;
  readonly #onEnd: () => void;
  readonly #attempts = new Map<string, Attempt>();

  constructor(request: HeatRequest, guards: Guards, clock: Clock, onEnd: () => void) {
    this.#request = request;
    this.#guards = guards;
    this.#clock = clock;
    this.#onEnd = onEnd;
  }

  get running(): number {
    return [...this.#attempts.values()].filter(({ state }) => state === "running").length;
  }

  of(serverId: string): Readonly<Pick<Attempt, "state" | "holder">> | undefined {
    return this.#attempts.get(serverId);
  }

  guardOf(serverId: string): string {
    return guardNameOf(this.#requestFor(serverId));
  }

  /** Starts the drain, or tries it again if that is due. It stops by itself when the stack times out. */
  pursue(turn: Turn, deadline: number): void {
    const last = this.#attempts.get(turn.serverId);
    if (last && (last.state !== "failed" || this.#clock.now() < last.retryAt)) return;
    const attempt: Attempt = { holder: undefined, failures: 0, retryAt: 0, ...last, state: "running" };
    this.#attempts.set(turn.serverId, attempt);
    const { observer } = this.#request;
    const request = this.#requestFor(turn.serverId);
    const leftMs = deadline - this.#clock.now();
    const rollout = { ...request.settings.rollout, maxRunTime: leftMs > 0 ? leftMs : OVERTIME_MS };
    const follower: Observer = {
      notice: (level, text) => observer.notice(level, text),
      progress: (progress) => {
        attempt.holder = progress.waitingFor[0] ?? attempt.holder;
        observer.progress(progress);
      },
    };
    void this.#guards
      .drain({ ...request, settings: { ...request.settings, rollout } }, follower)
      .then(troubleOf, messageOf)
      .then((trouble) => this.#conclude(turn, attempt, trouble));
  }

  forget(serverId: string): void {
    this.#attempts.delete(serverId);
  }

  /** Takes off the marks of the drain, and the cordon if that is ours. */
  async undo({ serverId }: Turn): Promise<void> {
    const request = this.#requestFor(serverId);
    const quiet: Observer = { notice: () => undefined, progress: () => undefined };
    await this.#guards.release({ ...request, settings: { ...request.settings, hooks: hooksSchema.parse({}) } }, quiet);
    this.forget(serverId);
  }

  #conclude(turn: Turn, attempt: Attempt, trouble: string | undefined): void {
    const { observer, settings, signal } = this.#request;
    if (signal.aborted) return;
    attempt.state = trouble === undefined ? "done" : "failed";
    attempt.holder = trouble;
    if (trouble !== undefined) {
      attempt.retryAt = this.#clock.now() + Math.min(SLOWEST_RETRY_MS, settings.pollInterval * 2 ** attempt.failures++);
      observer.notice(
        "warning",
        `Node ${turn.node} is not drained, so its hook stays and the drain will be tried again: ${sentence(trouble)} ` +
          'Under Heat, only "openstack stack hook clear" lets a server go undrained.',
      );
    }
    this.#onEnd();
  }

  #requestFor(id: string): GuardRequest {
    const { access, env, cwd, settings } = this.#request;
    return {
      // With its cluster named, the engine would wait for the very update that waits for the drain.
      access: { ...access, cluster: "" },
      // The variable would let a drain end as done with its pods still there.
      env: { ...env, [ON_DELETE_VARIABLE]: undefined },
      cwd,
      target: { kind: "server", id },
      settings: settings.drain,
    };
  }
}
