/** A pull-request comment: the verdict and what a reviewer must not miss first, and the rest folded. */
import { span } from "../../lib/text.ts";
import type { Plan, PoolPlan } from "../../engine/forecast/plan.ts";
import { escapeHtml, escapeMarkdown, oneLine } from "../escape.ts";
import { gantt } from "./mermaid.ts";
import {
  ACTIONS,
  blockersOf,
  factsOf,
  headline,
  imageShift,
  otherWarningsOf,
  parkedOf,
  risksOf,
  VERDICTS,
  waitsOf,
} from "./wording.ts";

/** CI finds its earlier comment by this. */
const MARKER = "<!-- node-rollout-plan -->";
/** GitHub's 65,536, less room for a line that CI adds. */
const LIMIT = 65_000;
const ICONS = { ready: "✅", blocked: "⛔", partial: "⚠️", unchanged: "✅" };
const SHORTENED = "_Shortened to fit. `node-rollout plan --format json` has everything._";

/** How many pools, items of a list and characters of a text are shown. */
interface Room {
  readonly pools: number;
  readonly items: number;
  readonly characters: number;
}

/** The last fits whatever the plan holds, though one character can grow to twelve when it is escaped. */
const ROOMS: readonly Room[] = [
  { pools: 100, items: 200, characters: 2000 },
  { pools: 50, items: 20, characters: 1000 },
  { pools: 20, items: 8, characters: 500 },
  { pools: 8, items: 3, characters: 300 },
  { pools: 2, items: 2, characters: 80 },
];
const URGENCY = { blocked: 0, partial: 1, ready: 2, unchanged: 3 };

const folded = (summary: string, blocks: readonly string[]): string[] =>
  blocks.length > 0
    ? [[`<details><summary>${escapeHtml(oneLine(summary))}</summary>`, ...blocks, "</details>"].join("\n\n")]
    : [];

class Comment {
  shortened = false;
  readonly #room: Room;

  constructor(room: Room) {
    this.#room = room;
  }

  render(plan: Plan): string {
    const urgentFirst = plan.pools.toSorted((a, b) => URGENCY[a.verdict] - URGENCY[b.verdict]);
    const pools = this.#first(urgentFirst, this.#room.pools);
    const each = (tell: (pool: PoolPlan) => string[]): string[] =>
      pools.flatMap((pool) => tell(pool).map((text) => `${pool.name}: ${text}`));
    const blocks = [
      `${MARKER}\n## ${ICONS[plan.verdict]} ${VERDICTS[plan.verdict]}: ${this.#text(headline(plan))}`,
      ...this.#section("Blockers", each(blockersOf)),
      ...this.#section("Parked now", parkedOf(plan)),
      ...this.#section("Not checked", plan.gaps),
      ...this.#table(
        ["Pool", "Verdict", "Change", "Image", "Pods to move", "Done after"],
        pools.map(summaryOf),
        Infinity,
      ),
      ...this.#section(
        "Look out for",
        each((pool) => risksOf(pool).map(([label, text]) => `${label}: ${text}`)),
      ),
      ...this.#section("Not in the estimate", waitsOf(plan)),
      ...gantt(pools),
      ...pools.filter(({ verdict }) => verdict !== "unchanged").flatMap((pool) => this.#details(pool)),
      ...folded("What the estimate assumes", this.#list(plan.assumptions)),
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
    return folded(`Pool ${pool.name}`, [
      ...this.#table(["Topic", "Plan"], factsOf(pool), Infinity),
      ...this.#section("Warnings", otherWarningsOf(pool)),
      ...this.#table(["Workload", "Pods to move", "Down", "Loses emptyDir"], workloads, this.#room.items),
    ]);
  }

  #first<Item>(items: readonly Item[], count: number): Item[] {
    this.shortened ||= items.length > count;
    return items.slice(0, count);
  }

  #text(text: string): string {
    const kept = this.#first(Array.from(text), this.#room.characters).join("");
    return escapeMarkdown(kept === text ? text : `${kept}…`);
  }

  #list(items: readonly string[]): string[] {
    const lines = this.#first(items, this.#room.items).map((item) => `- ${this.#text(item)}`);
    if (lines.length < items.length) lines.push(`- and ${items.length - lines.length} more`);
    return lines.length > 0 ? [lines.join("\n")] : [];
  }

  #section(title: string, items: readonly string[]): string[] {
    return items.length > 0 ? [`**${title}**`, ...this.#list(items)] : [];
  }

  #table(head: readonly string[], rows: readonly (readonly string[])[], most: number): string[] {
    const shown = this.#first(rows, most).map((cells) => cells.map((cell) => this.#text(cell)));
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
    ACTIONS[action],
    imageShift(pool),
    String(podsToMove),
    estimatedSeconds ? span(estimatedSeconds) : "",
  ];
}

export function planMarkdown(plan: Plan): string {
  let comment = "";
  for (const room of ROOMS) {
    comment = new Comment(room).render(plan);
    if (comment.length <= LIMIT) break;
  }
  return comment;
}
