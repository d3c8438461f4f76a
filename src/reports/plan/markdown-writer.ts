/** Writes the blocks of a pull-request comment, with all text escaped, and shortens them until the comment fits. */
import { escapeHtml, escapeMarkdown, oneLine } from "../escape.ts";

/** CI finds its earlier comment by this marker. */
const MARKER = "<!-- node-rollout-plan -->";
/** GitHub allows 65,536 characters. The rest is room for a line that CI adds. */
const MAX_COMMENT_LENGTH = 65_000;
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

export const collapsible = (summary: string, blocks: readonly string[]): string[] =>
  blocks.length > 0
    ? [[`<details><summary>${escapeHtml(oneLine(summary))}</summary>`, ...blocks, "</details>"].join("\n\n")]
    : [];

export class MarkdownWriter {
  shortened = false;
  readonly limits: SizeLimits;

  constructor(limits: SizeLimits) {
    this.limits = limits;
  }

  first<Item>(items: readonly Item[], count: number): Item[] {
    this.shortened ||= items.length > count;
    return items.slice(0, count);
  }

  text(text: string): string {
    const kept = this.first(Array.from(text), this.limits.characters).join("");
    return escapeMarkdown(kept === text ? text : `${kept}…`);
  }

  list(items: readonly string[]): string[] {
    const lines = this.first(items, this.limits.items).map((item) => `- ${this.text(item)}`);
    if (lines.length < items.length) lines.push(`- and ${items.length - lines.length} more`);
    return lines.length > 0 ? [lines.join("\n")] : [];
  }

  section(title: string, items: readonly string[]): string[] {
    return items.length > 0 ? [`**${title}**`, ...this.list(items)] : [];
  }

  table(head: readonly string[], rows: readonly (readonly string[])[], maxRows: number): string[] {
    const shown = this.first(rows, maxRows).map((cells) => cells.map((cell) => this.text(cell)));
    if (shown.length < rows.length) shown.push([`and ${rows.length - shown.length} more`]);
    const lines = [head, head.map(() => "---"), ...shown].map((cells) => `| ${cells.join(" | ")} |`);
    return rows.length > 0 ? [lines.join("\n")] : [];
  }
}

/** `write` returns the comment's blocks, the first of which is its heading. */
export function fittedComment(write: (writer: MarkdownWriter) => string[]): string {
  let comment = "";
  for (const limits of SIZE_LIMITS) {
    const writer = new MarkdownWriter(limits);
    const blocks = write(writer);
    comment = `${MARKER}\n${[...blocks, ...(writer.shortened ? [SHORTENED] : [])].join("\n\n")}\n`;
    if (comment.length <= MAX_COMMENT_LENGTH) break;
  }
  return comment;
}
