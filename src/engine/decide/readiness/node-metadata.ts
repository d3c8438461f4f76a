import type { Operation } from "../../journal.ts";
import { remembered } from "../../../lib/memo.ts";
import { isSameSlot, type Outfit, POOL_LABEL } from "../../model/node-state.ts";
import type { Pool } from "../pool-context.ts";

/** The same object for as long as the operation stands, which spares each decision a look at every node's labels. */
const outfits = new WeakMap<Operation, Outfit>();

/** What the nodes that stay should bear. */
export const outfitOf = (pool: Pool): Outfit => remembered(outfits, pool.operation, () => tailor(pool));

function tailor({ name, journal, operation }: Pool): Outfit {
  const { target, managed, keptTaints = [] } = operation;
  const own = target?.taints ?? [];
  const labels = { ...journal.inherited.nodeLabels, ...target?.nodeLabels, [POOL_LABEL]: name };
  const taints = [
    ...journal.inherited.taints.filter((taint) => !own.some((other) => isSameSlot(taint, other))),
    ...keptTaints.filter((taint) => !managed.taints.some((other) => isSameSlot(taint, other))),
    ...own,
  ];
  return {
    labels,
    taints,
    droppedLabels: managed.labels.filter((key) => !Object.hasOwn(labels, key)),
    droppedTaints: managed.taints.filter((taint) => !taints.some((other) => isSameSlot(taint, other))),
  };
}
