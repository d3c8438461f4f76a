import type { Journal, Operation } from "../journal.ts";
import { patchToward, type Posture } from "../model/node-state.ts";
import type { Node } from "../model/cluster.ts";
import type { PoolSpec } from "../../config/schema/pool.ts";
import { type Bounds, boundsOf } from "./bounds.ts";
import type { Plan } from "./reconcile-plan.ts";
import { type Roster, rosterOf } from "./pool-members.ts";
import type { Snapshot } from "./snapshot.ts";

/** A pool in the middle of an operation, as one decision sees it. */
export interface Pool {
  readonly name: string;
  readonly spec: PoolSpec;
  readonly snapshot: Snapshot;
  readonly journal: Journal;
  readonly operation: Operation;
  readonly roster: Roster;
  readonly bounds: Bounds;
  /** It is heading for servers unlike those it had, so they have to earn trust. */
  readonly onTrial: boolean;
  /** It is being deleted with no drain. */
  readonly forced: boolean;
  readonly plan: Plan;
}

export function survey(snapshot: Snapshot, plan: Plan, journal: Journal, operation: Operation): Pool {
  const { spec, shape } = plan.mission.goal;
  const roster = rosterOf(snapshot, journal, operation);
  const { target, rollback } = operation;
  return {
    name: spec.name,
    spec,
    snapshot,
    journal,
    operation,
    roster,
    bounds: boundsOf(spec, operation, roster),
    onTrial: !rollback && target !== undefined && target.size > 0 && target.hash !== journal.settled?.hash,
    forced: !shape && spec.onDelete === "force",
    plan,
  };
}

/** Changes the operation, on top of what this decision has changed already. */
export function amend(pool: Pool, change: (operation: Operation) => Partial<Operation>): void {
  const journal = pool.plan.writes.get(pool.name) ?? pool.journal;
  const operation = journal.operation ?? pool.operation;
  pool.plan.writes.set(pool.name, { ...journal, operation: { ...operation, ...change(operation) } });
}

/** A node is immutable, so a posture that it had in the last decision, it has in this one. */
const lastMet = new WeakMap<Node, Posture & { readonly pool: string }>();

const isSamePosture = (a: Posture, b: Posture): boolean =>
  a.step === b.step &&
  a.was === b.was &&
  a.cordon === b.cordon &&
  a.fence === b.fence &&
  a.outOfService === b.outOfService &&
  a.excluded === b.excluded &&
  a.outfit === b.outfit;

/** True if the node is as wanted already. */
export function pose(pool: Pool, node: Node, posture: Posture): boolean {
  const met = lastMet.get(node);
  if (met?.pool === pool.name && isSamePosture(met, posture)) return true;
  const patch = patchToward(node, pool.name, posture, pool.snapshot.now);
  if (!patch) {
    lastMet.set(node, { ...posture, pool: pool.name });
    return true;
  }
  const reason = posture.step ? `marking node ${node.name} as ${posture.step}` : `tidying node ${node.name}`;
  pool.plan.act({ kind: "patch", key: `node ${node.name}`, reason, node, patch });
  return false;
}
