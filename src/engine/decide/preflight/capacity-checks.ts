/** Finds the pods that would have nowhere to go once the old nodes are gone. */
import { Landing } from "../../scheduling/scheduler.ts";
import { isSameTaint, POOL_LABEL } from "../../model/node-state.ts";
import { type Node, NODE_NAME_FIELD, type Pod, type Requirement } from "../../model/cluster.ts";
import { isLive, workloadIdOf } from "../../model/pods.ts";
import { repellingTaint, tolerates } from "../../model/selectors.ts";
import { AUTOMATIC_KEY } from "../../model/topology.ts";
import { successorsOf } from "../drain/template-nodes.ts";
import { discardedBy } from "../scale-down/local-data.ts";
import { outfitOf } from "../readiness/node-metadata.ts";
import type { Pool } from "../pool-context.ts";
import { hasNode } from "../pool-members.ts";
import type { Findings } from "./pod-findings.ts";

const requirementsOf = ({ needs }: Pod): Requirement[] => [
  ...needs.nodeSelector,
  ...(needs.nodeAffinity?.flat() ?? []),
];

function futureOf(pools: readonly Pool[]): { open: Node[]; absent: Set<string> } {
  const going = pools.flatMap(({ roster }) => [...roster.leaving, ...roster.departing]).filter(hasNode);
  const absent = new Set(going.map(({ node }) => node.name));
  const present = [...(pools[0]?.snapshot.cluster.nodes.values() ?? [])].filter(
    ({ name, ready }) => ready && !absent.has(name),
  );
  const coming = pools.flatMap((pool) => successorsOf(pool, pool.bounds.size - pool.bounds.proven));
  return { open: [...present, ...coming], absent };
}

function describePin({ name, roster }: Pool, pod: Pod): string | undefined {
  const old = new Set(
    roster.leaving.flatMap(({ group, node }) => [group.name, node?.name, node?.labels["kubernetes.io/hostname"]]),
  );
  const pin = requirementsOf(pod).find(
    ({ operator, values }) => operator === "In" && values.every((value) => old.has(value)),
  );
  if (!pin) return undefined;
  const key = pin.key === NODE_NAME_FIELD ? "the node name" : pin.key;
  return (
    `it selects ${key}=${pin.values.join(",")}, which no new node will have. ` +
    `Select ${POOL_LABEL}=${name}, which stays the same across generations.`
  );
}

function refuseHomeless(pool: Pool, pod: Pod, landing: Landing, findings: Findings): void {
  const { target } = pool.operation;
  if (target) {
    const [label] = handSetLabels(pool, pod);
    const remedy = label === undefined ? "Make room for it first." : `Add the label ${label} to nodeLabels.`;
    const noRoom = (): string => `it would have no place to land (${landing.explain(pod)}). ${remedy}`;
    return findings.refuse(pod, "", () => describePin(pool, pod) ?? noRoom());
  }
  const ways = pool.plan.mission.goal.drainOnly
    ? "force (let the servers go undrained)"
    : "retain (keep the servers) or force (delete them undrained)";
  const advice = `Make room elsewhere, or set onDelete to ${ways}. NODE_ROLLOUT_ON_DELETE overrides it for one command.`;
  findings.refuse(pod, "onDelete", () => `it would have no place to land (${landing.explain(pod)}). ${advice}`);
}

/** Those that the pod selects on its node, and that neither the config nor Kubernetes would give a new one. */
function handSetLabels(pool: Pool, pod: Pod): string[] {
  const labels = pool.snapshot.cluster.nodes.get(pod.nodeName ?? "")?.labels ?? {};
  const own = outfitOf(pool).labels;
  return (pool.onTrial ? requirementsOf(pod) : [])
    .map(({ key }) => key)
    .filter((key) => Object.hasOwn(labels, key) && !Object.hasOwn(own, key) && !AUTOMATIC_KEY.test(key));
}

const changesFlavor = ({ roster, operation }: Pool): boolean =>
  roster.leaving.some(({ group }) => group.flavorName !== operation.target?.flavor.name);

/** Otherwise the pods that fit before fit again, which a greedy packing might deny. */
export const losesCapacity = (pool: Pool): boolean =>
  pool.bounds.size < pool.roster.staying.length + pool.roster.leaving.length || changesFlavor(pool);

/** Like for like, only a node's labels and taints can turn a pod away. */
function choosyPods(pool: Pool, pods: readonly Pod[]): Pod[] {
  const { taints } = outfitOf(pool);
  const seen = new Set<string>();
  return pods.filter((pod) => {
    const { needs, claims } = pod;
    if (claims.length > 0) return true;
    const isChoosy = needs.nodeSelector.length > 0 || needs.nodeAffinity !== undefined || repellingTaint(needs, taints);
    return isChoosy && seen.size < seen.add(workloadIdOf(pod)).size;
  });
}

const sizeOf = ({ needs: { requests } }: Pod): number => (requests.cpu ?? 0) + (requests.memory ?? 0) / 2 ** 22;

export function checkRoom(pool: Pool, others: readonly Pool[], pods: readonly Pod[], findings: Findings): void {
  const { cluster } = pool.snapshot;
  for (const pod of pods) {
    const pinnedTo = cluster.workloads.get(workloadIdOf(pod))?.pinnedTo;
    if (pinnedTo === undefined) continue;
    findings.refuse(
      pod,
      "",
      () => `its template sets nodeName: ${pinnedTo}. Select ${POOL_LABEL}=${pool.name} instead.`,
    );
  }
  const packs = losesCapacity(pool);
  const doubtful = packs ? pods.toSorted((a, b) => sizeOf(b) - sizeOf(a)) : choosyPods(pool, pods);
  if (doubtful.length === 0) return;
  const landing = new Landing(cluster, { ...futureOf([pool, ...others]), isDiscarded: discardedBy([pool]) });
  for (const pod of doubtful) {
    for (const key of handSetLabels(pool, pod)) {
      findings.warn(pod, `Unless something sets the label ${key} on new nodes, add it to nodeLabels. These select it`);
    }
    if (packs ? landing.reserve(pod) : landing.find(pod)) continue;
    if (isUncertain(pool, pod)) findings.warn(pod, "These may have no place on the new nodes, and will wait for one");
    else refuseHomeless(pool, pod, landing, findings);
  }
}

/** What devices another flavor brings is known only once its nodes are up. */
function isUncertain(pool: Pool, { needs }: Pod): boolean {
  const asksForDevices = Object.keys(needs.requests).some((resource) => resource.includes("/"));
  return pool.bounds.unordered > 0 && asksForDevices && changesFlavor(pool);
}

/** Kubernetes would delete these pods at once, whatever their budgets. */
export function checkTaints(pool: Pool, findings: Findings): void {
  const evicting = outfitOf(pool).taints.filter(({ effect }) => effect === "NoExecute");
  for (const { node } of evicting.length > 0 ? pool.roster.staying.filter(hasNode) : []) {
    const added = evicting.filter((taint) => !node.taints.some((other) => isSameTaint(taint, other)));
    for (const pod of pool.snapshot.cluster.loadOf(node.name).movable.keys()) {
      const taint = added.find((candidate) => !tolerates(pod.needs.tolerations, candidate));
      if (!taint || !isLive(pod)) continue;
      const text = `the NoExecute taint ${taint.key} would delete it with no regard for its budget. Use NoSchedule, or add the taint together with a new image.`;
      findings.refuse(pod, "taints", () => text);
    }
  }
}
