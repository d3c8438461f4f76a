/** A hash covers a config's exact code points, so the same text in another Unicode form has another hash. */
import type { Template } from "../engine/journal.ts";

const isPlainObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;

function mapTexts(value: unknown, map: (text: string) => string): unknown {
  if (typeof value === "string") return map(value);
  if (Array.isArray(value)) return value.map((item) => mapTexts(item, map));
  if (!isPlainObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [map(key), mapTexts(item, map)]));
}

export function textsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  if (Array.isArray(value)) return value.flatMap(textsIn);
  return isPlainObject(value) ? Object.entries(value).flatMap(textsIn) : [];
}

/**
 * Lists the forms in which `settings` may have been written when `recorded` was made. A text that the template records
 * takes that form. Any other, such as a secret, is tried as it is, in NFC and in NFD.
 */
export function unicodeSpellings<T>(settings: T, recorded: Template): T[] {
  // The cloud chose the form of the image's name.
  const known = new Map(textsIn({ ...recorded, imageName: undefined }).map((text) => [text.normalize(), text]));
  return [undefined, "NFC", "NFD"].map(
    (form) => mapTexts(settings, (text) => known.get(text.normalize()) ?? (form ? text.normalize(form) : text)) as T,
  );
}
