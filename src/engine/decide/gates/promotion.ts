/** Keeps a pool from beginning a rollout to an image that has not been promoted. */
import type { FieldError } from "../../../lib/errors.ts";
import { asApplyGoal } from "../../goal.ts";
import type { Journal } from "../../journal.ts";
import { isRollingTo } from "../../model/image-history.ts";
import { needsPromotion, type Promotion } from "../../model/promotion.ts";
import type { PoolContext } from "../pool-context.ts";
import type { Wait } from "../reconcile-plan.ts";

/** `before` is the journal without the operation that would begin. Only it shows which image an adopted pool runs. */
function promotionOf({ plan, operation }: PoolContext, before: Journal): Promotion | undefined {
  const goal = asApplyGoal(plan.state.goal);
  if (!goal || operation.rollback || isRollingTo(before, goal.template)) return undefined;
  return needsPromotion(before, goal.template) ? goal.promotion : undefined;
}

export function promotionErrors(pool: PoolContext, before: Journal): readonly FieldError[] {
  const promotion = promotionOf(pool, before);
  if (promotion?.kind === "refused") return promotion.fieldErrors;
  // A run that was killed has cleaned nothing up, so its pool is not safe to leave for as long as a promotion takes.
  if (promotion?.kind !== "waiting" || !before.operation || before.operation.stopped || before.held) return [];
  const message =
    `waits for ${promotion.waitingFor}, and the rollout to another image was cut short. ` +
    "Put that image back to finish it, or the one before to roll it back.";
  return [{ path: "image", message, reason: "AwaitingPromotion" }];
}

/** The engine never waits for a promotion itself, because it would keep the cluster's lock for hours or days. */
export function promotionHold(pool: PoolContext, before: Journal): Wait | undefined {
  const promotion = promotionOf(pool, before);
  if (promotion?.kind !== "waiting") return undefined;
  const { waitingFor, until } = promotion;
  return { reason: "AwaitingPromotion", openEnded: true, until, describe: () => waitingFor };
}
