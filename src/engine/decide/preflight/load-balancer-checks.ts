/** Finds the Services whose load balancers would be left with no node. */
import type { FieldError } from "../../../lib/errors.ts";
import { nodeStateOf, POOL_LABEL } from "../../model/node-state.ts";
import type { Labels } from "../../model/cluster.ts";
import { matches } from "../../model/selectors.ts";
import { SYSTEM_LABEL_KEY, isExcludedFromBalancers } from "../../model/topology.ts";
import { templateNodesOf } from "../drain/template-nodes.ts";
import { nodeMetadataOf } from "../readiness/node-metadata.ts";
import type { PoolContext } from "../pool-context.ts";
import { hasNode } from "../pool-members.ts";
import { ROLE_PREFIX } from "../../model/well-known.ts";

/**
 * Counts only the labels that new nodes are certain to have. A label that was set by hand looks like one that a node
 * agent sets, and a wrong guess would leave the Service with no node.
 */
function labelsOfNewNodes(pool: PoolContext): Labels[] {
  const isCertain = (key: string): boolean =>
    Object.hasOwn(nodeMetadataOf(pool).labels, key) ||
    (key.startsWith(ROLE_PREFIX) ? key === ROLE_PREFIX + pool.journal.inherited.role : SYSTEM_LABEL_KEY.test(key));
  return templateNodesOf(pool, pool.bounds.size - pool.bounds.proven).map(({ labels }) =>
    Object.fromEntries(Object.entries(labels).filter(([key]) => isCertain(key))),
  );
}

export function loadBalancerErrors(pool: PoolContext, others: readonly PoolContext[]): FieldError[] {
  const { snapshot, operation, bounds } = pool;
  const withNodeSelector = [...snapshot.cluster.loadBalancers.values()].filter(
    ({ nodeSelector }) => nodeSelector.length > 0,
  );
  if (withNodeSelector.length === 0 || bounds.size === 0 || operation.rollback) return [];
  const leavingNodesOf = ({ membership }: PoolContext) =>
    membership.leaving.filter(hasNode).flatMap(({ node, outdated }) => (outdated ? [] : node));
  const pools = [pool, ...others];
  const going = new Set(pools.flatMap(leavingNodesOf));
  // A node that an unfinished rollout has excluded is put back if it stays.
  const staying = [...snapshot.cluster.nodes.values()].filter(
    (node) => !going.has(node) && (!isExcludedFromBalancers(node.labels) || nodeStateOf(node)?.excluded !== undefined),
  );
  const future = [...staying.map(({ labels }) => labels), ...pools.flatMap(labelsOfNewNodes)];
  return withNodeSelector
    .filter(({ nodeSelector }) => leavingNodesOf(pool).some(({ labels }) => matches(nodeSelector, labels)))
    .filter(({ nodeSelector }) => !future.some((labels) => matches(nodeSelector, labels)))
    .map(({ name, nodeSelector }) => {
      const selected = nodeSelector.map(({ key, values }) => [key, ...values].join("=")).join(",");
      const message =
        `the load balancer of Service ${name} selects nodes with ${selected}, which no new node would have. ` +
        `Add that to nodeLabels, or have the Service select ${POOL_LABEL}=${pool.name}.`;
      return { path: "nodeLabels", message, reason: "LoadBalancerError" };
    });
}
