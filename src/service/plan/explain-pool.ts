/** Adds to a pool's plan what only its driver knows: the changed keys, the warnings of its preflight, and a newer image. */
import type { BasePoolSpec } from "../../config/schema/base-pool.ts";
import type { PreparedPool } from "../../drivers/plugin.ts";
import { type PlanChange, type PlanWarning, type PoolPlan, warningFields } from "../../engine/forecast/plan.ts";
import type { Template } from "../../engine/journal.ts";
import type { CloudView } from "../../engine/model/cloud.ts";
import { effectiveJournal } from "../../engine/model/effective-journal.ts";
import { describeImage, formatImage } from "../../engine/model/template-image.ts";
import { RolloutError } from "../../lib/errors.ts";
import type { ClusterReader } from "../connection/cluster-reader.ts";
import type { DesiredPool } from "./classify-pools.ts";
import type { PlannedPromotion } from "./promotions.ts";
import { configChanges } from "./config-changes.ts";

export interface ExplainedPool extends DesiredPool, PlannedPromotion {
  readonly prepared: PreparedPool;
}

const namedAs = (template: Template, { from, to }: PoolPlan): Template => ({
  ...template,
  imageName: [from, to].find((each) => each?.imageId === template.imageId)?.imageName ?? template.imageName,
});

function changesOf({ drivers }: ClusterReader, cloud: CloudView, pool: ExplainedPool, plan: PoolPlan): PlanChange[] {
  const { spec, template, journal, prepared, driverRules } = pool;
  if (!journal?.settled || plan.verdict === "unchanged") return [];
  const { settled, operation } = journal;
  const abandoned = plan.action === "rollBack" ? (operation?.rollback?.from ?? operation?.target) : undefined;
  const [before, after] = abandoned ? [abandoned, settled] : [settled, template];
  const driver = drivers.ofConfig(spec);
  return configChanges(driver, {
    before: namedAs(before, plan),
    after: namedAs(after, plan),
    respelled: abandoned ? after : (prepared.respelled ?? after),
    keepsServers: !abandoned && effectiveJournal(journal, cloud, driverRules, pool).settled?.hash === template.hash,
    changedSecrets: [...new Set([before, after].flatMap((each) => driver.changedSecrets?.(spec, each) ?? []))],
    ignoredKeys: prepared.ignoredKeys ?? [],
  });
}

async function newerImageNotes(reader: ClusterReader, spec: BasePoolSpec, template: Template): Promise<PlanWarning[]> {
  if (template.image === template.imageId) return [];
  const session = await reader.session(reader.drivers.ofConfig(spec).name);
  try {
    const newer = await session.newerImage?.(template);
    if (!newer) return [];
    const message =
      `A newer image is named "${template.image}": ${formatImage(newer.id, newer.name)}. The pool stays pinned to ` +
      `${describeImage(template)}. To roll the newer one out, set image to ${newer.id}.`;
    return [{ message }];
  } catch (error) {
    if (!(error instanceof RolloutError)) throw error;
    return [{ reason: error.reason, message: `Newer images could not be looked for. ${error.message}` }];
  }
}

export async function explainPool(
  reader: ClusterReader,
  cloud: CloudView,
  pool: ExplainedPool,
  plan: PoolPlan,
): Promise<PoolPlan> {
  const warnings = plan.verdict === "unchanged" ? [] : pool.prepared.warnings;
  const joinFailures = warnings.filter(({ reason }) => reason === "NodeNotRegistered" && plan.verdict !== "blocked");
  return {
    ...plan,
    changes: changesOf(reader, cloud, pool, plan),
    mayFail: [...joinFailures.map(({ message }) => message), ...plan.mayFail],
    ...warningFields([
      ...warnings,
      ...plan.warningDetails,
      ...(await newerImageNotes(reader, pool.spec, pool.template)),
    ]),
  };
}
