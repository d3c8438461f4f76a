/** Scales a large cluster down to one that rolls alike: a share of each pool's nodes, and of the workloads, whole. */
import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Journal } from "../journal.ts";
import type { Group, Quota } from "../model/cloud.ts";
import type { ClusterChange, Node } from "../model/cluster.ts";
import type { Amount } from "../../config/schema/int-or-percent.ts";
import { kindOf, samplePods } from "./sample-pods.ts";
import { groupsFor, type Scene, type Task } from "./snapshot.ts";

/** A pool of this size is kept whole. */
const SMALL_POOL = 12;

export interface Sample {
  readonly scene: Scene;
  readonly tasks: readonly Task[];
  readonly nodes: number;
  readonly pods: number;
}

type Scale = (count: number) => number;

function scaleFor(share: number, size: number): Scale {
  const own = Math.min(1, Math.max(share, SMALL_POOL / Math.max(1, size)));
  return (count) => (count === 0 ? 0 : Math.max(1, Math.round(count * own)));
}

/** Evenly through the list, once like has been put beside like. */
function pick<Item>(items: readonly Item[], count: number, keyOf: (item: Item) => string): Item[] {
  const sorted = [...Map.groupBy(items, keyOf).values()].flat();
  return Array.from(
    { length: count },
    (_, place) => sorted[Math.floor((place * sorted.length) / count)] ?? [],
  ).flat() as Item[];
}

function shrinkGroup(cluster: ClusterView, group: Group, scale: Scale): Group {
  const present = group.members.filter(({ status }) => status !== "deleting");
  const members = pick(present, scale(present.length), ({ id }) => {
    const node = cluster.nodeOfServer(id);
    return node ? kindOf(node) : "";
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

function shrinkTask({ goal, after }: Task, scale: Scale): Task {
  const { spec, shape } = goal;
  const amount = (given: Amount): Amount => ("count" in given ? { count: scale(given.count) } : given);
  const { maxSurge, maxUnavailable, maxDraining } = spec.rollout;
  const rollout = {
    ...spec.rollout,
    maxSurge: amount(maxSurge),
    maxUnavailable: amount(maxUnavailable),
    maxDraining: maxDraining && amount(maxDraining),
  };
  return { after, goal: { ...goal, shape: resized(shape, scale), spec: { ...spec, size: scale(spec.size), rollout } } };
}

/** Rounded up to whole servers of the largest flavor, so that what had room for one still has. */
function shrinkQuota(quota: Quota, share: number, tasks: readonly Task[]): Quota {
  const flavors = tasks.flatMap(({ goal }) => goal.shape?.flavor ?? []);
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
    yield { kind: "drivers", object: { nodeName: node.name, drivers: cluster.driversOn(node.name) } };
  }
}

export interface SampleOptions {
  readonly share: number;
  /** How long each moving workload takes, so that the slowest is kept. */
  readonly chains: ReadonlyMap<string, number>;
}

export function sampleOf(scene: Scene, cluster: ClusterView, tasks: readonly Task[], options: SampleOptions): Sample {
  const { share, chains } = options;
  const scales = new Map<string, Scale>();
  const journals = new Map(scene.journals);
  const smallTasks = tasks.map((task) => {
    const { spec } = task.goal;
    const groups = groupsFor(scene, task.goal);
    const scale = scaleFor(share, Math.max(spec.size, ...groups.map(({ size }) => size)));
    for (const { name } of groups) scales.set(name, scale);
    for (const [pool, journal] of scene.journals) {
      if (pool === spec.name || pool === spec.renamedFrom) journals.set(pool, shrinkJournal(journal, scale));
    }
    return shrinkTask(task, scale);
  });

  const groups = new Map<string, Group>();
  const groupOfNode = new Map<Node, string>();
  const kept: Node[] = [];
  for (const group of scene.cloud.groups.values()) {
    const small = shrinkGroup(cluster, group, scales.get(group.name) ?? scaleFor(share, group.size));
    groups.set(group.name, small);
    for (const node of group.members.flatMap(({ id }) => cluster.nodeOfServer(id) ?? []))
      groupOfNode.set(node, group.name);
    kept.push(...small.members.flatMap(({ id }) => cluster.nodeOfServer(id) ?? []));
  }
  const strays = [...cluster.nodes.values()].filter((node) => node.ready && !groupOfNode.has(node));
  kept.push(...pick(strays, scaleFor(share, strays.length)(strays.length), kindOf));

  const objects = [...nodeObjects(cluster, kept), ...samplePods(cluster, { kept, groupOfNode, share, chains })];
  const cloud = { ...scene.cloud, groups, quota: shrinkQuota(scene.cloud.quota, share, tasks) };
  const pods = objects.filter(({ kind }) => kind === "pod").length;
  return { scene: { ...scene, objects, cloud, journals }, tasks: smallTasks, nodes: kept.length, pods };
}
