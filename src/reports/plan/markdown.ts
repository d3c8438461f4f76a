/** Renders a plan as a pull-request comment. The verdict and the risks come first, and the rest is folded. */
import { formatSeconds } from "../../lib/text.ts";
import type { ClusterPlan, PoolPlan } from "../../engine/forecast/plan.ts";
import { escapeHtml, escapeMarkdown, oneLine } from "../escape.ts";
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

/** CI finds its earlier comment by this marker. */
const MARKER = "<!-- node-rollout-plan -->";
/** GitHub allows 65,536 characters. The rest is room for a line that CI adds. */
const MAX_COMMENT_LENGTH = 65_000;
const ICONS = { ready: "✅", blocked: "⛔", partial: "⚠️", unchanged: "✅" };
const SHORTENED = "_Shortened to fit. `node-rollout plan --format json` has everything._";

/** How many pools, items of a list and characters of a text are shown. */
interface SizeLimits {
  readonly pools: number;
  readonly items: number;
  readonly characters: number;
}

/** These limits are tried in turn. The last fits any plan, even though escaping can turn one character into twelve. */
const SIZE_LIMITS: readonly SizeLimits[] = [
  { pools: 100, items: 200, characters: 2000 },
  { pools: 50, items: 20, characters: 1000 },
  { pools: 20, items: 8, characters: 500 },
  { pools: 8, items: 3, characters: 300 },
  { pools: 2, items: 2, characters: 80 },
];
const VERDICT_ORDER = { blocked: 0, partial: 1, ready: 2, unchanged: 3 };

const collapsible = (summary: string, blocks: readonly string[]): string[] =>
  blocks.length > 0
    ? [[`<details><summary>${escapeHtml(oneLine(summary))}</summary>`, ...blocks, "</details>"].join("\n\n")]
    : [];

class PlanComment {
  shortened = false;
  readonly #limits: SizeLimits;

  constructor(limits: SizeLimits) {
    this.#limits = limits;
  }

  render(plan: ClusterPlan): string {
    const blockedFirst = plan.pools.toSorted((a, b) => VERDICT_ORDER[a.verdict] - VERDICT_ORDER[b.verdict]);
    const pools = this.#first(blockedFirst, this.#limits.pools);
    const each = (linesOf: (pool: PoolPlan) => string[]): string[] =>
      pools.flatMap((pool) => linesOf(pool).map((text) => `${pool.name}: ${text}`));
    const blocks = [
      `${MARKER}\n## ${ICONS[plan.verdict]} ${VERDICT_LABELS[plan.verdict]}: ${this.#text(headline(plan))}`,
      ...this.#section("Blockers", each(blockersOf)),
      ...this.#section("Parked now", parkedOf(plan)),
      ...this.#section("Not checked", gapsOf(plan)),
      ...this.#table(
        ["Pool", "Verdict", "Change", "Image", "Pods to move", "Done after"],
        pools.map(summaryOf),
        Infinity,
      ),
      ...this.#section("What changes", each(changesOf)),
      ...this.#section(
        "Look out for",
        each((pool) => risksOf(pool).map(([label, text]) => `${label}: ${text}`)),
      ),
      ...this.#section("Not in the estimate", waitsOf(plan)),
      ...ganttChart(pools),
      ...pools
        .filter(({ verdict, warnings }) => verdict !== "unchanged" || warnings.length > 0)
        .flatMap((pool) => this.#details(pool)),
      ...collapsible("What the estimate assumes", this.#list(plan.assumptions)),
    ];
    return `${[...blocks, ...(this.shortened ? [SHORTENED] : [])].join("\n\n")}\n`;
  }

  #details(pool: PoolPlan): string[] {
    const yes = (flag: boolean): string => (flag ? "yes" : "");
    const workloads = pool.workloads.map(({ id, pods, down, losesEmptyDir }) => [
      id,
      String(pods),
      yes(down),
      yes(losesEmptyDir),
    ]);
    return collapsible(`Pool ${pool.name}`, [
      ...this.#table(["Topic", "Plan"], factsOf(pool), Infinity),
      ...this.#section("Warnings", otherWarningsOf(pool)),
      ...this.#table(["Workload", "Pods to move", "Down", "Loses emptyDir"], workloads, this.#limits.items),
    ]);
  }

  #first<Item>(items: readonly Item[], count: number): Item[] {
    this.shortened ||= items.length > count;
    return items.slice(0, count);
  }

  #text(text: string): string {
    const kept = this.#first(Array.from(text), this.#limits.characters).join("");
    return escapeMarkdown(kept === text ? text : `${kept}…`);
  }

  #list(items: readonly string[]): string[] {
    const lines = this.#first(items, this.#limits.items).map((item) => `- ${this.#text(item)}`);
    if (lines.length < items.length) lines.push(`- and ${items.length - lines.length} more`);
    return lines.length > 0 ? [lines.join("\n")] : [];
  }

  #section(title: string, items: readonly string[]): string[] {
    return items.length > 0 ? [`**${title}**`, ...this.#list(items)] : [];
  }

  #table(head: readonly string[], rows: readonly (readonly string[])[], maxRows: number): string[] {
    const shown = this.#first(rows, maxRows).map((cells) => cells.map((cell) => this.#text(cell)));
    if (shown.length < rows.length) shown.push([`and ${rows.length - shown.length} more`]);
    const lines = [head, head.map(() => "---"), ...shown].map((cells) => `| ${cells.join(" | ")} |`);
    return rows.length > 0 ? [lines.join("\n")] : [];
  }
}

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

export function planMarkdown(plan: ClusterPlan): string {
  let comment = "";
  for (const limits of SIZE_LIMITS) {
    comment = new PlanComment(limits).render(plan);
    if (comment.length <= MAX_COMMENT_LENGTH) break;
  }
  return comment;
}
