/** Builds template nodes, which are copies of old nodes that stand for the new ones that have not booted yet. */
import { isOtherKnownFlavor } from "../../model/cloud.ts";
import { LEAVING_TAINT, hasSameKeyAndEffect, nodeStateOf } from "../../model/node-state.ts";
import type { Node, Resources } from "../../model/cluster.ts";
import { SYSTEM_LABEL_KEY, labelPatternsOf } from "../../model/topology.ts";
import { nodeMetadataOf } from "../readiness/node-metadata.ts";
import type { PoolContext } from "../pool-context.ts";
import { hasNode, type ServerWithNode } from "../pool-members.ts";
import { driverRulesOf } from "../../model/driver-rules.ts";
import { CORDON_TAINT, HOSTNAME_LABEL, isConditionTaint } from "../../model/well-known.ts";

const MIB = 1024 * 1024;

/** Returns the node as it would be without the rollout's cordon and taint. */
export const withoutOurCordonAndTaint = (node: Node): Node => ({
  ...node,
  cordoned: node.cordoned && !nodeStateOf(node)?.cordoned,
  taints: node.taints.filter(
    ({ key }) => key !== LEAVING_TAINT && (key !== CORDON_TAINT.key || !nodeStateOf(node)?.cordoned),
  ),
});

/**
 * A new flavor is assumed to reserve as much for the system as the old one. For example, if an old node has 3800m of
 * its 4000m CPU allocatable, a flavor of 8 vCPUs gets 7800m.
 */
function allocatableOf({ operation: { target } }: PoolContext, { node, group }: ServerWithNode): Resources {
  if (!target || !isOtherKnownFlavor(target.flavor, group)) return node.allocatable;
  const reserved = (resource: string): number => (node.capacity[resource] ?? 0) - (node.allocatable[resource] ?? 0);
  const { vcpus, ramMiB } = target.flavor;
  return { ...node.allocatable, cpu: vcpus * 1000 - reserved("cpu"), memory: ramMiB * MIB - reserved("memory") };
}

/** Returns `count` nodes of the target generation, in the old nodes' zones unless the config names others. */
export function templateNodesOf(
  pool: PoolContext,
  count: number,
  models = pool.membership.leaving.filter(hasNode),
): Node[] {
  const { target } = pool.operation;
  if (!target) return [];
  const metadata = nodeMetadataOf(pool);
  const zones = driverRulesOf(pool.plan.state.goal).zones(pool.spec, target);
  const replaced = [...metadata.taints, ...metadata.droppedTaints];
  const { common, perNode } = labelPatternsOf(pool.membership.leaving.filter(hasNode).map(({ node }) => node));
  return Array.from({ length: count }, (_, index) => {
    const model = models[index % models.length];
    if (!model) return [];
    const { node, group } = model;
    const name = `${target.group} (new node ${index + 1})`;
    const renamed = new Map([
      [group.name, target.group],
      [group.flavorName, target.flavor.name],
    ]);
    const valueOf = (key: string, value: string): string => {
      // A template node's name is not a valid label value, so it forms a topology domain and matches no selector.
      if (key === HOSTNAME_LABEL || perNode.has(key)) return model.outdated ? value : name;
      if (key.endsWith("/zone") && !zones.includes(value)) return zones[index % zones.length] ?? value;
      return renamed.get(value) ?? value;
    };
    const labels = Object.entries(node.labels)
      .filter(([key]) => !metadata.droppedLabels.includes(key))
      .filter(([key]) => model.outdated || common.has(key) || SYSTEM_LABEL_KEY.test(key))
      .map(([key, value]) => [key, valueOf(key, value)] as const);
    const keptTaints = node.taints.filter(
      (taint) =>
        !isConditionTaint(taint) &&
        !taint.key.startsWith("node-rollout/") &&
        !replaced.some((other) => hasSameKeyAndEffect(taint, other)),
    );
    return {
      ...node,
      name,
      uid: name,
      ready: true,
      cordoned: false,
      labels: { ...Object.fromEntries(labels), ...metadata.labels },
      taints: [...keptTaints, ...metadata.taints],
      allocatable: allocatableOf(pool, model),
      attachLimits: pool.snapshot.cluster.attachLimitsOn(node.name),
    };
  }).flat();
}

/**
 * Returns stand-ins for the pool's new nodes that have yet to join. Nothing tells in whose zone or rack each will be, so
 * every old node gets one. They share their hostnames, which leaves as many hosts as there will be.
 */
export function nodesYetToJoin(pool: PoolContext): Node[] {
  const { bounds, membership } = pool;
  const missing = bounds.size - membership.staying.filter(hasNode).length;
  const templates = missing > 0 ? templateNodesOf(pool, Math.max(missing, membership.leaving.length)) : [];
  return templates.map((node, index) => {
    const { name } = templates[index % missing] ?? node;
    const labels = Object.entries(node.labels).map(
      ([key, value]) => [key, value === node.name ? name : value] as const,
    );
    return { ...node, labels: Object.fromEntries(labels) };
  });
}
