/** Refuses a generation that keeps failing, so that a scheduled run does not try it on the workloads for ever. */
import type { FieldError } from "../../../lib/errors.ts";
import { asSentence } from "../../../lib/text.ts";
import type { Journal, RolloutRecord, Template } from "../../journal.ts";
import { isSameTemplate } from "../../model/generation.ts";
import { changesGeneration } from "../history/records.ts";
import type { PoolContext } from "../pool-context.ts";
import { imageNameOf } from "../../model/template-image.ts";

const MAX_ROLLBACKS = 2;

/** Only the rollbacks since the generation last ran well count, and none that the config asked for. */
function rollbacksOf(target: Template, history: Journal["history"] = []): RolloutRecord[] {
  const attempts = history.filter((record) => changesGeneration(record) && record.to?.hash === target.hash);
  return (
    attempts
      .slice(attempts.findLastIndex(({ outcome }) => outcome === "completed") + 1)
      .filter(({ cause, to }) => cause !== undefined && isSameTemplate(to, target))
      // One that ended before any node was touched, as on a mistake in a preRollout hook, says nothing about the generation.
      .filter(({ nodesRemoved, podsMoved }) => nodesRemoved !== 0 || podsMoved !== 0)
  );
}

export const isAtRollbackLimit = (target: Template, history: Journal["history"]): boolean =>
  rollbacksOf(target, history).length >= MAX_ROLLBACKS;

export function rollbackLimitErrors(pool: PoolContext, isResumed: boolean): FieldError[] {
  const { target } = pool.operation;
  if (isResumed || !pool.hasNewTemplate || !target) return [];
  const rollbacks = rollbacksOf(target, pool.journal.history);
  const last = rollbacks.at(-1);
  if (!last || rollbacks.length < MAX_ROLLBACKS) return [];
  const message =
    `this generation, with image ${imageNameOf(target)}, has been rolled back twice, last at ` +
    `${last.endedAt.slice(0, 16)}Z: ${asSentence(last.cause?.split("\n")[0] ?? "")} Give another image, or restore ` +
    `the old config with "node-rollout rollback ${pool.name}". To try the same one again, set revision to a new value.`;
  return [{ path: "revision", message, reason: "RolledBack" }];
}
