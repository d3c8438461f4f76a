/**
 * Scales a large cluster down to a sample that rolls out alike, with a share of each pool's nodes and of the workloads.
 */
import { templateOf } from "../goal.ts";
import type { ClusterView, WorkloadPods } from "../model/index/cluster-index.ts";
import type { Journal } from "../journal.ts";
import type { Group, Quota } from "../model/cloud.ts";
import { nodeStateOf } from "../model/node-state.ts";
import type { DisruptionBudget, ClusterChange, SchedulingConstraints, Node, Pod } from "../model/cluster.ts";
import { isLive, isNodeBound } from "../model/pods.ts";
import { zoneOf } from "../model/topology.ts";
import type { IntOrPercent } from "../../config/schema/int-or-percent.ts";
import { groupsFor, type ForecastSnapshot, type ForecastRequest, withRolloutSettings } from "./snapshot.ts";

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
  const { spec } = goal;
  const amount = (given: IntOrPercent): IntOrPercent => ("count" in given ? { count: scale(given.count) } : given);
  const { maxSurge, maxUnavailable, maxDraining } = spec.rollout;
  const rollout = {
    ...spec.rollout,
    maxSurge: amount(maxSurge),
    maxUnavailable: maxUnavailable === "auto" ? maxUnavailable : amount(maxUnavailable),
    maxDraining: maxDraining && amount(maxDraining),
  };
  if (goal.kind !== "apply") return { after, goal: withRolloutSettings(goal, rollout) };
  const template = { ...goal.template, size: scale(goal.template.size) };
  return { after, goal: { ...goal, template, spec: { ...goal.spec, size: scale(goal.spec.size), rollout } } };
}

/**
 * Rounds up to whole servers of the largest flavor, so that a quota with room for one server keeps it. For example, a
 * tenth of 20 free vCPUs is 2, which becomes 8 for a flavor of 8 vCPUs.
 */
function shrinkQuota(quota: Quota, share: number, poolRequests: readonly ForecastRequest[]): Quota {
  const flavors = poolRequests.flatMap(({ goal }) => templateOf(goal)?.flavor ?? []);
  const part = (free: number, units: number[]): number => {
    const unit = Math.max(1, ...units);
    return Math.min(free, Math.ceil((free * share) / unit) * unit);
  };
  return {
    // What one server takes of these is not known here, so the sample keeps them whole.
    others: quota.others,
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
    yield { kind: "csiNodes", object: { nodeName: node.name, drivers: cluster.csiDriversOn(node.name) } };
  }
}

/** A workload is scaled down only if it has more pods than this, and more than a third of the sample's nodes. */
const SMALL_WORKLOAD = 6;

interface NodeSample {
  readonly kept: readonly Node[];
  readonly groupOfNode: ReadonlyMap<Node, string>;
  readonly share: number;
  readonly minMoveMs: ReadonlyMap<string, number>;
}

/** Nodes of one group with the same class can stand in for each other. */
const nodeClassOf = (node: Node): string => [nodeStateOf(node)?.step, node.ready, node.cordoned, zoneOf(node)].join();

const movablePods = ({ pods }: WorkloadPods): Pod[] =>
  [...pods].filter(
    (pod) => isLive(pod) && !isNodeBound(pod) && pod.releasedFor === undefined && pod.nodeName !== undefined,
  );

/**
 * Chooses the slowest workload, and then enough others to keep the sample's share of pods. Returns the kept pods by
 * workload id.
 *
 * Each workload earns credit for its share of pods, and is kept once the credit covers half of the pods that it would
 * bring. For example, at a share of 0.25 a workload of 4 pods earns 1 and costs 4, so one in four of them is kept.
 */
function chooseWorkloads(cluster: ClusterView, { kept, share, minMoveMs }: NodeSample): Map<string, Pod[]> {
  const maxUnscaledPods = Math.max(SMALL_WORKLOAD, kept.length / 3);
  const slowestFirst = [...cluster.replicas.values()].sort(
    (a, b) => (minMoveMs.get(b.id) ?? 0) - (minMoveMs.get(a.id) ?? 0),
  );
  const chosen = new Map<string, Pod[]>();
  let credit = 0;
  for (const replicas of slowestFirst) {
    const pods = movablePods(replicas);
    const count =
      pods.length > maxUnscaledPods ? Math.max(SMALL_WORKLOAD, Math.round(pods.length * share)) : pods.length;
    credit += pods.length * share;
    if (count === 0 || (chosen.size > 0 && credit < count / 2)) continue;
    credit -= count;
    chosen.set(
      replicas.id,
      pods.filter((_, position) => (position * count) % pods.length < count),
    );
  }
  return chosen;
}

/** Assigns each pod to the next kept node of the same group and class as its own, which spreads each workload. */
function roundRobinPlacement(
  cluster: ClusterView,
  { kept, groupOfNode }: NodeSample,
): (pod: Pod) => string | undefined {
  const groupOf = (node: Node): string => groupOfNode.get(node) ?? "";
  const bucketOf = (node: Node): string => `${groupOf(node)} ${nodeClassOf(node)}`;
  const buckets = new Map([...Map.groupBy(kept, groupOf), ...Map.groupBy(kept, bucketOf)]);
  const counters = new Map<Node[], number>();
  return ({ nodeName = "" }) => {
    const node = cluster.nodes.get(nodeName);
    const bucket = node && (buckets.get(bucketOf(node)) ?? buckets.get(groupOf(node)));
    if (!bucket) return undefined;
    const counter = counters.get(bucket) ?? 0;
    counters.set(bucket, counter + 1);
    return bucket[counter % bucket.length]?.name;
  };
}

/**
 * Scales the allowed disruptions with the pods. For example, a budget that allows 10 of 40 allows 2 of 8 in the sample.
 */
function shrinkBudget(budget: DisruptionBudget, pods: number): DisruptionBudget {
  const { expected, required } = budget;
  const allowedDisruptions = Math.max(1, Math.round(((expected - required) * pods) / Math.max(1, expected)));
  return {
    ...budget,
    minAvailable: Math.max(0, pods - allowedDisruptions),
    maxUnavailable: undefined,
    observed: false,
  };
}

function* storageOf(cluster: ClusterView, pod: Pod, nodeName: string): Iterable<ClusterChange> {
  for (const volume of cluster.volumesOf(pod)) {
    yield { kind: "volume", object: { ...volume, nodeAffinity: undefined, onHost: false } };
    const { name, driver = "", attachedAs } = volume;
    if (attachedAs === undefined) continue;
    yield { kind: "attachment", object: { name: `${name} ${nodeName}`, nodeName, driver, volumeName: name } };
  }
}

function* samplePods(cluster: ClusterView, nodeSample: NodeSample): Iterable<ClusterChange> {
  for (const object of cluster.daemonSets.values()) yield { kind: "workload", object };
  for (const { name } of cluster.loadBalancers.values())
    yield { kind: "loadBalancer", object: { name, nodeSelector: [] } };
  for (const { name } of nodeSample.kept)
    for (const object of cluster.loadOf(name).nodeBound) yield { kind: "pod", object };
  const nodeFor = roundRobinPlacement(cluster, nodeSample);
  const covered = new Map<DisruptionBudget, number>();
  for (const [id, pods] of chooseWorkloads(cluster, nodeSample)) {
    let constraints: SchedulingConstraints | undefined;
    let replicas = 0;
    for (const pod of pods) {
      const nodeName = nodeFor(pod);
      if (nodeName === undefined) continue;
      // The sample may lack the pods that this pod's affinity and spread refer to, so those constraints are dropped.
      constraints ??= { ...pod.constraints, affinity: [], spread: [] };
      yield* storageOf(cluster, pod, nodeName);
      yield {
        kind: "pod",
        object: {
          ...pod,
          nodeName,
          constraints,
          hostDirectories: [],
          ordinal: pod.ordinal === undefined ? undefined : replicas,
        },
      };
      for (const budget of cluster.budgetsOf(pod)) covered.set(budget, (covered.get(budget) ?? 0) + 1);
      replicas++;
    }
    const workload = cluster.workloads.get(id);
    if (workload) yield { kind: "workload", object: { ...workload, replicas, surgedFor: undefined } };
  }
  for (const [budget, pods] of covered) yield { kind: "budget", object: shrinkBudget(budget, pods) };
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
    const scale = scaleFor(share, Math.max(spec.size ?? 0, ...groups.map(({ size }) => size)));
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
