/** kube-scheduler's hard constraints. Written apart from rollout/landing/, so that each is a check on the other. */
import type { ClusterView } from "../model/index/cluster-index.ts";
import { type Needs, type Node, NODE_NAME_FIELD, type Pod, type PodTerm, type Spread } from "../model/cluster.ts";
import { isTerminating } from "../model/pods.ts";
import { matches, matchesNodeTerms, repellingTaint, selectsNode, tolerates } from "../model/selectors.ts";
import { type Cohorts, HOSTNAME } from "./node-classes.ts";

type Filter = (node: Node) => boolean;

export interface Filters {
  /** Gives the same answer for all nodes of a cohort. */
  readonly cohort: Filter;
  readonly node: Filter;
}

export const CORDON_TAINT = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" } as const;

const toleratesNode = (needs: Needs, node: Node): boolean =>
  !repellingTaint(needs, node.taints) && (!node.cordoned || tolerates(needs.tolerations, CORDON_TAINT));

function hasRoom(index: ClusterView, { requests, hostPorts }: Needs, node: Node): boolean {
  const load = index.loadOf(node.name);
  for (const resource in requests) {
    const amount = requests[resource] ?? 0;
    if (amount > 0 && amount + (load.requested[resource] ?? 0) > (node.allocatable[resource] ?? 0)) return false;
  }
  if (hostPorts.length === 0) return true;
  const taken = [...load.movable.keys(), ...load.nodeBound].flatMap(({ needs }) => needs.hostPorts);
  return !hostPorts.some(({ port, protocol, address }) =>
    taken.some(
      (other) =>
        other.port === port &&
        other.protocol === protocol &&
        (other.address === address || [address, other.address].includes("0.0.0.0")),
    ),
  );
}

const nodeOf = (index: ClusterView, { nodeName = "" }: Pod): Node | undefined => index.nodes.get(nodeName);

function domainsOf(index: ClusterView, term: PodTerm): Set<string> {
  const pods = index.podsMatching(term.namespaces, term.selector);
  return new Set(pods.flatMap((pod) => nodeOf(index, pod)?.labels[term.topologyKey] ?? []));
}

function affinityFilters(index: ClusterView, pod: Pod): Filter[] {
  const attracted = pod.needs.affinity.map((term): Filter => {
    const domains = domainsOf(index, term);
    const isFirst = domains.size === 0 && matches(term.selector, pod.labels);
    return ({ labels: { [term.topologyKey]: domain } }) => domain !== undefined && (isFirst || domains.has(domain));
  });
  const barred = new Map<string, Set<string>>();
  const bar = (key: string, domain: string | undefined): void => {
    if (domain !== undefined) barred.set(key, (barred.get(key) ?? new Set<string>()).add(domain));
  };
  for (const term of pod.needs.antiAffinity) for (const domain of domainsOf(index, term)) bar(term.topologyKey, domain);
  for (const { pod: other, term } of index.repulsionsOf(pod)) {
    bar(term.topologyKey, nodeOf(index, other)?.labels[term.topologyKey]);
  }
  const repelled = [...barred].map(([key, domains]): Filter => {
    return ({ labels: { [key]: domain } }) => domain === undefined || !domains.has(domain);
  });
  return [...attracted, ...repelled];
}

function spreadFilter(index: ClusterView, cohorts: Cohorts, pod: Pod, spread: Spread): Filter {
  const key = spread.topologyKey;
  const isEligible = (node: Node): boolean =>
    node.labels[key] !== undefined &&
    (!spread.honoursNodeAffinity || selectsNode(pod.needs, node)) &&
    (!spread.honoursTaints || toleratesNode(pod.needs, node));
  const eligible = [...cohorts.all()].filter(({ sample }) => isEligible(sample));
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

export function filtersFor(index: ClusterView, cohorts: Cohorts, pod: Pod): Filters {
  const { needs } = pod;
  const allTerms = [[needs.nodeSelector], needs.nodeAffinity, ...index.volumesOf(pod).map((v) => v.nodeAffinity)];
  const isSelected: Filter = (node) => allTerms.every((terms) => matchesNodeTerms(terms, node));
  const namesHosts = allTerms.some((terms) =>
    terms?.some((term) => term.some(({ key }) => key === HOSTNAME || key === NODE_NAME_FIELD)),
  );
  const byPods = [...affinityFilters(index, pod), ...needs.spread.map((s) => spreadFilter(index, cohorts, pod, s))];
  const isLocal = ({ topologyKey }: { topologyKey: string }): boolean => topologyKey === HOSTNAME;
  const rules = [
    ...needs.affinity,
    ...needs.antiAffinity,
    ...needs.spread,
    ...index.repulsionsOf(pod).map((r) => r.term),
  ];
  const [wide, local]: [Filter[], Filter[]] = rules.some(isLocal) ? [[], byPods] : [byPods, []];
  (namesHosts ? local : wide).push(isSelected);
  return {
    cohort: (node) => toleratesNode(needs, node) && wide.every((filter) => filter(node)),
    node: (node) => hasRoom(index, needs, node) && local.every((filter) => filter(node)),
  };
}
