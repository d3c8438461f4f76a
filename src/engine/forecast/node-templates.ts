/** Predicts which labels and taints of the old nodes the new nodes will have. */
import type { Journal } from "../journal.ts";
import { hasSameKeyAndEffect } from "../model/node-state.ts";
import { type Flavor, type Group, isOtherKnownFlavor } from "../model/cloud.ts";
import type { Node, Resources, Taint } from "../model/cluster.ts";
import { SYSTEM_LABEL_KEY, labelPatternsOf } from "../model/topology.ts";
import type { NodeTemplate } from "../simulation/servers.ts";
import type { BasePoolSpec } from "../../config/schema/base-pool.ts";
import type { PoolPlan } from "./plan.ts";
import { ROLE_PREFIX } from "../model/well-known.ts";

const AUTOSCALER_TAINT = /ClusterAutoscaler$/;
const MIB = 2 ** 20;

export interface SourceNode {
  readonly node: Node;
  readonly group: Group;
  readonly drivers: readonly string[];
  readonly attachLimits: Resources | undefined;
}

/** A label that every old node has is assumed to come from a node agent, which will set it on new nodes too. */
export function templatesFrom(sourceNodes: readonly SourceNode[], flavor: Flavor): NodeTemplate[] {
  const { common, perNode } = labelPatternsOf(sourceNodes.map(({ node }) => node));
  return sourceNodes.map(({ node, group, drivers, attachLimits }) => {
    const labels = Object.entries(node.labels)
      .filter(([key]) => SYSTEM_LABEL_KEY.test(key) || common.has(key))
      .map(([key, value]) => [key, value === group.flavorName ? flavor.name : value] as const);
    const reserved = (resource: string): number => (node.capacity[resource] ?? 0) - (node.allocatable[resource] ?? 0);
    const resized = { cpu: flavor.vcpus * 1000 - reserved("cpu"), memory: flavor.ramMiB * MIB - reserved("memory") };
    const allocatable = { ...node.allocatable, ...(isOtherKnownFlavor(flavor, group) && resized) };
    return { labels: Object.fromEntries(labels), perNodeLabels: [...perNode], allocatable, drivers, attachLimits };
  });
}

const countOccurrences = (items: readonly string[]): [string, number][] =>
  [...Map.groupBy(items, (item) => item)].map(([item, all]): [string, number] => [item, all.length]).sort();

/** Lists the labels and taints of the leaving nodes that no config, past or present, gave them. */
export function lostNodeMetadata(
  nodes: readonly Node[],
  spec: BasePoolSpec,
  { inherited, settled, operation }: Journal,
): Pick<PoolPlan, "lostLabels" | "lostTaints"> {
  const configured = { ...inherited.nodeLabels, ...settled?.nodeLabels, ...spec.nodeLabels };
  const taints = [...inherited.taints, ...(settled?.taints ?? []), ...(operation?.keptTaints ?? []), ...spec.taints];
  // A label whose value is the node's own name comes from a node agent, and no config could set it.
  const { perNode } = labelPatternsOf(nodes);
  const isOwnLabel = (key: string): boolean =>
    !perNode.has(key) &&
    !Object.hasOwn(configured, key) &&
    (key.startsWith(ROLE_PREFIX) ? key !== ROLE_PREFIX + inherited.role : !SYSTEM_LABEL_KEY.test(key));
  const isOwnTaint = (taint: Taint): boolean =>
    !SYSTEM_LABEL_KEY.test(taint.key) &&
    !AUTOSCALER_TAINT.test(taint.key) &&
    !taints.some(({ key, effect }) => hasSameKeyAndEffect(taint, { key, effect }));
  const labelTexts = nodes.flatMap(({ labels }) =>
    Object.entries(labels).flatMap(([key, value]) => (isOwnLabel(key) ? `${key}=${value}` : [])),
  );
  const taintTexts = nodes.flatMap((node) =>
    node.taints.filter(isOwnTaint).map(({ key, value, effect }) => `${key}${value ? `=${value}` : ""}:${effect}`),
  );
  return {
    lostLabels: countOccurrences(labelTexts).map(([label, count]) => ({ label, nodes: count })),
    lostTaints: countOccurrences(taintTexts).map(([taint, count]) => ({ taint, nodes: count })),
  };
}
