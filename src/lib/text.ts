import prettyMs from "pretty-ms";

const MAX_LISTED = 3;

export const formatDuration = (ms: number): string => prettyMs(ms);

/** Formats a duration in its two largest units, and never as less than a second. */
export const formatSeconds = (seconds: number): string =>
  prettyMs(Math.max(1, Math.round(seconds)) * 1000, { unitCount: 2 });

export const pluralize = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function formatList(items: readonly string[], most = MAX_LISTED): string {
  const shown = items.slice(0, most).join(", ");
  return items.length > most ? `${shown} and ${items.length - most} more` : shown;
}

/** Ends a text, which may come from the cloud or the cluster, with exactly one full stop. */
export const asSentence = (text: string): string => `${text.replace(/[.\s]+$/, "")}.`;
