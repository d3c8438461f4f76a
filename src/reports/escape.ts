/** Text from the cluster, the cloud and hooks stays text, wherever it is shown. */
import { stripVTControlCharacters } from "node:util";

/** It cannot drive the terminal or Pulumi's own colours. */
export const printable = (text: string): string =>
  stripVTControlCharacters(text)
    .replace(/\t/g, " ")
    .replace(/(?!\n)[\p{Cc}\p{Bidi_Control}]/gu, "")
    .replaceAll("<{%", "<{ %");

/** It cannot start a line of its own either. */
export const oneLine = (text: string): string => printable(text).replace(/\s*[\n\u2028\u2029]\s*/g, " ");

const entity = (character: string): string => `&#${character.codePointAt(0) ?? 0};`;

/** For an element's text, or an attribute in quotes. */
export const escapeHtml = (text: string): string => printable(text).replace(/[&<>"']/g, entity);

/** GitHub and GitLab find mentions, references, emoji and links in rendered text, where only a break stops them. */
const WORD_JOINER = "&#8288;";
const LINKED = /[@#!$%~&](?=\w)|:(?=[\w/+-])|(?<=www)\./gi;
const MARKUP = /[\\`*_[\]<>|~&$#!]|^[-+=/]|(?<=^\d+)[.)]/g;

/** For a line of Markdown, or a table's cell. */
export function escapeMarkdown(text: string): string {
  const pattern = new RegExp(`(${LINKED.source})|${MARKUP.source}`, "gi");
  return oneLine(text)
    .trim()
    .replace(pattern, (character, linked?: string) => entity(character) + (linked ? WORD_JOINER : ""));
}

/** Mermaid's grammar has no escape that holds everywhere, so a label keeps only harmless characters. */
export const escapeMermaid = (text: string): string =>
  oneLine(text)
    .replace(/[^\p{L}\p{N} ./_-]+/gu, " ")
    .trim();
