/** These functions keep text from the cluster, the cloud and hooks from acting as markup or control codes. */
import { stripVTControlCharacters } from "node:util";

/** Removes whatever could control a terminal or trigger Pulumi's colour directives. */
export const printable = (text: string): string =>
  stripVTControlCharacters(text)
    .replace(/\t/g, " ")
    .replace(/(?!\n)[\p{Cc}\p{Bidi_Control}]/gu, "")
    .replaceAll("<{%", "<{ %");

/** Makes the text printable, and keeps it from starting a line of its own. */
export const oneLine = (text: string): string => printable(text).replace(/\s*[\n\u2028\u2029]\s*/g, " ");

const entity = (character: string): string => `&#${character.codePointAt(0) ?? 0};`;

/** Escapes text for an element's content or a quoted attribute. */
export const escapeHtml = (text: string): string => printable(text).replace(/[&<>"']/g, entity);

/**
 * GitHub and GitLab find mentions, references, emoji and links in the rendered text, so escaping does not stop them. An
 * invisible character inside the word does.
 */
const WORD_JOINER = "&#8288;";
const LINKED = /[@#!$%~&](?=\w)|:(?=[\w/+-])|(?<=www)\./gi;
const MARKUP = /[\\`*_[\]<>|~&$#!]|^[-+=/]|(?<=^\d+)[.)]/g;

/** Escapes text for a line of Markdown or a table cell. */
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
