/** These filters depend on the node alone, and not on the pods that run on it. */
import type { SchedulingConstraints, Node, NodeTerms, Selector, Volume } from "../model/cluster.ts";
import { matchesNodeTerms, untoleratedTaint, selectsNode, tolerates } from "../model/selectors.ts";
import type { SchedulerNodes, CandidateNode } from "./node-list.ts";
import { CORDON_TAINT } from "../model/well-known.ts";

export const isCordonedFor = (constraints: SchedulingConstraints, node: Node): boolean =>
  node.cordoned && !tolerates(constraints.tolerations, CORDON_TAINT);

export const toleratesNode = (constraints: SchedulingConstraints, node: Node): boolean =>
  !isCordonedFor(constraints, node) && !untoleratedTaint(constraints, node.taints);

export const unreachableVolume = (volumes: readonly Volume[], node: Node): Volume | undefined =>
  volumes.find(({ nodeAffinity }) => !matchesNodeTerms(nodeAffinity, node));

export const passesNodeFilters = (
  constraints: SchedulingConstraints,
  volumes: readonly Volume[],
  node: Node,
): boolean => toleratesNode(constraints, node) && selectsNode(constraints, node) && !unreachableVolume(volumes, node);

/** Two pods have the same key if the node filters give them the same answer on every candidate node. */
export function nodeFilterKey(
  constraints: SchedulingConstraints,
  volumes: readonly Volume[],
  nodes: SchedulerNodes,
): string {
  const tolerations = constraints.tolerations.filter(
    ({ key }) => !key || key === CORDON_TAINT.key || nodes.taintKeys.has(key),
  );
  return JSON.stringify([
    constraints.nodeSelector,
    constraints.nodeAffinity,
    tolerations,
    volumes.map((v) => v.nodeAffinity),
  ]);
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

/**
 * Narrows the nodes by label first. Otherwise thousands of pods that are each tied to one host would each scan all
 * nodes.
 */
export function filterNodes(
  constraints: SchedulingConstraints,
  volumes: readonly Volume[],
  nodes: SchedulerNodes,
): CandidateNode[] {
  const allTerms = [
    [constraints.nodeSelector],
    constraints.nodeAffinity,
    ...volumes.map(({ nodeAffinity }) => nodeAffinity),
  ];
  const narrowed = allTerms.map((terms) => narrowByTerms(terms, nodes));
  return shortest(narrowed, nodes).filter(({ node }) => passesNodeFilters(constraints, volumes, node));
}
