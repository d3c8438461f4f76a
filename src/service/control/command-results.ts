/** Where a pool's rollout stands, and what an order would do to it. Pure. */
import type { LiveRunner } from "../../clients/kubernetes/control/client.ts";
import type { Journal } from "../../engine/journal.ts";
import type { Order } from "../../engine/ports.ts";

export interface RunRecords {
  readonly journals: ReadonlyMap<string, Journal>;
  readonly runner: LiveRunner | undefined;
  readonly orders: ReadonlyMap<string, Order>;
}

/** "stopped": unfinished, and nothing is running it. */
export type Standing = "settled" | "running" | "paused" | "awaitingApproval" | "stopped";

export interface Answer {
  readonly pool: string;
  /** "needless": the pool is as the order would have it. "idle": there is no rollout that could obey. */
  readonly effect: "given" | "needless" | "idle";
  readonly text: string;
  /** The operation to give the order to, if it is to be given. */
  readonly operation?: string;
}

export function orderFor({ pool, operation }: Journal, { orders }: RunRecords): Order | undefined {
  const order = orders.get(pool);
  return order?.operation === operation?.id ? order : undefined;
}

/** The runner may be busy with other pools only, but its news lags a few seconds behind a pool that joins. */
function isRunning({ pool, operation }: Journal, { runner }: RunRecords): boolean {
  if (!runner || !operation || operation.stopped) return false;
  const { news } = runner;
  return !news || news.pools.size === 0 || news.pools.has(pool) || operation.startedAt >= news.at;
}

function isAtGate(journal: Journal, order: Order | undefined): boolean {
  const { approval, rollback, stage } = journal.operation ?? {};
  if (!approval || approval.granted || rollback || stage === "closing" || order?.kind === "abort") return false;
  return order?.kind !== "resume" || order.id === approval.afterOrder;
}

export function standingOf(journal: Journal, records: RunRecords): Standing {
  if (!journal.operation) return "settled";
  if (!isRunning(journal, records)) return "stopped";
  const order = orderFor(journal, records);
  if (order?.kind === "pause") return "paused";
  return isAtGate(journal, order) ? "awaitingApproval" : "running";
}

type Verdict = [effect: Answer["effect"], words: string];

function answerPause(order: Order | undefined): Verdict {
  if (order?.kind === "pause") return ["needless", `is paused already, by ${order.by}.`];
  return ["given", 'is told to pause: no further pod moves, and no server comes or goes, until "node-rollout resume".'];
}

function answerResume(journal: Journal, order: Order | undefined): Verdict {
  if (isAtGate(journal, order)) return ["given", "is approved, and goes on past its canary."];
  if (order?.kind === "pause") return ["given", "is told to go on."];
  return ["needless", "is running: it is neither paused nor waiting for approval."];
}

function answerAbort({ operation }: Journal, order: Order | undefined): Verdict {
  if (!operation?.rollback) return ["given", "is told to roll back."];
  const hint = order?.kind === "pause" ? ' It is paused: "node-rollout resume" lets it finish.' : "";
  return ["needless", `is rolling back already.${hint}`];
}

function verdictOn(kind: Order["kind"], journal: Journal, records: RunRecords): Verdict {
  const standing = standingOf(journal, records);
  const order = orderFor(journal, records);
  if (standing === "settled") return ["idle", "has no rollout under way."];
  if (standing === "stopped") {
    const way = kind === "abort" ? "To roll back, restore the old config and run" : "To go on, run";
    return [
      "idle",
      `has an unfinished rollout, but nothing is running it. ${way} "pulumi up" or "node-rollout apply".`,
    ];
  }
  // A later order would take the place of the abort before the runner has acted on it.
  if (order?.kind === "abort") {
    return [kind === "abort" ? "needless" : "idle", `was aborted by ${order.by}, and is about to roll back.`];
  }
  if (journal.operation?.stage === "closing") return ["idle", `is finishing, so it is too late to ${kind}.`];
  if (kind === "pause") return answerPause(order);
  return kind === "resume" ? answerResume(journal, order) : answerAbort(journal, order);
}

export function answerOrder(kind: Order["kind"], journal: Journal, records: RunRecords): Answer {
  const [effect, words] = verdictOn(kind, journal, records);
  const { pool, operation } = journal;
  return { pool, effect, text: `Pool ${pool} ${words}`, ...(effect === "given" && { operation: operation?.id }) };
}
