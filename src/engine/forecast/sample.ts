/**
 * Scales a large cluster down to a sample that rolls out alike, with a share of each pool's nodes and of the workloads.
 */
import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Journal } from "../journal.ts";
import type { Group, Quota } from "../model/cloud.ts";
import type { ClusterChange, Node } from "../model/cluster.ts";
import type { IntOrPercent } from "../../config/schema/int-or-percent.ts";
import { nodeClassOf, samplePods } from "./sample-pods.ts";
import { groupsFor, type ForecastSnapshot, type ForecastRequest } from "./snapshot.ts";

/** A pool is never scaled down to fewer nodes than this. */
const SMALL_POOL = 12;

export interface ClusterSample {
  readonly snapshot: ForecastSnapshot;
  readonly poolRequests: readonly ForecastRequest[];
  readonly nodes: number;
  readonly pods: number;
}

type Scale = (count: number) => number;

function scaleFor(share: number, size: number): Scale {
  const own = Math.min(1, Math.max(share, SMALL_POOL / Math.max(1, size)));
  return (count) => (count === 0 ? 0 : Math.max(1, Math.round(count * own)));
}

/** Groups the items by key and picks at even steps, so that each key keeps its share. */
function pickEvenly<Item>(items: readonly Item[], count: number, keyOf: (item: Item) => string): Item[] {
  const sorted = [...Map.groupBy(items, keyOf).values()].flat();
  return Array.from(
    { length: count },
    (_, position) => sorted[Math.floor((position * sorted.length) / count)] ?? [],
  ).flat() as Item[];
}

function shrinkGroup(cluster: ClusterView, group: Group, scale: Scale): Group {
  const present = group.members.filter(({ status }) => status !== "deleting");
  const members = pickEvenly(present, scale(present.length), ({ id }) => {
    const node = cluster.nodeOfServer(id);
    return node ? nodeClassOf(node) : "";
  });
  return { ...group, members, size: Math.max(members.length, scale(group.size)), staleNodes: [] };
}

const resized = <Sized extends { readonly size: number }>(item: Sized | undefined, scale: Scale): Sized | undefined =>
  item && { ...item, size: scale(item.size) };

function shrinkJournal(journal: Journal, scale: Scale): Journal {
  const { settled, operation } = journal;
  return {
    ...journal,
    settled: resized(settled, scale),
    operation: operation && {
      ...operation,
      target: resized(operation.target, scale),
      rollback: operation.rollback && { ...operation.rollback, from: resized(operation.rollback.from, scale) },
      startSize: scale(operation.startSize),
      surplus: [],
      removals: [],
    },
  };
}

function shrinkRequest({ goal, after }: ForecastRequest, scale: Scale): ForecastRequest {
  const { spec, template } = goal;
  const amount = (given: IntOrPercent): IntOrPercent => ("count" in given ? { count: scale(given.count) } : given);
  const { maxSurge, maxUnavailable, maxDraining } = spec.rollout;
  const rollout = {
    ...spec.rollout,
    maxSurge: amount(maxSurge),
    maxUnavailable: amount(maxUnavailable),
    maxDraining: maxDraining && amount(maxDraining),
  };
  return {
    after,
    goal: { ...goal, template: resized(template, scale), spec: { ...spec, size: scale(spec.size), rollout } },
  };
}

/**
 * Rounds up to whole servers of the largest flavor, so that a quota with room for one server keeps it. For example, a
 * tenth of 20 free vCPUs is 2, which becomes 8 for a flavor of 8 vCPUs.
 */
function shrinkQuota(quota: Quota, share: number, poolRequests: readonly ForecastRequest[]): Quota {
  const flavors = poolRequests.flatMap(({ goal }) => goal.template?.flavor ?? []);
  const part = (free: number, units: number[]): number => {
    const unit = Math.max(1, ...units);
    return Math.min(free, Math.ceil((free * share) / unit) * unit);
  };
  return {
    instances: part(quota.instances, []),
    vcpus: part(
      quota.vcpus,
      flavors.map(({ vcpus }) => vcpus),
    ),
    ramMiB: part(
      quota.ramMiB,
      flavors.map(({ ramMiB }) => ramMiB),
    ),
  };
}

function* nodeObjects(cluster: ClusterView, nodes: readonly Node[]): Iterable<ClusterChange> {
  for (const node of nodes) {
    yield { kind: "node", object: { ...node, attachedVolumes: [] } };
    yield { kind: "drivers", object: { nodeName: node.name, drivers: cluster.csiDriversOn(node.name) } };
  }
}

export interface SampleOptions {
  readonly share: number;
  /** How long each workload takes to move, so that the sample can keep the slowest. */
  readonly minMoveMs: ReadonlyMap<string, number>;
}

export function sampleCluster(
  snapshot: ForecastSnapshot,
  cluster: ClusterView,
  poolRequests: readonly ForecastRequest[],
  options: SampleOptions,
): ClusterSample {
  const { share, minMoveMs } = options;
  const scales = new Map<string, Scale>();
  const journals = new Map(snapshot.journals);
  const scaledRequests = poolRequests.map((request) => {
    const { spec } = request.goal;
    const groups = groupsFor(snapshot, request.goal);
    const scale = scaleFor(share, Math.max(spec.size, ...groups.map(({ size }) => size)));
    for (const { name } of groups) scales.set(name, scale);
    for (const [pool, journal] of snapshot.journals) {
      if (pool === spec.name || pool === spec.renamedFrom) journals.set(pool, shrinkJournal(journal, scale));
    }
    return shrinkRequest(request, scale);
  });

  const groups = new Map<string, Group>();
  const groupOfNode = new Map<Node, string>();
  const kept: Node[] = [];
  for (const group of snapshot.cloud.groups.values()) {
    const small = shrinkGroup(cluster, group, scales.get(group.name) ?? scaleFor(share, group.size));
    groups.set(group.name, small);
    for (const node of group.members.flatMap(({ id }) => cluster.nodeOfServer(id) ?? []))
      groupOfNode.set(node, group.name);
    kept.push(...small.members.flatMap(({ id }) => cluster.nodeOfServer(id) ?? []));
  }
  const ungroupedNodes = [...cluster.nodes.values()].filter((node) => node.ready && !groupOfNode.has(node));
  kept.push(...pickEvenly(ungroupedNodes, scaleFor(share, ungroupedNodes.length)(ungroupedNodes.length), nodeClassOf));

  const objects = [...nodeObjects(cluster, kept), ...samplePods(cluster, { kept, groupOfNode, share, minMoveMs })];
  const cloud = { ...snapshot.cloud, groups, quota: shrinkQuota(snapshot.cloud.quota, share, poolRequests) };
  const pods = objects.filter(({ kind }) => kind === "pod").length;
  return {
    snapshot: { ...snapshot, objects, cloud, journals },
    poolRequests: scaledRequests,
    nodes: kept.length,
    pods,
  };
}
