/** Works out the state of a pool's run, and what a command would do to it. */
import type { LiveRunner } from "../../clients/kubernetes/control/client.ts";
import type { Journal } from "../../engine/journal.ts";
import type { ControlCommand } from "../../engine/ports.ts";
import { RERUN_COMMANDS } from "../../reports/problem.ts";

export interface RunRecords {
  readonly journals: ReadonlyMap<string, Journal>;
  readonly runner: LiveRunner | undefined;
  readonly commands: ReadonlyMap<string, ControlCommand>;
}

/** Nothing is running the unfinished rollout of a stopped or a held pool. A held pool's run has returned as planned. */
export type PoolRunState = "settled" | "running" | "paused" | "awaitingApproval" | "stopped" | "held";

export const hasRunner = (state: PoolRunState): boolean => !["settled", "stopped", "held"].includes(state);

export interface CommandResult {
  readonly pool: string;
  /** It is "needless" if the pool is already in that state, and "idle" if no running rollout could act on it. */
  readonly effect: "given" | "needless" | "idle";
  readonly text: string;
  /** If the command is to be sent, it is addressed to this operation. */
  readonly operation?: string;
}

/** A command is addressed to the operation under way, or else to the one that is held before its start. */
export const operationIdOf = ({ operation, pending }: Journal): string | undefined => (operation ?? pending)?.id;

export function commandFor(journal: Journal, { commands }: RunRecords): ControlCommand | undefined {
  const command = commands.get(journal.pool);
  return command?.operation === operationIdOf(journal) ? command : undefined;
}

/** A runner may be running only other pools. Its published status lists a pool a few seconds after the pool joins. */
function isRunning({ pool, operation }: Journal, { runner }: RunRecords): boolean {
  if (!runner || !operation || operation.stopped) return false;
  const { publishedStatus } = runner;
  return (
    !publishedStatus ||
    publishedStatus.pools.size === 0 ||
    publishedStatus.pools.has(pool) ||
    operation.startedAt >= publishedStatus.at
  );
}

export function isAwaitingApproval(journal: Journal, command: ControlCommand | undefined): boolean {
  const { approval, rollback, stage } = journal.operation ?? {};
  if (!approval || approval.granted || rollback || stage === "closing" || command?.kind === "abort") return false;
  return command?.kind !== "resume" || command.id === approval.afterOrder;
}

export function runStateOf(journal: Journal, records: RunRecords): PoolRunState {
  if (!isRunning(journal, records)) {
    if (journal.held) return "held";
    return journal.operation ? "stopped" : "settled";
  }
  const command = commandFor(journal, records);
  if (command?.kind === "pause") return "paused";
  return isAwaitingApproval(journal, command) ? "awaitingApproval" : "running";
}

type CommandDecision = [effect: CommandResult["effect"], message: string];

function decidePause(_journal: Journal, command: ControlCommand | undefined): CommandDecision {
  if (command?.kind === "pause") return ["needless", `is paused already, by ${command.by}.`];
  return ["given", 'is told to pause: no further pod moves, and no server comes or goes, until "node-rollout resume".'];
}

function decideResume(journal: Journal, command: ControlCommand | undefined): CommandDecision {
  if (isAwaitingApproval(journal, command)) return ["given", "is approved, and goes on past its canary."];
  if (command?.kind === "pause") return ["given", "is told to go on."];
  return ["needless", "is running: it is neither paused nor waiting for approval."];
}

function decideAbort({ operation }: Journal, command: ControlCommand | undefined): CommandDecision {
  if (!operation?.rollback) return ["given", "is told to roll back."];
  const hint = command?.kind === "pause" ? ' It is paused: "node-rollout resume" lets it finish.' : "";
  return ["needless", `is rolling back already.${hint}`];
}

const DECISIONS = { pause: decidePause, resume: decideResume, abort: decideAbort };

/** The command is stored, and the next run obeys it. */
function withoutRunner(kind: ControlCommand["kind"], [effect, message]: CommandDecision): CommandDecision {
  if (kind === "resume" && effect !== "given")
    return ["idle", `has an unfinished rollout, but nothing is running it. To go on, run ${RERUN_COMMANDS}.`];
  if (effect !== "given") return [effect, message];
  return [effect, `${message} Nothing is running it now, so that takes effect with the next ${RERUN_COMMANDS}.`];
}

function beforeStart(kind: ControlCommand["kind"], journal: Journal, command?: ControlCommand): CommandDecision {
  const state = `has not begun its rollout, which waits for ${journal.held?.waitingFor ?? ""}.`;
  const advice = "To call it off for good, restore the old config.";
  const [effect, message] = DECISIONS[kind](journal, command);
  if (!journal.pending || (kind === "resume" && effect !== "given")) return ["idle", `${state} ${advice}`];
  if (effect !== "given") return [effect, message];
  const text = `${message} It ${state} The run that begins it obeys this command.`;
  return [effect, kind === "abort" ? `${text} ${advice}` : text];
}

function decideCommand(kind: ControlCommand["kind"], journal: Journal, records: RunRecords): CommandDecision {
  const runState = runStateOf(journal, records);
  const command = commandFor(journal, records);
  if (runState === "settled") return ["idle", "has no rollout under way."];
  // A later command would overwrite the abort before the runner has acted on it.
  if (command?.kind === "abort") {
    return [kind === "abort" ? "needless" : "idle", `was aborted by ${command.by}, and is about to roll back.`];
  }
  if (!journal.operation) return beforeStart(kind, journal, command);
  if (journal.operation.stage === "closing") return ["idle", `is finishing, so it is too late to ${kind}.`];
  const decision = DECISIONS[kind](journal, command);
  return hasRunner(runState) ? decision : withoutRunner(kind, decision);
}

export function evaluateCommand(kind: ControlCommand["kind"], journal: Journal, records: RunRecords): CommandResult {
  const [effect, message] = decideCommand(kind, journal, records);
  const { pool } = journal;
  const operation = operationIdOf(journal);
  return { pool, effect, text: `Pool ${pool} ${message}`, ...(effect === "given" && { operation }) };
}
