import { isSameSlot, type Outfit, POOL_LABEL } from "../marks.ts";
import type { Pool } from "./pool.ts";

/** What the nodes that stay should bear. */
export function outfitOf({ name, journal, operation }: Pool): Outfit {
  const { target, managed } = operation;
  const own = target?.taints ?? [];
  const labels = { ...journal.inherited.nodeLabels, ...target?.nodeLabels, [POOL_LABEL]: name };
  const taints = [
    ...journal.inherited.taints.filter((taint) => !own.some((other) => isSameSlot(taint, other))),
    ...own,
  ];
  return {
    labels,
    taints,
    droppedLabels: managed.labels.filter((key) => !Object.hasOwn(labels, key)),
    droppedTaints: managed.taints.filter((taint) => !taints.some((other) => isSameSlot(taint, other))),
  };
}
