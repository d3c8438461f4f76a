import prettyMs from "pretty-ms";

const MAX_LISTED = 3;

export const duration = (ms: number): string => prettyMs(ms);

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function listed(items: readonly string[]): string {
  const shown = items.slice(0, MAX_LISTED).join(", ");
  return items.length > MAX_LISTED ? `${shown} and ${items.length - MAX_LISTED} more` : shown;
}

/** Ends a text, which may come from the cloud or the cluster, with exactly one full stop. */
export const sentence = (text: string): string => `${text.replace(/[.\s]+$/, "")}.`;
