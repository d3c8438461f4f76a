/** Finds the Services whose load balancers would be left with no node. */
import type { ConfigFault } from "../../../lib/errors.ts";
import { POOL_LABEL } from "../../model/node-state.ts";
import type { Labels } from "../../model/cluster.ts";
import { matches } from "../../model/selectors.ts";
import { AUTOMATIC_KEY, isExcludedFromBalancers, ROLE_PREFIX } from "../../model/topology.ts";
import { successorsOf } from "../drain/template-nodes.ts";
import { outfitOf } from "../readiness/node-metadata.ts";
import type { Pool } from "../pool-context.ts";
import { hasNode } from "../pool-members.ts";

/** A label that was set by hand looks like one that an agent sets, and a wrong guess would cut the Service off. */
function labelsOfSuccessors(pool: Pool): Labels[] {
  const isCertain = (key: string): boolean =>
    Object.hasOwn(outfitOf(pool).labels, key) ||
    (key.startsWith(ROLE_PREFIX) ? key === ROLE_PREFIX + pool.journal.inherited.role : AUTOMATIC_KEY.test(key));
  return successorsOf(pool, pool.bounds.size - pool.bounds.proven).map(({ labels }) =>
    Object.fromEntries(Object.entries(labels).filter(([key]) => isCertain(key))),
  );
}

export function balancerFaults(pool: Pool, others: readonly Pool[]): ConfigFault[] {
  const { snapshot, operation, bounds } = pool;
  const choosy = [...snapshot.cluster.loadBalancers.values()].filter(({ nodeSelector }) => nodeSelector.length > 0);
  if (choosy.length === 0 || bounds.size === 0 || operation.rollback) return [];
  const goingOf = ({ roster }: Pool) =>
    roster.leaving.filter(hasNode).flatMap(({ node, outdated }) => (outdated ? [] : node));
  const pools = [pool, ...others];
  const going = new Set(pools.flatMap(goingOf));
  const staying = [...snapshot.cluster.nodes.values()].filter(
    (node) => !going.has(node) && !isExcludedFromBalancers(node.labels),
  );
  const future = [...staying.map(({ labels }) => labels), ...pools.flatMap(labelsOfSuccessors)];
  return choosy
    .filter(({ nodeSelector }) => goingOf(pool).some(({ labels }) => matches(nodeSelector, labels)))
    .filter(({ nodeSelector }) => !future.some((labels) => matches(nodeSelector, labels)))
    .map(({ name, nodeSelector }) => {
      const selected = nodeSelector.map(({ key, values }) => [key, ...values].join("=")).join(",");
      const message =
        `the load balancer of Service ${name} selects nodes with ${selected}, which no new node would have. ` +
        `Add that to nodeLabels, or have the Service select ${POOL_LABEL}=${pool.name}.`;
      return { path: "nodeLabels", message };
    });
}
