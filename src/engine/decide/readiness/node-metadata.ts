import type { Operation } from "../../journal.ts";
import { getOrCompute } from "../../../lib/memo.ts";
import { hasSameKeyAndEffect, type NodeMetadata, POOL_LABEL } from "../../model/node-state.ts";
import type { PoolContext } from "../pool-context.ts";

/** The object stays the same for one operation, which spares each decision a comparison of every node's labels. */
const metadataCache = new WeakMap<Operation, NodeMetadata>();

/** Returns the labels and taints that the staying nodes should have. */
export const nodeMetadataOf = (pool: PoolContext): NodeMetadata =>
  getOrCompute(metadataCache, pool.operation, () => buildNodeMetadata(pool));

function buildNodeMetadata({ name, journal, operation }: PoolContext): NodeMetadata {
  const { target, managed, keptTaints = [] } = operation;
  const own = target?.taints ?? [];
  const labels = { ...journal.inherited.nodeLabels, ...target?.nodeLabels, [POOL_LABEL]: name };
  const taints = [
    ...journal.inherited.taints.filter((taint) => !own.some((other) => hasSameKeyAndEffect(taint, other))),
    ...keptTaints.filter((taint) => !managed.taints.some((other) => hasSameKeyAndEffect(taint, other))),
    ...own,
  ];
  return {
    labels,
    taints,
    droppedLabels: managed.labels.filter((key) => !Object.hasOwn(labels, key)),
    droppedTaints: managed.taints.filter((taint) => !taints.some((other) => hasSameKeyAndEffect(taint, other))),
  };
}
