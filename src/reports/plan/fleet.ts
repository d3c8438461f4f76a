/** Renders the plans of many clusters as one. What a reviewer must not miss comes first, for all clusters together. */
import type { FleetPlan } from "../../engine/forecast/fleet-plan.ts";
import type { ClusterPlan, PoolPlan } from "../../engine/forecast/plan.ts";
import { formatList, formatSeconds, pluralize } from "../../lib/text.ts";
import { oneLine } from "../escape.ts";
import { clusterBlocks, riskLinesOf, VERDICT_ORDER, verdictLine } from "./markdown.ts";
import { collapsible, fittedComment, type MarkdownWriter } from "./markdown-writer.ts";
import { planText } from "./text.ts";
import { ACTION_LABELS, blockersOf, changesOf, gapsOf, headline, imageChange, VERDICT_LABELS } from "./wording.ts";

const promotionWaitsOf = ({ warningDetails }: PoolPlan): string[] =>
  warningDetails.filter(({ reason }) => reason === "AwaitingPromotion").map(({ message }) => message);

function fleetHeadline({ verdict, clusters }: FleetPlan): string {
  const namesOf = (test: (plan: ClusterPlan) => boolean): string[] =>
    clusters.filter(test).map(({ cluster }) => cluster);
  const concerned = namesOf((plan) => plan.verdict === verdict);
  if (verdict === "unchanged") return `every pool of ${pluralize(clusters.length, "cluster")} is as configured.`;
  if (verdict === "partial") return `not all of it could be checked on ${formatList(concerned)}.`;
  if (verdict === "blocked") return `it cannot be rolled out on ${formatList(concerned)}.`;
  const waiting = namesOf(({ pools }) => pools.some((pool) => promotionWaitsOf(pool).length > 0));
  const risky = namesOf(({ pools }) => pools.some(({ mayFail }) => mayFail.length > 0));
  const shrinking = namesOf(({ pools }) => pools.some(({ action }) => action === "remove"));
  const deletion = shrinking.length > 0 ? `, and pools of ${formatList(shrinking)} will be deleted` : "";
  const later = waiting.length > 0 ? `, ${waiting.length} after a promotion` : "";
  const caveat = risky.length > 0 ? `, but ${formatList(risky)} may fail` : "";
  return `${concerned.length} of ${pluralize(clusters.length, "cluster")} will change${later}${deletion}${caveat}.`;
}

export const fleetText = (fleet: FleetPlan): string =>
  [
    `${oneLine(`${VERDICT_LABELS[fleet.verdict]}: ${fleetHeadline(fleet)}`)}\n`,
    ...fleet.clusters.map((plan) => `${oneLine(`== Cluster ${plan.cluster} ==`)}\n${planText(plan)}`),
  ].join("\n");

/** A line that holds for a pool in several clusters is given once, behind all their names. */
function sharedLines({ clusters }: FleetPlan, linesOf: (pool: PoolPlan) => string[]): string[] {
  const lines = clusters.flatMap(({ cluster, pools }) =>
    pools.flatMap((pool) => linesOf(pool).map((text) => ({ cluster, pool: pool.name, text }))),
  );
  return [...Map.groupBy(lines, ({ pool, text }) => JSON.stringify([pool, text])).values()].flatMap((same) =>
    same.slice(0, 1).map(
      ({ pool, text }) =>
        `${pool} in ${formatList(
          same.map(({ cluster }) => cluster),
          8,
        )}: ${text}`,
    ),
  );
}

const rowsOf = ({ cluster, pools }: ClusterPlan): string[][] =>
  pools
    .filter(({ verdict }) => verdict !== "unchanged")
    .map((pool) => [
      cluster,
      pool.name,
      pool.verdict === "ready" && promotionWaitsOf(pool).length > 0 ? "after promotion" : pool.verdict,
      ACTION_LABELS[pool.action],
      imageChange(pool),
      String(pool.podsToMove),
      pool.estimatedSeconds ? formatSeconds(pool.estimatedSeconds) : "",
    ]);

/** The table has the image. Its id differs from cloud to cloud, so it would be listed once for each. */
const otherChangesOf = (pool: PoolPlan): string[] =>
  changesOf({ ...pool, changes: pool.changes.filter(({ key }) => key !== "image") });

function fleetBlocks(writer: MarkdownWriter, fleet: FleetPlan): string[] {
  const { clusters, verdict } = fleet;
  const { pools: maxPools, items } = writer.limits;
  const head = ["Cluster", "Pool", "Verdict", "Change", "Image", "Pods to move", "Takes"];
  const hasNews = ({ verdict: own, pools }: ClusterPlan): boolean =>
    own !== "unchanged" || pools.some(({ warnings }) => warnings.length > 0);
  const worstFirst = clusters.filter(hasNews).toSorted((a, b) => VERDICT_ORDER[a.verdict] - VERDICT_ORDER[b.verdict]);
  const detailed = writer.first(worstFirst, Math.floor(maxPools / 3));
  return [
    `## ${verdictLine(verdict, writer.text(fleetHeadline(fleet)))}`,
    ...writer.section("Blockers", sharedLines(fleet, blockersOf)),
    ...writer.section(
      "Not checked",
      clusters.flatMap((plan) => gapsOf(plan).map((gap) => `${plan.cluster}: ${gap}`)),
    ),
    ...writer.table(head, clusters.flatMap(rowsOf), Math.max(maxPools, items)),
    ...writer.section("What else changes", sharedLines(fleet, otherChangesOf)),
    ...writer.section("Promotion", sharedLines(fleet, promotionWaitsOf)),
    ...writer.section("Look out for", sharedLines(fleet, riskLinesOf)),
    ...detailed.flatMap((plan) =>
      collapsible(
        verdictLine(plan.verdict, headline(plan)),
        clusterBlocks(writer, plan, Math.ceil(maxPools / detailed.length)),
      ),
    ),
  ];
}

export const fleetMarkdown = (fleet: FleetPlan): string => fittedComment((writer) => fleetBlocks(writer, fleet));
