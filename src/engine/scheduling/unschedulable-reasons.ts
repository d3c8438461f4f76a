/** Explains why each node refuses a pod. */
import type { SchedulingConstraints, Volume } from "../model/cluster.ts";
import { untoleratedTaint, selectsNode } from "../model/selectors.ts";
import { isZonal } from "../model/topology.ts";
import { isCordonedFor, unreachableVolume } from "./node-filters.ts";
import type { CandidateNode } from "./node-list.ts";
import { fitsRequest, type NodeResources } from "./node-resources.ts";
import { satisfiesRule, type TopologyRule } from "./topology-rules.ts";

export interface PodConstraints {
  readonly constraints: SchedulingConstraints;
  readonly volumes: readonly Volume[];
  readonly rules: readonly TopologyRule[];
  /** Returns the CSI driver that can attach no more of the pod's volumes to the node. */
  readonly exceededDriver: (candidate: CandidateNode) => string | undefined;
}

/** A reason is worded as the verb for one node, the verb for several, and the rest of the sentence. */
type NodeReason = readonly [one: string, several: string, rest: string];

const MAX_CAUSES = 5;

function ruleViolationOf({ kind, counts }: TopologyRule, { node }: CandidateNode): NodeReason {
  const { key } = counts.topology;
  if (node.labels[key] === undefined) return ["lacks", "lack", `the label ${key}`];
  switch (kind) {
    case "spread":
      return ["would", "would", `skew its spread over ${key}`];
    case "affinity":
      return ["has", "have", `no pod that its affinity requires in the same ${key}`];
    case "antiAffinity":
      return ["has", "have", `a pod that its anti-affinity avoids in the same ${key}`];
    case "existingAntiAffinity":
      return ["has", "have", `a pod whose anti-affinity refuses it in the same ${key}`];
  }
}

/**
 * Like kube-scheduler, this stops at the first filter that refuses the node, but names every resource that is short.
 */
function reasonsOn(
  candidate: CandidateNode,
  { constraints, volumes, rules, exceededDriver }: PodConstraints,
  resources: NodeResources,
): NodeReason[] {
  const { node } = candidate;
  if (isCordonedFor(constraints, node)) return [["is", "are", "cordoned"]];
  const taint = untoleratedTaint(constraints, node.taints);
  if (taint) return [["has", "have", `the taint ${taint.key}`]];
  if (!selectsNode(constraints, node)) return [["does", "do", "not match its node selector or affinity"]];
  const port = resources.takenPort(constraints, candidate);
  if (port) return [["has", "have", `host port ${port.port} in use`]];
  const unmet = resources.requestsOf(constraints).filter((request) => !fitsRequest(request, candidate));
  if (unmet.length > 0) {
    return unmet.map(({ resource }) => ["lacks", "lack", resource === "pods" ? "room for another pod" : resource]);
  }
  const driver = exceededDriver(candidate);
  if (driver !== undefined) return [["is", "are", `at the volume attach limit of ${driver}`]];
  const volume = unreachableVolume(volumes, node);
  if (volume) return [["is", "are", `outside the ${isZonal(volume) ? "zone" : "reach"} of volume ${volume.name}`]];
  const broken = rules.find((rule) => !satisfiesRule(rule, node));
  return [broken ? ruleViolationOf(broken, candidate) : ["can", "can", "take it"]];
}

export function describeUnschedulable(
  candidates: readonly CandidateNode[],
  pod: PodConstraints,
  resources: NodeResources,
): string {
  if (candidates.length === 0) return "there is no node to take it";
  const reasons = candidates.flatMap((candidate) => reasonsOn(candidate, pod, resources));
  const causes = [...Map.groupBy(reasons, ([, , rest]) => rest)]
    .sort(([restA, a], [restB, b]) => b.length - a.length || (restA < restB ? -1 : 1))
    .map(
      ([rest, alike]) =>
        `${alike.length} ${alike.length === 1 ? "node" : "nodes"} ${alike[0]?.[alike.length === 1 ? 0 : 1] ?? ""} ${rest}`,
    );
  return [...causes.slice(0, MAX_CAUSES), ...(causes.length > MAX_CAUSES ? ["and more"] : [])].join(", ");
}
