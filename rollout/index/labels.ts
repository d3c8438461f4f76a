/** Lookups between labels and selectors, in both directions, that do not scan a namespace. */
import type { Labels, Requirement, Selector } from "../model/cluster.ts";
import { matches } from "../model/selectors.ts";
import { Multimap } from "./multimap.ts";

const labelSlot = (namespace: string, key: string, value: string): string => `${namespace} ${key}=${value}`;

const slotsOfLabels = (namespace: string, labels: Labels): string[] => [
  namespace,
  ...Object.entries(labels).map(([key, value]) => labelSlot(namespace, key, value)),
];

const slotsOfRequirement = (namespace: string, { key, values }: Requirement): string[] =>
  [...new Set(values)].map((value) => labelSlot(namespace, key, value));

const isEquality = ({ operator }: Requirement): boolean => operator === "In";

/** Finds the objects that a selector matches. */
export class LabelIndex<Item extends { readonly namespace: string; readonly labels: Labels }> {
  readonly #items = new Multimap<Item>();

  toggle(item: Item, present: boolean): void {
    for (const slot of slotsOfLabels(item.namespace, item.labels)) this.#items.toggle(slot, item, present);
  }

  matching(namespace: string, selector: Selector | undefined): Item[] {
    if (!selector) return [];
    const sizeOf = (slots: string[]): number => slots.reduce((sum, slot) => sum + this.#items.get(slot).size, 0);
    const narrowest = selector
      .filter(isEquality)
      .map((requirement) => slotsOfRequirement(namespace, requirement))
      .reduce((best, slots) => (sizeOf(slots) < sizeOf(best) ? slots : best), [namespace]);
    return narrowest.flatMap((slot) => [...this.#items.get(slot)]).filter((item) => matches(selector, item.labels));
  }
}

/** Finds the selectors that match an object. */
export class SelectorIndex<Item extends { readonly selector: Selector | undefined }> {
  readonly #items = new Multimap<Item>();

  toggle(namespace: string, item: Item, present: boolean): void {
    if (!item.selector) return;
    const equality = item.selector.find(isEquality);
    const slots = equality ? slotsOfRequirement(namespace, equality) : [namespace];
    for (const slot of slots) this.#items.toggle(slot, item, present);
  }

  selecting(namespace: string, labels: Labels): Item[] {
    const found: Item[] = [];
    for (const slot of slotsOfLabels(namespace, labels)) {
      for (const item of this.#items.get(slot)) if (matches(item.selector, labels)) found.push(item);
    }
    return found;
  }
}
