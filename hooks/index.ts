import { setTimeout as delay } from "node:timers/promises";
import prettyMs from "pretty-ms";
import type { HookContext, HookPort, HookResult } from "../rollout/ports.ts";
import type { Hook } from "../rollout/spec/hooks.ts";
import type { Attempt, Failure } from "./attempt.ts";
import { runCommand } from "./command.ts";
import type { Env } from "./context.ts";
import { callUrl } from "./http.ts";
import { Output } from "./output.ts";
import { nameOf, secretsOf } from "./secrets.ts";

export interface HookRunnerOptions {
  readonly env: Env;
  /** Where commands run. */
  readonly cwd: string;
  /** Ends any running hook. Its `run` then rejects with the signal's reason, as the hook itself has not failed. */
  readonly signal: AbortSignal;
  /** The pause before the first retry, which then doubles. */
  readonly firstRetryMs?: number;
}

const LONGEST_RETRY_MS = 30_000;
/** A timer set for longer fires at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const createHookRunner = (options: HookRunnerOptions): HookPort => ({
  run: (hook, context) => runHook(hook, context, options),
});

async function runHook(hook: Hook, context: HookContext, options: HookRunnerOptions): Promise<HookResult> {
  const { cwd, firstRetryMs = 1000 } = options;
  const env = { ...options.env, ...hook.env };
  // A signal of its own, as many hooks at once would pass the limit on one signal's listeners.
  const signal = AbortSignal.any([options.signal]);
  for (let tries = 1; ; tries++) {
    signal.throwIfAborted();
    const output = new Output();
    const failure = await tryOnce(hook, { context, env, cwd, signal, output });
    if (failure === undefined) return { ok: true };
    if (tries > hook.retries) {
      const subject = `The ${context.event} hook ${nameOf(hook)}${context.node ? ` for node ${context.node}` : ""}`;
      const quote = output.quote(secretsOf(hook, options.env));
      const repeats = tries > 1 ? ` It was tried ${tries} times.` : "";
      return { ok: false, message: `${subject} ${failure}${repeats}${quote && ` Its last output:\n${quote}`}` };
    }
    const pauseMs = Math.min(firstRetryMs * 2 ** (tries - 1), LONGEST_RETRY_MS);
    await delay(pauseMs, undefined, { signal }).catch(() => undefined);
  }
}

async function tryOnce(hook: Hook, attempt: Attempt): Promise<Failure> {
  const timeout = new AbortController();
  const timer = setTimeout(() => timeout.abort(), Math.min(hook.timeout, LONGEST_TIMER_MS));
  const limited = { ...attempt, signal: AbortSignal.any([attempt.signal, timeout.signal]) };
  try {
    if (hook.http) return await callUrl(hook.http, limited);
    return await runCommand(hook.run ?? ["sh", "-c", hook.shell ?? ""], limited);
  } catch (error) {
    attempt.signal.throwIfAborted();
    if (!timeout.signal.aborted) throw error;
    return `did not finish within ${prettyMs(hook.timeout)}. Raise its timeout if it needs longer.`;
  } finally {
    clearTimeout(timer);
  }
}
