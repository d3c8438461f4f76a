/** What `apply`, `destroy` and `replace` share: pools in turn, one board, and one exit code. */
import { connectPools, type PoolRequest, type Pools, systemClock } from "../../service/index.ts";
import { ConfigError } from "../../lib/errors.ts";
import type { Observer, Outcome } from "../../engine/goal.ts";
import type { PoolOwner } from "../../engine/journal.ts";
import type { DeclaredPool, Source } from "../config/source.ts";
import type { Context } from "../context.ts";
import { advising, explain } from "../errors.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { takeTurns } from "../pool-order.ts";
import type { Terminal } from "../terminal.ts";
import { Board } from "../view/progress-display.ts";

export interface Job<Pool extends DeclaredPool> {
  /** What to run again after a stop. */
  readonly command: string;
  readonly prefix: string;
  readonly pools: readonly Pool[];
  waitsFor(pool: Pool): readonly Pool[];
  run(pool: Pool, observer: Observer): Promise<Outcome>;
  describe(outcome: Extract<Outcome, { kind: "done" }>, pool: Pool): string;
}

export const requestFor = (
  { spec, settings, claim }: DeclaredPool,
  { access }: Source,
  { env, cwd }: Context,
): PoolRequest & { owner: PoolOwner } => ({ access, spec, settings, ...claim, env, cwd });

/** Resolves only once the lock is released, also after Ctrl-C. */
export async function withPools<T>({ signal }: Context, work: (pools: Pools) => Promise<T>): Promise<T> {
  signal.throwIfAborted();
  // One reading serves the checks and the start of every pool.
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

export async function runJob<Pool extends DeclaredPool>(
  job: Job<Pool>,
  { terminal: plain, signal }: Context,
): Promise<ExitCode> {
  const reword = (show: (text: string) => void) => (text: string) => show(advising(job.command, text));
  const terminal: Terminal = {
    ...plain,
    say: reword((text) => plain.say(text)),
    complain: reword((text) => plain.complain(text)),
    draw: reword((text) => plain.draw(text)),
  };
  const board = new Board(terminal, systemClock);
  const codes = new Set<ExitCode>();
  const fail = (code: ExitCode, text: string): false => {
    codes.add(code);
    if (!signal.aborted) terminal.complain(text);
    return false;
  };

  async function run(pool: Pool): Promise<boolean> {
    const { name } = pool;
    const place = { pool: name, prefix: job.prefix };
    try {
      const outcome = await job.run(pool, board.observer(name)).finally(() => board.remove(name));
      if (outcome.kind === "refused") {
        return fail(
          EXIT.blocked,
          `${name}: refused, and left as it is:\n${explain(new ConfigError(outcome.faults), place)}`,
        );
      }
      if (outcome.kind !== "done") return fail(EXIT.failed, `${name}: error: ${outcome.message}`);
      terminal.say(`${name}: ${job.describe(outcome, pool)}`);
      return true;
    } catch (error) {
      return fail(EXIT.failed, `${name}: error: ${explain(error, place)}`);
    }
  }

  await takeTurns(job.pools, {
    waitsFor: (pool) => job.waitsFor(pool),
    run,
    skip: ({ name }, failed) => fail(EXIT.blocked, `${name}: not started, as it waits for pool ${failed.name}.`),
  });
  if (codes.size > 0) signal.throwIfAborted();
  return [EXIT.failed, EXIT.blocked].find((code) => codes.has(code)) ?? EXIT.ok;
}
