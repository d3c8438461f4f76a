/** Brings into a plan what the pools of `promoteFrom` say to each new image. */
import type { PoolSpec } from "../../config/schema/pool.ts";
import { type PlanParts, type PoolPlan, warningFields } from "../../engine/forecast/plan.ts";
import type { Journal, Template } from "../../engine/journal.ts";
import { isRollingTo } from "../../engine/model/image-history.ts";
import { isRolledBackUpstream, type Promotion, refusedIfCutShort } from "../../engine/model/promotion.ts";
import { formatFieldError } from "../../lib/errors.ts";
import { asSentence } from "../../lib/text.ts";

export interface PlannedPromotion {
  readonly spec: PoolSpec;
  readonly template: Template;
  readonly journal: Journal | undefined;
  /** It is absent if the pool needs no promotion. */
  readonly upstreamVerdict: Promotion | undefined;
}

/**
 * Returns the refusal that a run is certain to meet, for the engine to apply. It is given no wait, since a plan shows
 * the whole rollout. Any other refusal may be gone by then: the update may create the other pool, or have more rights.
 */
export function certainRefusalOf(verdict: Promotion | undefined, journal: Journal | undefined): Promotion | undefined {
  if (!verdict || verdict.kind === "refused") return verdict && isRolledBackUpstream(verdict) ? verdict : undefined;
  const promotion = refusedIfCutShort(verdict, journal);
  return promotion.kind === "refused" ? promotion : undefined;
}

const UNPROMOTED = "The image stays, so promoteFrom does not hold this change back, and every wave takes it at once.";

/** Such a change may be as risky as a new image. Under Magnum's Heat driver, it is how Kubernetes is upgraded. */
const renewsNodesOnSameImage = ({ from, to, changes }: PoolPlan): boolean =>
  from?.imageId === to?.imageId && changes.some(({ effect }) => effect === "replace" || effect === "updateInPlace");

function withWarnings(plan: PoolPlan, { template, journal, upstreamVerdict: verdict }: PlannedPromotion): PoolPlan {
  // Only the plan shows which image an adopted pool runs.
  const keepsImage = plan.action === "rollBack" || plan.from?.imageId === plan.to?.imageId;
  if (!verdict || verdict.kind === "passed" || keepsImage || plan.verdict === "blocked") return plan;
  const hasBegun = journal !== undefined && isRollingTo(journal, template);
  if (hasBegun && !isRolledBackUpstream(verdict)) return plan;
  if (verdict.kind === "waiting") {
    const wait = { reason: "AwaitingPromotion", message: `It waits for ${asSentence(verdict.waitingFor)}` } as const;
    return { ...plan, ...warningFields([wait, ...plan.warningDetails]) };
  }
  const result = hasBegun ? "A run aborts this rollout." : "A run is refused if it finds the same.";
  const warnings = verdict.fieldErrors.map((error) => ({
    reason: error.reason,
    message: `${formatFieldError(error)} ${result}`,
  }));
  const mayFail = [...warnings.map(({ message }) => message), ...plan.mayFail];
  return { ...plan, mayFail, ...warningFields([...warnings, ...plan.warningDetails]) };
}

export function withPromotionWaits(
  parts: PlanParts,
  promotionOf: (pool: string) => PlannedPromotion | undefined,
): PlanParts {
  const pools = parts.pools.map((plan) => {
    const promotion = promotionOf(plan.name);
    if (!promotion?.spec.promoteFrom.length) return plan;
    if (!renewsNodesOnSameImage(plan)) return withWarnings(plan, promotion);
    return { ...plan, ...warningFields([{ message: UNPROMOTED }, ...plan.warningDetails]) };
  });
  const waits = pools
    .filter(({ warningDetails }) => warningDetails.some(({ reason }) => reason === "AwaitingPromotion"))
    .map(({ name }) => `Pool ${name} waits for the promotion of its image.`);
  return { ...parts, pools, notCounted: [...waits, ...(parts.notCounted ?? [])] };
}
