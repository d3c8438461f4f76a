/** Finds the pods that would have nowhere to go once the old nodes are gone. */
import { withoutAffinityToMovingPods } from "../../scheduling/pod-affinity.ts";
import { Scheduler } from "../../scheduling/scheduler.ts";
import { isSameTaint, POOL_LABEL } from "../../model/node-state.ts";
import { type Node, NODE_NAME_FIELD, type Pod, type Requirement } from "../../model/cluster.ts";
import { isLive, workloadIdOf } from "../../model/pods.ts";
import { untoleratedTaint, tolerates } from "../../model/selectors.ts";
import { SYSTEM_LABEL_KEY } from "../../model/topology.ts";
import { fillersOf, isFiller, needingNoRoom } from "../drain/expendable-pods.ts";
import { templateNodesOf } from "../drain/template-nodes.ts";
import { isVolumeDiscardedBy } from "../scale-down/local-data.ts";
import { nodeMetadataOf } from "../readiness/node-metadata.ts";
import type { PoolContext } from "../pool-context.ts";
import { hasNode } from "../pool-members.ts";
import type { PodFindings } from "./pod-findings.ts";

const requirementsOf = ({ constraints }: Pod): Requirement[] => [
  ...constraints.nodeSelector,
  ...(constraints.nodeAffinity?.flat() ?? []),
];

export function nodesAfterRollout(pools: readonly PoolContext[]): { candidates: Node[]; absent: Set<string> } {
  const going = pools.flatMap(({ membership }) => [...membership.leaving, ...membership.removing]).filter(hasNode);
  const absent = new Set(going.map(({ node }) => node.name));
  const present = [...(pools[0]?.snapshot.cluster.nodes.values() ?? [])].filter(
    ({ name, ready }) => ready && !absent.has(name),
  );
  const coming = pools.flatMap((pool) => templateNodesOf(pool, pool.bounds.size - pool.bounds.proven));
  return { candidates: [...present, ...coming], absent };
}

/** An operator would undo a change to the pod's template. */
function unpinAdvice({ name, snapshot: { cluster } }: PoolContext, pod: Pod): string {
  const isOperators = pod.owner?.kind === "Custom" || cluster.workloads.get(workloadIdOf(pod))?.operatorManaged;
  const selector = `${POOL_LABEL}=${name}, which stays the same across generations.`;
  return isOperators ? `Have its operator remove it from the node, or select ${selector}` : `Select ${selector}`;
}

function describePin(pool: PoolContext, pod: Pod): string | undefined {
  const old = new Set(
    pool.membership.leaving.flatMap(({ group, node }) => [
      group.name,
      node?.name,
      node?.labels["kubernetes.io/hostname"],
    ]),
  );
  const pin = requirementsOf(pod).find(
    ({ operator, values }) => operator === "In" && values.every((value) => old.has(value)),
  );
  if (!pin) return undefined;
  const key = pin.key === NODE_NAME_FIELD ? "the node name" : pin.key;
  return `it selects ${key}=${pin.values.join(",")}, which no new node will have. ${unpinAdvice(pool, pod)}`;
}

function refuseUnschedulable(pool: PoolContext, pod: Pod, scheduler: Scheduler, findings: PodFindings): void {
  const { target } = pool.operation;
  if (target) {
    const [label] = unmanagedLabels(pool, pod);
    const remedy = label === undefined ? "Make room for it first." : `Add the label ${label} to nodeLabels.`;
    const noRoom = (): string => `no node could run it (${scheduler.explain(pod)}). ${remedy}`;
    const pin = describePin(pool, pod);
    const reason = pin === undefined && label === undefined ? "PodUnschedulable" : "PodPinnedToOldNodes";
    return findings.refuse(pod, reason, "", () => pin ?? noRoom());
  }
  const { goal } = pool.plan.state;
  const noRoom = (): string => `no node could run it (${scheduler.explain(pod)}). Make room elsewhere`;
  if (goal.kind === "drain" && goal.cannotBeForced)
    return findings.refuse(pod, "PodUnschedulable", "", () => `${noRoom()}.`);
  const alternatives =
    goal.kind === "drain"
      ? "force (let the servers go undrained)"
      : "retain (keep the servers) or force (delete them undrained)";
  const advice = `or set onDelete to ${alternatives} and apply that first. NODE_ROLLOUT_ON_DELETE overrides it for one command.`;
  findings.refuse(pod, "PodUnschedulable", "onDelete", () => `${noRoom()}, ${advice}`);
}

/**
 * Lists the labels that the pod selects on its node, and that neither the config nor Kubernetes would give a new node.
 */
function unmanagedLabels(pool: PoolContext, pod: Pod): string[] {
  const labels = pool.snapshot.cluster.nodes.get(pod.nodeName ?? "")?.labels ?? {};
  const own = nodeMetadataOf(pool).labels;
  return (pool.hasNewTemplate ? requirementsOf(pod) : [])
    .map(({ key }) => key)
    .filter((key) => Object.hasOwn(labels, key) && !Object.hasOwn(own, key) && !SYSTEM_LABEL_KEY.test(key));
}

const changesFlavor = ({ membership, operation }: PoolContext): boolean =>
  membership.leaving.some(({ group }) => group.flavorName !== operation.target?.flavor.name);

/**
 * Pods are packed only if the pool loses capacity. Otherwise the pods that fitted before fit again, which a greedy
 * packing might wrongly deny.
 */
export const losesCapacity = (pool: PoolContext): boolean =>
  pool.bounds.size < pool.membership.staying.length + pool.membership.leaving.length || changesFlavor(pool);

/**
 * When nodes are replaced by equal ones, only labels, taints and volumes can keep a pod off them. One pod stands for
 * its workload, unless it has claims of its own.
 */
function constrainedPods(pool: PoolContext, pods: readonly Pod[]): Pod[] {
  const { taints } = nodeMetadataOf(pool);
  const seen = new Set<string>();
  const constrained: Pod[] = [];
  for (const pod of pods) {
    const { constraints, claims } = pod;
    if (claims.length > 0) {
      constrained.push(pod);
      continue;
    }
    const isConstrained =
      constraints.nodeSelector.length > 0 ||
      constraints.nodeAffinity !== undefined ||
      untoleratedTaint(constraints, taints);
    if (!isConstrained || seen.has(workloadIdOf(pod))) continue;
    seen.add(workloadIdOf(pod));
    constrained.push(pod);
  }
  return constrained;
}

/** Orders pods for packing. One core weighs as much as about 4 GiB: 1000 millicores against 2^32 / 2^22 = 1024. */
const sizeOf = ({ constraints: { requests } }: Pod): number => (requests.cpu ?? 0) + (requests.memory ?? 0) / 2 ** 22;

export function checkCapacity(
  pool: PoolContext,
  others: readonly PoolContext[],
  pods: readonly Pod[],
  findings: PodFindings,
): void {
  const { cluster } = pool.snapshot;
  for (const pod of pods) {
    const pinnedTo = cluster.workloads.get(workloadIdOf(pod))?.pinnedTo;
    if (pinnedTo === undefined) continue;
    findings.refuse(
      pod,
      "PodPinnedToOldNodes",
      "",
      () => `its template sets nodeName: ${pinnedTo}. ${unpinAdvice(pool, pod)}`,
    );
  }
  const needsBinPacking = losesCapacity(pool);
  const podsToCheck = needsBinPacking ? pods.toSorted((a, b) => sizeOf(b) - sizeOf(a)) : constrainedPods(pool, pods);
  if (podsToCheck.length === 0) return;
  const nodes = nodesAfterRollout([pool, ...others]);
  const scheduler = new Scheduler(cluster, {
    ...nodes,
    isDiscarded: isVolumeDiscardedBy([pool]),
    preemptible: new Set(fillersOf(cluster)),
  });
  for (const pod of podsToCheck) {
    for (const key of unmanagedLabels(pool, pod)) {
      findings.warn(
        pod,
        "PodPinnedToOldNodes",
        `Unless something sets the label ${key} on new nodes, add it to nodeLabels. These select it`,
      );
    }
    const alone = withoutAffinityToMovingPods(cluster, pod, nodes.absent);
    if (needsBinPacking ? scheduler.reserve(alone) : scheduler.find(alone)) continue;
    if (isFiller(cluster, pod) && scheduler.find(needingNoRoom(pod)))
      findings.warn(
        pod,
        "PodUnschedulable",
        "These have a negative priority, and may be left Pending for lack of room",
      );
    else if (mayNeedUnknownDevices(pool, pod))
      findings.warn(
        pod,
        "PodUnschedulable",
        "These may not fit on the new nodes, and will wait for a node that they fit on",
      );
    else refuseUnschedulable(pool, alone, scheduler, findings);
  }
}

/** The devices of another flavor are known only once its nodes are up. */
function mayNeedUnknownDevices(pool: PoolContext, { constraints }: Pod): boolean {
  const asksForDevices = Object.keys(constraints.requests).some((resource) => resource.includes("/"));
  return pool.bounds.unrequested > 0 && asksForDevices && changesFlavor(pool);
}

/** Kubernetes deletes a pod that does not tolerate a new NoExecute taint at once, whatever its budget. */
export function checkNoExecuteTaints(pool: PoolContext, findings: PodFindings): void {
  const evicting = nodeMetadataOf(pool).taints.filter(({ effect }) => effect === "NoExecute");
  for (const { node, load } of evicting.length > 0 ? pool.membership.staying.filter(hasNode) : []) {
    const added = evicting.filter((taint) => !node.taints.some((other) => isSameTaint(taint, other)));
    for (const pod of load.movable.keys()) {
      const taint = added.find((candidate) => !tolerates(pod.constraints.tolerations, candidate));
      if (!taint || !isLive(pod)) continue;
      const text = `the NoExecute taint ${taint.key} would delete it with no regard for its budget. Use NoSchedule, or add the taint together with a new image.`;
      findings.refuse(pod, "WorkloadDisruption", "taints", () => text);
    }
  }
}
