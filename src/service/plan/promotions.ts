/** Adds to a plan what the pools of `promoteFrom` say to each new image. */
import { blockerOf, type PlanParts, type PoolPlan, warningFields } from "../../engine/forecast/plan.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { isRollingTo } from "../../engine/model/image-history.ts";
import { isRolledBackUpstream, needsPromotion, type Promotion } from "../../engine/model/promotion.ts";
import { formatFieldError } from "../../lib/errors.ts";
import { asSentence } from "../../lib/text.ts";
import type { Adapters } from "../connection/adapters.ts";
import { readPromotion } from "../promotion/read-upstream.ts";
import type { ExplainedPool } from "./explain-pool.ts";
import type { PlanRequest } from "./request.ts";

function withPromotion(plan: PoolPlan, promotion: Promotion, hasBegun: boolean): PoolPlan {
  if (promotion.kind === "passed" || (hasBegun && !isRolledBackUpstream(promotion))) return plan;
  if (promotion.kind === "waiting") {
    const wait = { reason: "AwaitingPromotion", message: `It waits for ${asSentence(promotion.waitingFor)}` } as const;
    return { ...plan, ...warningFields([wait, ...plan.warningDetails]) };
  }
  const { fieldErrors } = promotion;
  if (!hasBegun && isRolledBackUpstream(promotion))
    return { ...plan, verdict: "blocked", blockers: [...fieldErrors.map(blockerOf), ...plan.blockers] };
  // The same update may create the other pool, and may have rights there that a plan lacks.
  const result = hasBegun ? "A run aborts this rollout." : "A run is refused if it finds the same.";
  const warnings = fieldErrors.map((error) => ({
    reason: error.reason,
    message: `${formatFieldError(error)} ${result}`,
  }));
  const mayFail = [...warnings.map(({ message }) => message), ...plan.mayFail];
  return { ...plan, mayFail, ...warningFields([...warnings, ...plan.warningDetails]) };
}

export async function withPromotions(
  adapters: Adapters,
  request: PlanRequest & { readonly signal: AbortSignal },
  { desired, nodes }: { readonly desired: readonly ExplainedPool[]; readonly nodes: readonly Node[] },
  parts: PlanParts,
): Promise<PlanParts> {
  const complete = async (plan: PoolPlan): Promise<PoolPlan> => {
    const { spec, journal, template: image } = desired.find((pool) => pool.spec.name === plan.name) ?? {};
    // Only the plan shows which image an adopted pool runs.
    const keepsImage = plan.action === "rollBack" || plan.from?.imageId === plan.to?.imageId;
    if (!spec || !image || keepsImage || !needsPromotion(journal, image)) return plan;
    const { promotion } = await readPromotion(adapters, { ...request, spec, image, ownNodeUid: nodes[0]?.uid });
    return withPromotion(plan, promotion, journal !== undefined && isRollingTo(journal, image));
  };
  const pools = await Promise.all(parts.pools.map(complete));
  const waits = pools
    .filter(({ warningDetails }) => warningDetails.some(({ reason }) => reason === "AwaitingPromotion"))
    .map(({ name }) => `Pool ${name} waits for the promotion of its image.`);
  return { ...parts, pools, notCounted: [...waits, ...(parts.notCounted ?? [])] };
}
