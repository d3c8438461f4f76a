import type { HookContext, HookPort, HookResult } from "../ports.ts";
import type { Hook } from "../../config/schema/hooks.ts";
import type { PortCalls } from "./port-calls.ts";
import type { SimulationEnv } from "./store.ts";

/** One attempt to run a hook. */
export interface HookRun extends HookContext {
  readonly hook: Hook;
  readonly startedAt: number;
  /** This is undefined while the hook runs, and stays so if its runner dies. */
  endedAt?: number;
  ok?: boolean;
}

export type HookScript = (run: HookRun) => { durationMs?: number; failure?: string } | undefined;

/** Records hooks in place of running them. */
export class Hooks {
  readonly runs: HookRun[] = [];
  /** Decides how each attempt ends. If it returns nothing, the attempt succeeds after `hookMs`. */
  script: HookScript = () => undefined;
  readonly #env: SimulationEnv;
  readonly #calls: PortCalls;

  constructor(env: SimulationEnv, calls: PortCalls) {
    this.#env = env;
    this.#calls = calls;
  }

  portFor(signal: AbortSignal): HookPort {
    return {
      run: async (hook, context) => {
        let result = await this.#try(hook, context, signal);
        for (let retry = 0; retry < hook.retries && !result.ok; retry++)
          result = await this.#try(hook, context, signal);
        return result;
      },
    };
  }

  async #try(hook: Hook, context: HookContext, signal: AbortSignal): Promise<HookResult> {
    const { clock, timing } = this.#env;
    const run: HookRun = { ...context, hook, startedAt: clock.now() };
    const subject = `${context.event} ${context.node ?? context.pool}`;
    const plan = await this.#calls.make({ kind: "hooks.run", subject, signal, latencyMs: 0 }, () => {
      this.runs.push(run);
      return this.script(run);
    });
    const durationMs = plan?.durationMs ?? (hook.builtIn?.kind === "pause" ? hook.builtIn.ms : timing.hookMs);
    await this.#calls.waitAbortable(Math.min(durationMs, hook.timeout), signal);
    const failure = durationMs > hook.timeout ? "it timed out" : plan?.failure;
    run.endedAt = clock.now();
    run.ok = failure === undefined;
    return failure === undefined
      ? { ok: true }
      : { ok: false, reason: "HookFailed", message: `The ${context.event} hook failed: ${failure}` };
  }
}
