/** Works out what a change of a pool's labels and taints does to where pods may be scheduled. */
import { withoutOurCordonAndTaint } from "../decide/drain/template-nodes.ts";
import type { Template } from "../journal.ts";
import type { Node, Pod } from "../model/cluster.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import { hasSameKeyAndEffect, isSameTaint } from "../model/node-state.ts";
import { isLive, isNodeBound, workloadIdOf } from "../model/pods.ts";
import { passesNodeFilters } from "../scheduling/node-filters.ts";
import type { PoolPlan } from "./plan.ts";

type Metadata = Pick<Template, "nodeLabels" | "taints">;

const isSameMetadata = (a: Metadata, b: Metadata): boolean =>
  Object.keys({ ...a.nodeLabels, ...b.nodeLabels }).every((key) => a.nodeLabels[key] === b.nodeLabels[key]) &&
  a.taints.length === b.taints.length &&
  a.taints.every((taint) => b.taints.some((other) => isSameTaint(taint, other)));

function withMetadata(node: Node, before: Metadata, after: Metadata): Node {
  const labels = Object.entries(node.labels).filter(([key]) => !Object.hasOwn(before.nodeLabels, key));
  const configured = [...before.taints, ...after.taints];
  const taints = node.taints.filter((taint) => !configured.some((other) => hasSameKeyAndEffect(taint, other)));
  return {
    ...node,
    labels: { ...Object.fromEntries(labels), ...after.nodeLabels },
    taints: [...taints, ...after.taints],
  };
}

/** One pod stands for its workload, and it is one on the pool if there is such a pod. */
function samplePods(cluster: ClusterView, own: ReadonlySet<string>): Pod[] {
  const samples = new Map<string, Pod>();
  for (const pod of cluster.pods.values()) {
    const isOnPool = own.has(pod.nodeName ?? "");
    if (pod.mirror || !isLive(pod) || (!isOnPool && samples.has(workloadIdOf(pod)))) continue;
    samples.set(workloadIdOf(pod), pod);
  }
  return [...samples.values()].sort((a, b) => workloadIdOf(a).localeCompare(workloadIdOf(b)));
}

/** Only selectors, required node affinity, taints and volumes are looked at, and not the room on a node. */
export function schedulingChangeOf(
  cluster: ClusterView,
  nodes: readonly Node[],
  before: Metadata,
  after: Metadata,
): PoolPlan["scheduling"] {
  if (nodes.length === 0 || isSameMetadata(before, after)) return null;
  const own = new Set(nodes.map(({ name }) => name));
  const present = nodes.map(withoutOurCordonAndTaint);
  const [old, changed] = [
    present.map((node) => withMetadata(node, after, before)),
    present.map((node) => withMetadata(node, before, after)),
  ];
  const others = [...cluster.nodes.values()].filter(({ name }) => !own.has(name)).map(withoutOurCordonAndTaint);
  const fits = (pod: Pod, candidates: readonly Node[]): boolean =>
    candidates.some((node) => passesNodeFilters(pod.constraints, cluster.volumesOf(pod), node));
  const pods = samplePods(cluster, own);
  const keptOff = pods.filter((pod) => fits(pod, old) && !fits(pod, changed));
  return {
    keptOff: keptOff.map(workloadIdOf),
    leftWithNoNode: keptOff.filter((pod) => !isNodeBound(pod) && !fits(pod, others)).map(workloadIdOf),
    allowed: pods.filter((pod) => fits(pod, changed) && !fits(pod, old)).map(workloadIdOf),
  };
}
