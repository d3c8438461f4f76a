import { Refusal } from "./http.ts";

export interface Page<T> {
  readonly items: readonly T[];
  /** The query for the next page. OpenStack offers one whenever a page is full, even if nothing follows. */
  readonly next?: string;
}

export interface PageSizes {
  readonly usual: number;
  readonly largest: number;
}

/** The services leave comparing to their database, and MySQL ignores case. */
export const isSameText = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();

/** Applies `marker` and `limit`. The marker is looked up before filtering, as it need not match the filters. */
export function page<T extends { readonly id: string }>(
  all: readonly T[],
  matches: (item: T) => boolean,
  query: URLSearchParams,
  sizes: PageSizes,
): Page<T> {
  const requested = query.get("limit") ?? "0";
  if (!/^\d+$/.test(requested)) throw new Refusal(400, "limit must be an integer of 0 or more");
  const limit = Math.min(Number(requested) || sizes.usual, sizes.largest);
  const marker = query.get("marker");
  const start = all.findIndex(({ id }) => id === marker) + 1;
  if (marker !== null && start === 0) throw new Refusal(400, `marker [${marker}] not found`);

  const items = all.slice(start).filter(matches).slice(0, limit);
  const last = items[limit - 1];
  if (!last) return { items };
  const next = new URLSearchParams(query);
  next.set("marker", last.id);
  return { items, next: next.toString() };
}
