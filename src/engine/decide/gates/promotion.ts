/** Keeps a pool from beginning a rollout to an image that has not been promoted. */
import type { FieldError } from "../../../lib/errors.ts";
import { asApplyGoal } from "../../goal.ts";
import type { Journal } from "../../journal.ts";
import { isRollingTo } from "../../model/image-history.ts";
import { needsPromotion, type Promotion, refusedIfCutShort } from "../../model/promotion.ts";
import type { PoolContext } from "../pool-context.ts";
import type { Wait } from "../reconcile-plan.ts";

/** `before` is the journal without the operation that would begin. Only it shows which image an adopted pool runs. */
function promotionOf({ plan, operation }: PoolContext, before: Journal): Promotion | undefined {
  const goal = asApplyGoal(plan.state.goal);
  if (!goal || operation.rollback || isRollingTo(before, goal.template)) return undefined;
  return goal.promotion && needsPromotion(before, goal.template)
    ? refusedIfCutShort(goal.promotion, before)
    : undefined;
}

export function promotionErrors(pool: PoolContext, before: Journal): readonly FieldError[] {
  const promotion = promotionOf(pool, before);
  return promotion?.kind === "refused" ? promotion.fieldErrors : [];
}

/** The engine never waits for a promotion itself, because it would keep the cluster's lock for hours or days. */
export function promotionHold(pool: PoolContext, before: Journal): Wait | undefined {
  const promotion = promotionOf(pool, before);
  if (promotion?.kind !== "waiting") return undefined;
  const { waitingFor, until } = promotion;
  return { reason: "AwaitingPromotion", openEnded: true, until, describe: () => waitingFor };
}
