/** Renders a plan as a pull-request comment. The verdict and the risks come first, and the rest is folded. */
import { formatSeconds } from "../../lib/text.ts";
import type { ClusterPlan, PlanVerdict, PoolPlan } from "../../engine/forecast/plan.ts";
import { collapsible, fittedComment, type MarkdownWriter } from "./markdown-writer.ts";
import { ganttChart } from "./mermaid.ts";
import {
  ACTION_LABELS,
  blockersOf,
  changesOf,
  factsOf,
  gapsOf,
  headline,
  imageChange,
  otherWarningsOf,
  parkedOf,
  risksOf,
  VERDICT_LABELS,
  waitsOf,
} from "./wording.ts";

const ICONS = { ready: "✅", blocked: "⛔", partial: "⚠️", unchanged: "✅" };
export const VERDICT_ORDER = { blocked: 0, partial: 1, ready: 2, unchanged: 3 };

export const verdictLine = (verdict: PlanVerdict, text: string): string =>
  `${ICONS[verdict]} ${VERDICT_LABELS[verdict]}: ${text}`;

function summaryOf(pool: PoolPlan): string[] {
  const { name, verdict, action, podsToMove, estimatedSeconds } = pool;
  return [
    name,
    verdict,
    ACTION_LABELS[action],
    imageChange(pool),
    String(podsToMove),
    estimatedSeconds ? formatSeconds(estimatedSeconds) : "",
  ];
}

function detailsOf(writer: MarkdownWriter, pool: PoolPlan): string[] {
  const yes = (flag: boolean): string => (flag ? "yes" : "");
  const workloads = pool.workloads.map(({ id, pods, down, losesEmptyDir }) => [
    id,
    String(pods),
    yes(down),
    yes(losesEmptyDir),
  ]);
  return collapsible(`Pool ${pool.name}`, [
    ...writer.table(["Topic", "Plan"], factsOf(pool), Infinity),
    ...writer.section("Warnings", otherWarningsOf(pool)),
    ...writer.table(["Workload", "Pods to move", "Down", "Loses emptyDir"], workloads, writer.limits.items),
  ]);
}

export const riskLinesOf = (pool: PoolPlan): string[] => risksOf(pool).map(([label, text]) => `${label}: ${text}`);

/** Returns all that stands below a cluster's heading. */
export function clusterBlocks(writer: MarkdownWriter, plan: ClusterPlan, maxPools: number): string[] {
  const blockedFirst = plan.pools.toSorted((a, b) => VERDICT_ORDER[a.verdict] - VERDICT_ORDER[b.verdict]);
  const pools = writer.first(blockedFirst, maxPools);
  const each = (linesOf: (pool: PoolPlan) => string[]): string[] =>
    pools.flatMap((pool) => linesOf(pool).map((text) => `${pool.name}: ${text}`));
  return [
    ...writer.section("Blockers", each(blockersOf)),
    ...writer.section("Parked now", parkedOf(plan)),
    ...writer.section("Not checked", gapsOf(plan)),
    ...writer.table(
      ["Pool", "Verdict", "Change", "Image", "Pods to move", "Done after"],
      pools.map(summaryOf),
      Infinity,
    ),
    ...writer.section("What changes", each(changesOf)),
    ...writer.section("Look out for", each(riskLinesOf)),
    ...writer.section("Not in the estimate", waitsOf(plan)),
    ...ganttChart(pools),
    ...pools
      .filter(({ verdict, warnings }) => verdict !== "unchanged" || warnings.length > 0)
      .flatMap((pool) => detailsOf(writer, pool)),
    ...collapsible("What the estimate assumes", writer.list(plan.assumptions)),
  ];
}

export const planMarkdown = (plan: ClusterPlan): string =>
  fittedComment((writer) => [
    `## ${verdictLine(plan.verdict, writer.text(headline(plan)))}`,
    ...clusterBlocks(writer, plan, writer.limits.pools),
  ]);
