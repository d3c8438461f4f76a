/** Chooses the workloads of a sample, and assigns their pods to the nodes that the sample keeps. */
import type { ClusterView, WorkloadPods } from "../model/index/cluster-index.ts";
import { nodeStateOf } from "../model/node-state.ts";
import type { DisruptionBudget, ClusterChange, SchedulingConstraints, Node, Pod } from "../model/cluster.ts";
import { isLive, isNodeBound } from "../model/pods.ts";
import { ZONE } from "../simulation/servers.ts";

/** A workload is scaled down only if it has more pods than this, and more than a third of the sample's nodes. */
const SMALL_WORKLOAD = 6;

export interface NodeSample {
  readonly kept: readonly Node[];
  readonly groupOfNode: ReadonlyMap<Node, string>;
  readonly share: number;
  readonly minMoveMs: ReadonlyMap<string, number>;
}

/** Nodes of one group with the same class can stand in for each other. */
export const nodeClassOf = (node: Node): string =>
  [nodeStateOf(node)?.step, node.ready, node.cordoned, node.labels[ZONE]].join();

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

export function* samplePods(cluster: ClusterView, nodeSample: NodeSample): Iterable<ClusterChange> {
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
