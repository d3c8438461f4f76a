/** Runs pools in dependency order for `apply`, `destroy` and `replace`, with one progress display and one exit code. */
import { connectPools, type PoolRequest, type PoolApi } from "../../service/index.ts";
import { systemClock } from "../../lib/system-clock.ts";
import type { ProgressObserver, Outcome } from "../../engine/goal.ts";
import type { PoolOwner } from "../../engine/journal.ts";
import type { DeclaredPool, ConfigSource } from "../config-source.ts";
import type { CommandContext } from "../context.ts";
import { formatError, formatFieldErrors, formatProblem } from "../errors.ts";
import { EXIT, type ExitCode, worstOf } from "../exit-codes.ts";
import { runInDependencyOrder } from "../../lib/dependency-order.ts";
import { ProgressDisplay } from "../view/progress-display.ts";

export interface PoolCommand<Pool extends DeclaredPool> {
  /** The command that the user would run again after a stop. */
  readonly command: string;
  readonly prefix: string;
  readonly pools: readonly Pool[];
  waitsFor(pool: Pool): readonly Pool[];
  run(pool: Pool, observer: ProgressObserver): Promise<Outcome>;
  describe(outcome: Extract<Outcome, { kind: "done" }>, pool: Pool): string;
}

export const poolRequestFor = (
  { spec, settings, ownership }: DeclaredPool,
  { access }: ConfigSource,
  { env, cwd }: CommandContext,
): PoolRequest & { owner: PoolOwner } => ({ access, spec, settings, ...ownership, env, cwd });

/** Resolves only once the lock is released, also after Ctrl-C. */
export async function withPools<T>({ signal }: CommandContext, work: (pools: PoolApi) => Promise<T>): Promise<T> {
  signal.throwIfAborted();
  // Lingering lets one cluster read serve the checks and the start of every pool.
  const pools = connectPools({ lingerMs: 3000 });
  const stop = (): void => void pools.shutdown();
  signal.addEventListener("abort", stop);
  try {
    return await work(pools);
  } finally {
    signal.removeEventListener("abort", stop);
    await pools.shutdown();
  }
}

export async function runPoolCommand<Pool extends DeclaredPool>(
  poolCommand: PoolCommand<Pool>,
  { terminal, signal }: CommandContext,
): Promise<ExitCode> {
  const { command, prefix } = poolCommand;
  const display = new ProgressDisplay(terminal, systemClock);
  const codes = new Set<ExitCode>();
  const fail = (code: ExitCode, text: string): false => {
    codes.add(code);
    if (!signal.aborted) terminal.printError(text);
    return false;
  };

  async function run(pool: Pool): Promise<boolean> {
    const { name } = pool;
    const location = { pool: name, prefix };
    try {
      const outcome = await poolCommand.run(pool, display.observer(name)).finally(() => display.remove(name));
      if (outcome.kind === "refused") {
        const lines = formatFieldErrors(outcome.fieldErrors, command, location);
        return fail(EXIT.blocked, [`${name}: refused, and left as it is:`, ...lines].join("\n"));
      }
      if (outcome.kind === "held") terminal.print(`${name}: ${formatProblem(outcome, command)}`);
      else if (outcome.kind === "done") terminal.print(`${name}: ${poolCommand.describe(outcome, pool)}`);
      else return fail(EXIT.failed, `${name}: error: ${formatProblem(outcome, command)}`);
      return true;
    } catch (error) {
      return fail(EXIT.failed, `${name}: error: ${formatError(error, command, location)}`);
    }
  }

  await runInDependencyOrder(poolCommand.pools, {
    waitsFor: (pool) => poolCommand.waitsFor(pool),
    run,
    skip({ name }, failed) {
      const message = `${name}: not started, as it waits for pool ${failed.name}.`;
      fail(EXIT.blocked, formatProblem({ reason: "WaitingForDependency", message }, command));
    },
  });
  if (codes.size > 0) signal.throwIfAborted();
  return worstOf([...codes]);
}
