/**
 * Simulates kube-scheduler's hard constraints. This shares no code with engine/scheduling/, so that each checks the
 * other.
 */
import type { ClusterView } from "../model/index/cluster-index.ts";
import {
  type SchedulingConstraints,
  type Node,
  NODE_NAME_FIELD,
  type Pod,
  type PodTerm,
  type TopologySpread,
  type Volume,
} from "../model/cluster.ts";
import { isTerminating } from "../model/pods.ts";
import { matches, matchesNodeTerms, untoleratedTaint, selectsNode, tolerates } from "../model/selectors.ts";
import { type NodeClasses, HOSTNAME } from "./node-classes.ts";

type Filter = (node: Node) => boolean;

export interface SchedulerFilters {
  /** This filter gives the same answer for all nodes of a class. */
  readonly nodeClass: Filter;
  readonly node: Filter;
  /** This is the part of `node` that preemption cannot help with. */
  readonly nodeApartFromRoom: Filter;
}

export const CORDON_TAINT = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" } as const;

const toleratesNode = (constraints: SchedulingConstraints, node: Node): boolean =>
  !untoleratedTaint(constraints, node.taints) && (!node.cordoned || tolerates(constraints.tolerations, CORDON_TAINT));

function hasRoom(index: ClusterView, { constraints }: Pod, node: Node, nominated: readonly Pod[]): boolean {
  const { requests, hostPorts } = constraints;
  const load = index.loadOf(node.name);
  for (const resource in requests) {
    const amount = requests[resource] ?? 0;
    let used = load.requested[resource] ?? 0;
    for (const other of nominated) used += other.constraints.requests[resource] ?? 0;
    if (amount > 0 && amount + used > (node.allocatable[resource] ?? 0)) return false;
  }
  if (hostPorts.length === 0) return true;
  const taken = [...load.movable.keys(), ...load.nodeBound].flatMap((other) => other.constraints.hostPorts);
  return !hostPorts.some(({ port, protocol, address }) =>
    taken.some(
      (other) =>
        other.port === port &&
        other.protocol === protocol &&
        (other.address === address || [address, other.address].includes("0.0.0.0")),
    ),
  );
}

function canAttach(index: ClusterView, volumes: readonly Volume[], { name }: Node): boolean {
  return Object.entries(index.attachLimitsOn(name) ?? {}).every(([driver, limit]) => {
    const namesOf = (all: readonly Volume[]): string[] => all.filter((v) => v.driver === driver).map((v) => v.name);
    const { movable, nodeBound } = index.loadOf(name);
    const present = new Set([
      ...namesOf([...movable.keys(), ...nodeBound].flatMap((other) => index.storage.mountedBy(other))),
      ...[...index.attachmentsOn(name)].flatMap((each) => (each.driver === driver ? (each.volumeName ?? []) : [])),
    ]);
    const { size } = present.union(new Set(namesOf(volumes)));
    return size === present.size || size <= limit;
  });
}

const nodeOf = (index: ClusterView, { nodeName = "" }: Pod): Node | undefined => index.nodes.get(nodeName);

function domainsOf(index: ClusterView, term: PodTerm): Set<string> {
  const pods = index.podsMatching(term.namespaces, term.selector);
  return new Set(pods.flatMap((pod) => nodeOf(index, pod)?.labels[term.topologyKey] ?? []));
}

function affinityFilters(index: ClusterView, pod: Pod): Filter[] {
  const affinity = pod.constraints.affinity.map((term): Filter => {
    const domains = domainsOf(index, term);
    const isFirst = domains.size === 0 && matches(term.selector, pod.labels);
    return ({ labels: { [term.topologyKey]: domain } }) => domain !== undefined && (isFirst || domains.has(domain));
  });
  const forbidden = new Map<string, Set<string>>();
  const forbid = (key: string, domain: string | undefined): void => {
    if (domain !== undefined) forbidden.set(key, (forbidden.get(key) ?? new Set<string>()).add(domain));
  };
  for (const term of pod.constraints.antiAffinity)
    for (const domain of domainsOf(index, term)) forbid(term.topologyKey, domain);
  for (const { pod: other, term } of index.antiAffinitiesAgainst(pod)) {
    forbid(term.topologyKey, nodeOf(index, other)?.labels[term.topologyKey]);
  }
  const antiAffinity = [...forbidden].map(([key, domains]): Filter => {
    return ({ labels: { [key]: domain } }) => domain === undefined || !domains.has(domain);
  });
  return [...affinity, ...antiAffinity];
}

function spreadFilter(index: ClusterView, nodeClasses: NodeClasses, pod: Pod, spread: TopologySpread): Filter {
  const key = spread.topologyKey;
  const isEligible = (node: Node): boolean =>
    node.labels[key] !== undefined &&
    (!spread.honoursNodeAffinity || selectsNode(pod.constraints, node)) &&
    (!spread.honoursTaints || toleratesNode(pod.constraints, node));
  const eligible = [...nodeClasses.all()].filter(({ sample }) => isEligible(sample));
  const domains =
    key === HOSTNAME
      ? eligible.reduce((sum, { size }) => sum + size, 0)
      : new Set(eligible.map(({ sample }) => sample.labels[key])).size;
  const counts = new Map<string | undefined, number>();
  for (const other of index.podsMatching([pod.namespace], spread.selector)) {
    const node = nodeOf(index, other);
    if (!node || isTerminating(other) || !isEligible(node)) continue;
    counts.set(node.labels[key], (counts.get(node.labels[key]) ?? 0) + 1);
  }
  const least = counts.size < Math.max(domains, spread.minDomains) ? 0 : Math.min(...counts.values());
  const most = least + spread.maxSkew - Number(matches(spread.selector, pod.labels));
  return ({ labels }) => labels[key] !== undefined && (counts.get(labels[key]) ?? 0) <= most;
}

/** `nominatedOn` lists the pods that have preempted others on a node, and keep that room from this pod. */
export function filtersFor(
  index: ClusterView,
  nodeClasses: NodeClasses,
  pod: Pod,
  nominatedOn: (node: Node) => readonly Pod[],
): SchedulerFilters {
  const { constraints } = pod;
  const allTerms = [
    [constraints.nodeSelector],
    constraints.nodeAffinity,
    ...index.volumesOf(pod).map((v) => v.nodeAffinity),
  ];
  const isSelected: Filter = (node) => allTerms.every((terms) => matchesNodeTerms(terms, node));
  const namesHosts = allTerms.some((terms) =>
    terms?.some((term) => term.some(({ key }) => key === HOSTNAME || key === NODE_NAME_FIELD)),
  );
  const byPods = [
    ...affinityFilters(index, pod),
    ...constraints.spread.map((s) => spreadFilter(index, nodeClasses, pod, s)),
  ];
  const isLocal = ({ topologyKey }: { topologyKey: string }): boolean => topologyKey === HOSTNAME;
  const rules = [
    ...constraints.affinity,
    ...constraints.antiAffinity,
    ...constraints.spread,
    ...index.antiAffinitiesAgainst(pod).map((r) => r.term),
  ];
  const [wide, local]: [Filter[], Filter[]] = rules.some(isLocal) ? [[], byPods] : [byPods, []];
  (namesHosts ? local : wide).push(isSelected);
  const volumes = index.storage.mountedBy(pod);
  if (volumes.length > 0) local.push((node) => canAttach(index, volumes, node));
  const nodeApartFromRoom: Filter = (node) => local.every((filter) => filter(node));
  return {
    nodeApartFromRoom,
    nodeClass: (node) => toleratesNode(constraints, node) && wide.every((filter) => filter(node)),
    node: (node) => hasRoom(index, pod, node, nominatedOn(node)) && nodeApartFromRoom(node),
  };
}
