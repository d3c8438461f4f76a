/** The constraints that depend on the node alone, whatever runs on it. */
import { CORDON_TAINT, type Needs, type Node, type NodeTerms, type Selector, type Volume } from "../model/cluster.ts";
import { matchesNodeTerms, repellingTaint, selectsNode, tolerates } from "../model/selectors.ts";
import type { Fleet, Site } from "./node-list.ts";

export const isCordonedFor = (needs: Needs, node: Node): boolean =>
  node.cordoned && !tolerates(needs.tolerations, CORDON_TAINT);

export const toleratesNode = (needs: Needs, node: Node): boolean =>
  !isCordonedFor(needs, node) && !repellingTaint(needs, node.taints);

export const unreachableVolume = (volumes: readonly Volume[], node: Node): Volume | undefined =>
  volumes.find(({ nodeAffinity }) => !matchesNodeTerms(nodeAffinity, node));

export const admits = (needs: Needs, volumes: readonly Volume[], node: Node): boolean =>
  toleratesNode(needs, node) && selectsNode(needs, node) && !unreachableVolume(volumes, node);

/** Equal for pods that every site admits or refuses alike. */
export function admissionKey(needs: Needs, volumes: readonly Volume[], fleet: Fleet): string {
  const tolerations = needs.tolerations.filter(
    ({ key }) => !key || key === CORDON_TAINT.key || fleet.taintKeys.has(key),
  );
  return JSON.stringify([needs.nodeSelector, needs.nodeAffinity, tolerations, volumes.map((v) => v.nodeAffinity)]);
}

const shortest = (lists: readonly (readonly Site[])[], fleet: Fleet): readonly Site[] =>
  lists.reduce((best, list) => (list.length < best.length ? list : best), fleet.sites);

const joined = (lists: readonly (readonly Site[])[]): readonly Site[] =>
  lists.length === 1 && lists[0] ? lists[0] : [...new Set(lists.flat())];

const narrowBySelector = (selector: Selector, fleet: Fleet): readonly Site[] =>
  shortest(
    selector
      .filter(({ operator }) => operator === "In")
      .map(({ key, values }) => joined(values.map((value) => fleet.sitesWith(key, value)))),
    fleet,
  );

const narrowByTerms = (terms: NodeTerms | undefined, fleet: Fleet): readonly Site[] =>
  terms ? joined(terms.map((term) => narrowBySelector(term, fleet))) : fleet.sites;

/** Looks up labels first, or thousands of pods that are each tied to one host would each scan the fleet. */
export function admittingSites(needs: Needs, volumes: readonly Volume[], fleet: Fleet): Site[] {
  const allTerms = [[needs.nodeSelector], needs.nodeAffinity, ...volumes.map(({ nodeAffinity }) => nodeAffinity)];
  const narrowed = allTerms.map((terms) => narrowByTerms(terms, fleet));
  return shortest(narrowed, fleet).filter(({ node }) => admits(needs, volumes, node));
}
