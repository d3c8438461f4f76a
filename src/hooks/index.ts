import type { Env } from "../lib/env.ts";
import { type Problem, RolloutError } from "../lib/errors.ts";
import type { HookServices } from "./ports.ts";
import { maskSecrets } from "../lib/secret-masking.ts";
import type { HookContext, HookPort, HookResult } from "../engine/ports.ts";
import type { Hook } from "../config/schema/hooks.ts";
import { type HookAttempt, HookFailedError } from "./attempt.ts";
import { KeyedMutex } from "../lib/keyed-mutex.ts";
import { OutputTail } from "./output.ts";
import { dispatchHook } from "./dispatch.ts";
import { hookDisplayName, hookSecretsOf } from "./redaction.ts";
import type { Reason } from "../lib/reasons.ts";
import { asSentence, formatDuration } from "../lib/text.ts";
import { sleep } from "../lib/clock.ts";
import { monotonicClock } from "../lib/system-clock.ts";
import { backoffMs } from "../lib/backoff.ts";

export interface HookRunnerOptions {
  readonly env: Env;
  /** Commands run in this directory. */
  readonly cwd: string;
  /** Ends any running hook. Its `run` then rejects with the signal's reason, as the hook itself has not failed. */
  readonly signal: AbortSignal;
  readonly services: HookServices;
  /** The pause before the first retry, which then doubles. */
  readonly firstRetryMs?: number;
}

const MAX_RETRY_MS = 30_000;

export function createHookRunner(options: HookRunnerOptions): HookPort {
  const mutex = new KeyedMutex();
  return {
    run: (hook, context, signal = options.signal) =>
      runHook(hook, context, { ...options, signal: AbortSignal.any([options.signal, signal]) }, mutex),
  };
}

async function runHook(
  hook: Hook,
  context: HookContext,
  options: HookRunnerOptions,
  mutex: KeyedMutex,
): Promise<HookResult> {
  const { cwd, services, firstRetryMs = 1000 } = options;
  const env = { ...options.env, ...hook.env };
  // Each hook gets its own signal, because many hooks at once would exceed Node's limit on one signal's listeners.
  const signal = AbortSignal.any([options.signal]);
  for (let tries = 1; ; tries++) {
    signal.throwIfAborted();
    const output = new OutputTail();
    const failure = await tryOnce(hook, { context, env, cwd, signal, output, services, mutex });
    if (failure === undefined) return { ok: true };
    if (tries > hook.retries) {
      const subject = `The ${context.event} hook ${hookDisplayName(hook)}${context.node ? ` for node ${context.node}` : ""}`;
      const quote = output.excerpt(hookSecretsOf(hook, options.env));
      // A Job's failure is masked too, because the API server quotes a value that it rejects.
      const cause = hook.job ? maskSecrets(failure.message, hookSecretsOf(hook, {})) : failure.message;
      const repeats = tries > 1 ? ` It was tried ${tries} times.` : "";
      const problem: Problem = { reason: failure.reason, message: `${subject} ${cause}${repeats}` };
      return { ok: false, ...problem, ...(quote && { output: quote }) };
    }
    await sleep(monotonicClock, backoffMs({ firstMs: firstRetryMs, maxMs: MAX_RETRY_MS }, tries - 1), signal);
  }
}

/** Returns the reason code of a hook that has failed or timed out without a more specific cause. */
function defaultReasonOf({ prometheus, builtIn }: Hook): Reason {
  if (prometheus) return "MetricCheckFailed";
  return builtIn?.kind === "pool" || builtIn?.kind === "services" ? "WaitingForLoadBalancer" : "HookFailed";
}

/** Returns undefined on success. The message of a failure continues a sentence that starts with the hook's name. */
async function tryOnce(hook: Hook, given: Omit<HookAttempt, "timedOut" | "progress">): Promise<Problem | undefined> {
  const timeout = new AbortController();
  const cancelTimeout = monotonicClock.after(hook.timeout, () => timeout.abort());
  const timedOut = (): boolean => timeout.signal.aborted && !given.signal.aborted;
  const attempt: HookAttempt = {
    ...given,
    signal: AbortSignal.any([given.signal, timeout.signal]),
    timedOut,
    progress: {},
  };
  const reason = defaultReasonOf(hook);
  try {
    const message = await dispatchHook(hook, attempt);
    return message === undefined ? undefined : { reason, message };
  } catch (error) {
    given.signal.throwIfAborted();
    if (error instanceof HookFailedError) return { reason, message: error.message };
    if (error instanceof RolloutError) return { reason: error.reason, message: `failed. ${error.message}` };
    if (!timedOut()) throw error;
    const { waitingFor } = attempt.progress;
    const limit = formatDuration(hook.timeout);
    const message = waitingFor
      ? asSentence(`waited ${limit} for ${waitingFor}`)
      : `did not finish within ${limit}. Raise its timeout if it needs longer.`;
    return { reason, message };
  } finally {
    cancelTimeout();
  }
}
