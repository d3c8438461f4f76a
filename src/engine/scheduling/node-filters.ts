/** The constraints that depend on the node alone, whatever runs on it. */
import type { SchedulingConstraints, Node, NodeTerms, Selector, Volume } from "../model/cluster.ts";
import { matchesNodeTerms, untoleratedTaint, selectsNode, tolerates } from "../model/selectors.ts";
import type { SchedulerNodes, CandidateNode } from "./node-list.ts";
import { CORDON_TAINT } from "../model/well-known.ts";

export const isCordonedFor = (needs: SchedulingConstraints, node: Node): boolean =>
  node.cordoned && !tolerates(needs.tolerations, CORDON_TAINT);

export const toleratesNode = (needs: SchedulingConstraints, node: Node): boolean =>
  !isCordonedFor(needs, node) && !untoleratedTaint(needs, node.taints);

export const unreachableVolume = (volumes: readonly Volume[], node: Node): Volume | undefined =>
  volumes.find(({ nodeAffinity }) => !matchesNodeTerms(nodeAffinity, node));

export const passesNodeFilters = (needs: SchedulingConstraints, volumes: readonly Volume[], node: Node): boolean =>
  toleratesNode(needs, node) && selectsNode(needs, node) && !unreachableVolume(volumes, node);

/** Equal for pods that every site admits or refuses alike. */
export function nodeFilterKey(needs: SchedulingConstraints, volumes: readonly Volume[], nodes: SchedulerNodes): string {
  const tolerations = needs.tolerations.filter(
    ({ key }) => !key || key === CORDON_TAINT.key || nodes.taintKeys.has(key),
  );
  return JSON.stringify([needs.nodeSelector, needs.nodeAffinity, tolerations, volumes.map((v) => v.nodeAffinity)]);
}

const shortest = (lists: readonly (readonly CandidateNode[])[], nodes: SchedulerNodes): readonly CandidateNode[] =>
  lists.reduce((best, list) => (list.length < best.length ? list : best), nodes.candidates);

const joined = (lists: readonly (readonly CandidateNode[])[]): readonly CandidateNode[] =>
  lists.length === 1 && lists[0] ? lists[0] : [...new Set(lists.flat())];

const narrowBySelector = (selector: Selector, nodes: SchedulerNodes): readonly CandidateNode[] =>
  shortest(
    selector
      .filter(({ operator }) => operator === "In")
      .map(({ key, values }) => joined(values.map((value) => nodes.candidatesWith(key, value)))),
    nodes,
  );

const narrowByTerms = (terms: NodeTerms | undefined, nodes: SchedulerNodes): readonly CandidateNode[] =>
  terms ? joined(terms.map((term) => narrowBySelector(term, nodes))) : nodes.candidates;

/** Looks up labels first, or thousands of pods that are each tied to one host would each scan the fleet. */
export function filterNodes(
  needs: SchedulingConstraints,
  volumes: readonly Volume[],
  nodes: SchedulerNodes,
): CandidateNode[] {
  const allTerms = [[needs.nodeSelector], needs.nodeAffinity, ...volumes.map(({ nodeAffinity }) => nodeAffinity)];
  const narrowed = allTerms.map((terms) => narrowByTerms(terms, nodes));
  return shortest(narrowed, nodes).filter(({ node }) => passesNodeFilters(needs, volumes, node));
}
