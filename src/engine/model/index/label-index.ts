/** These indexes look up objects by selector, and selectors by object, without scanning a namespace. */
import type { Labels, PodTerm, Requirement, Selector } from "../cluster.ts";
import { matches } from "../selectors.ts";
import { Multimap } from "../../../lib/multimap.ts";

export type PodQuery = Pick<PodTerm, "namespaces" | "selector">;

interface Labelled {
  readonly namespace: string;
  readonly labels: Labels;
}

export const coversNamespace = ({ namespaces }: PodQuery, namespace: string): boolean =>
  namespaces === "all" || namespaces.includes(namespace);

export const queryMatches = (query: PodQuery, { namespace, labels }: Labelled): boolean =>
  coversNamespace(query, namespace) && matches(query.selector, labels);

/** No label has an empty key, so this key can hold the items that concern the whole namespace. */
const ANY = "";

/**
 * Holds items by namespace, label key and value. The maps are nested because joining the three costs more than the
 * lookup.
 */
class LabelBuckets<Item> {
  readonly #namespaces = new Map<string, Map<string, Multimap<Item>>>();

  get(namespace: string, key: string, value: string): ReadonlySet<Item> | undefined {
    return this.#namespaces.get(namespace)?.get(key)?.get(value);
  }

  toggle(namespace: string, [key, value]: readonly [string, string], item: Item, present: boolean): void {
    const byKey = this.#namespaces.get(namespace) ?? new Map<string, Multimap<Item>>();
    const byValue = byKey.get(key) ?? new Multimap<Item>();
    byValue.toggle(value, item, present);
    if (byValue.isEmpty) byKey.delete(key);
    else byKey.set(key, byValue);
    if (byKey.size === 0) this.#namespaces.delete(namespace);
    else this.#namespaces.set(namespace, byKey);
  }

  has(namespace: string): boolean {
    return this.#namespaces.has(namespace);
  }

  namespaces(): Iterable<string> {
    return this.#namespaces.keys();
  }
}

const WHOLE_NAMESPACE: Requirement = { key: ANY, operator: "In", values: [ANY] };

const isEquality = ({ operator }: Requirement): boolean => operator === "In";

/** Finds the objects that a selector matches. */
export class LabelIndex<Item extends Labelled> {
  readonly #items = new LabelBuckets<Item>();

  toggle(item: Item, present: boolean): void {
    this.#items.toggle(item.namespace, [ANY, ANY], item, present);
    for (const label of Object.entries(item.labels)) this.#items.toggle(item.namespace, label, item, present);
  }

  matching(namespaces: readonly string[] | "all", selector: Selector | undefined): Item[] {
    if (!selector) return [];
    const found: Item[] = [];
    for (const namespace of namespaces === "all" ? this.#items.namespaces() : new Set(namespaces)) {
      this.#collect(namespace, selector, found);
    }
    return found;
  }

  #collect(namespace: string, selector: Selector, found: Item[]): void {
    const narrowest = this.#narrowest(namespace, selector);
    const rest = selector.filter((requirement) => requirement !== narrowest);
    for (const value of new Set(narrowest.values)) {
      const items = this.#items.get(namespace, narrowest.key, value) ?? [];
      for (const item of items) if (rest.length === 0 || matches(rest, item.labels)) found.push(item);
    }
  }

  #narrowest(namespace: string, selector: Selector): Requirement {
    const sizeOf = ({ key, values }: Requirement): number =>
      values.reduce((sum, value) => sum + (this.#items.get(namespace, key, value)?.size ?? 0), 0);
    return selector
      .filter(isEquality)
      .reduce((best, requirement) => (sizeOf(requirement) <= sizeOf(best) ? requirement : best), WHOLE_NAMESPACE);
  }
}

/** Finds the selectors that match an object. */
export class SelectorIndex<Item extends { readonly selector: Selector | undefined }> {
  readonly #items = new LabelBuckets<Item>();

  toggle(namespace: string, item: Item, present: boolean): void {
    if (!item.selector) return;
    const { key, values } = item.selector.find(isEquality) ?? WHOLE_NAMESPACE;
    for (const value of values) this.#items.toggle(namespace, [key, value], item, present);
  }

  selecting(namespace: string, labels: Labels): Item[] {
    const found: Item[] = [];
    if (!this.#items.has(namespace)) return found;
    for (const key of [ANY, ...Object.keys(labels)]) {
      const items = this.#items.get(namespace, key, labels[key] ?? ANY);
      if (!items) continue;
      for (const item of items) if (matches(item.selector, labels)) found.push(item);
    }
    return found;
  }
}

const ANY_NAMESPACE = "*";

/** Finds the queries that match an object. Unlike a selector, a query may cover several namespaces. */
export class QueryIndex<Item extends PodQuery> {
  readonly #items = new SelectorIndex<Item>();

  toggle(item: Item, present: boolean): void {
    const namespaces = item.namespaces === "all" ? [ANY_NAMESPACE] : item.namespaces;
    for (const namespace of namespaces) this.#items.toggle(namespace, item, present);
  }

  selecting({ namespace, labels }: Labelled): Item[] {
    return this.#items.selecting(namespace, labels).concat(this.#items.selecting(ANY_NAMESPACE, labels));
  }
}
