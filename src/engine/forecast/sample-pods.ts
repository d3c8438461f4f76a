/** The workloads of a sample, seated on the nodes that it keeps. */
import type { ClusterView, Replicas } from "../model/index/cluster-index.ts";
import { markOf } from "../model/node-state.ts";
import type { Budget, ClusterChange, Needs, Node, Pod } from "../model/cluster.ts";
import { isLive, isNodeBound } from "../model/pods.ts";
import { ZONE } from "../simulation/servers.ts";

/** A workload is cut down only if it has more pods than this, and than a third of the sample's nodes. */
const SMALL_WORKLOAD = 6;

export interface Cut {
  readonly kept: readonly Node[];
  readonly groupOfNode: ReadonlyMap<Node, string>;
  readonly share: number;
  readonly chains: ReadonlyMap<string, number>;
}

/** Within a group, nodes of one kind can stand in for each other. */
export const kindOf = (node: Node): string => [markOf(node)?.step, node.ready, node.cordoned, node.labels[ZONE]].join();

const movablePods = ({ pods }: Replicas): Pod[] =>
  [...pods].filter(
    (pod) => isLive(pod) && !isNodeBound(pod) && pod.releasedFor === undefined && pod.nodeName !== undefined,
  );

/** The slowest, and from there on as many as keep the share of pods. Each comes with the pods that it keeps. */
function chooseWorkloads(cluster: ClusterView, { kept, share, chains }: Cut): Map<string, Pod[]> {
  const largestWhole = Math.max(SMALL_WORKLOAD, kept.length / 3);
  const slowestFirst = [...cluster.replicas.values()].sort((a, b) => (chains.get(b.id) ?? 0) - (chains.get(a.id) ?? 0));
  const chosen = new Map<string, Pod[]>();
  let credit = 0;
  for (const replicas of slowestFirst) {
    const pods = movablePods(replicas);
    const count = pods.length > largestWhole ? Math.max(SMALL_WORKLOAD, Math.round(pods.length * share)) : pods.length;
    credit += pods.length * share;
    if (count === 0 || (chosen.size > 0 && credit < count / 2)) continue;
    credit -= count;
    chosen.set(
      replicas.id,
      pods.filter((_, place) => (place * count) % pods.length < count),
    );
  }
  return chosen;
}

/** Gives out the kept nodes of a pod's kind in turn, which spreads each workload. */
function seating(cluster: ClusterView, { kept, groupOfNode }: Cut): (pod: Pod) => string | undefined {
  const groupOf = (node: Node): string => groupOfNode.get(node) ?? "";
  const rowOf = (node: Node): string => `${groupOf(node)} ${kindOf(node)}`;
  const rows = new Map([...Map.groupBy(kept, groupOf), ...Map.groupBy(kept, rowOf)]);
  const turns = new Map<Node[], number>();
  return ({ nodeName = "" }) => {
    const node = cluster.nodes.get(nodeName);
    const row = node && (rows.get(rowOf(node)) ?? rows.get(groupOf(node)));
    if (!row) return undefined;
    const turn = turns.get(row) ?? 0;
    turns.set(row, turn + 1);
    return row[turn % row.length]?.name;
  };
}

/** It keeps its room for evictions, in proportion to the pods that are left under it. */
function shrinkBudget(budget: Budget, pods: number): Budget {
  const { expected, required } = budget;
  const slack = Math.max(1, Math.round(((expected - required) * pods) / Math.max(1, expected)));
  return { ...budget, minAvailable: Math.max(0, pods - slack), maxUnavailable: undefined, observed: false };
}

function* storageOf(cluster: ClusterView, pod: Pod, nodeName: string): Iterable<ClusterChange> {
  for (const volume of cluster.volumesOf(pod)) {
    yield { kind: "volume", object: { ...volume, nodeAffinity: undefined, onHost: false } };
    const { name, driver = "", attachedAs } = volume;
    if (attachedAs === undefined) continue;
    yield { kind: "attachment", object: { name: `${name} ${nodeName}`, nodeName, driver, volumeName: name } };
  }
}

export function* samplePods(cluster: ClusterView, cut: Cut): Iterable<ClusterChange> {
  for (const object of cluster.daemonSets.values()) yield { kind: "workload", object };
  for (const { name } of cluster.loadBalancers.values())
    yield { kind: "loadBalancer", object: { name, nodeSelector: [] } };
  for (const { name } of cut.kept) for (const object of cluster.loadOf(name).nodeBound) yield { kind: "pod", object };
  const seatFor = seating(cluster, cut);
  const covered = new Map<Budget, number>();
  for (const [id, pods] of chooseWorkloads(cluster, cut)) {
    let needs: Needs | undefined;
    let replicas = 0;
    for (const pod of pods) {
      const nodeName = seatFor(pod);
      if (nodeName === undefined) continue;
      // The pods that it is drawn to, or counted with, may not be in the sample.
      needs ??= { ...pod.needs, affinity: [], spread: [] };
      yield* storageOf(cluster, pod, nodeName);
      yield {
        kind: "pod",
        object: {
          ...pod,
          nodeName,
          needs,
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
