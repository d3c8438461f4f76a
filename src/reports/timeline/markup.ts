/** Builds HTML in which every value is escaped, unless it is itself Markup. */
import { escapeHtml } from "../escape.ts";

export class Markup {
  readonly html: string;

  constructor(html: string) {
    this.html = html;
  }
}

export type Content = Markup | string | number | false | undefined | readonly Content[];

function htmlOf(content: Content): string {
  if (content instanceof Markup) return content.html;
  if (typeof content === "object") return content.map(htmlOf).join("");
  if (content === false || content === undefined) return "";
  return escapeHtml(String(content));
}

export const markup = (parts: TemplateStringsArray, ...values: Content[]): Markup =>
  new Markup(String.raw({ raw: parts }, ...values.map(htmlOf)));
