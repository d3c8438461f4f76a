import { nodeKey } from "./actions.ts";
import { isForcedDelete } from "../goal.ts";
import type { Journal, Operation } from "../journal.ts";
import { buildNodePatch, type DesiredNodeState } from "../model/node-state.ts";
import type { Node } from "../model/cluster.ts";
import { type Bounds, boundsOf } from "./bounds.ts";
import type { ReconcilePlan } from "./reconcile-plan.ts";
import { type PoolMembers, poolMembersOf } from "./pool-members.ts";
import type { Snapshot } from "./snapshot.ts";
import type { GoalSpec } from "../model/goal-spec.ts";

/** A pool in the middle of an operation, as one decision sees it. */
export interface PoolContext {
  readonly name: string;
  readonly spec: GoalSpec;
  readonly snapshot: Snapshot;
  readonly journal: Journal;
  readonly operation: Operation;
  readonly membership: PoolMembers;
  readonly bounds: Bounds;
  /** The pool is moving to a template that it has not run before, so its new nodes are tried with a canary. */
  readonly hasNewTemplate: boolean;
  /** The pool is being deleted with no drain. */
  readonly forced: boolean;
  readonly plan: ReconcilePlan;
}

export function buildPoolContext(
  snapshot: Snapshot,
  plan: ReconcilePlan,
  journal: Journal,
  operation: Operation,
): PoolContext {
  const { goal } = plan.state;
  const { spec } = goal;
  const membership = poolMembersOf(snapshot, journal, operation);
  const { target, rollback, soakingSince = Infinity } = operation;
  const hasNewTemplate = !rollback && target !== undefined && target.size > 0 && target.hash !== journal.settled?.hash;
  const hasSoaked = !hasNewTemplate || spec.rollout.soak === 0 || snapshot.now >= soakingSince + spec.rollout.soak;
  return {
    name: spec.name,
    spec,
    snapshot,
    journal,
    operation,
    membership,
    bounds: boundsOf(goal, operation, membership, hasSoaked),
    hasNewTemplate,
    forced: isForcedDelete(goal),
    plan,
  };
}

/** Changes the operation, on top of what this decision has changed already. */
export function updateOperation(pool: PoolContext, change: (operation: Operation) => Partial<Operation>): void {
  const journal = pool.plan.journalWrites.get(pool.name) ?? pool.journal;
  const operation = journal.operation ?? pool.operation;
  pool.plan.journalWrites.set(pool.name, { ...journal, operation: { ...operation, ...change(operation) } });
}

/** A Node object is immutable, so one that was in its desired state in the last decision still is. */
const lastSatisfied = new WeakMap<Node, DesiredNodeState & { readonly pool: string }>();

const isSameDesiredState = (a: DesiredNodeState, b: DesiredNodeState): boolean =>
  a.step === b.step &&
  a.was === b.was &&
  a.cordon === b.cordon &&
  a.leavingTaint === b.leavingTaint &&
  a.outOfService === b.outOfService &&
  a.excluded === b.excluded &&
  a.nodeMetadata === b.nodeMetadata;

/** Patches the node toward the desired state, and returns true if it is in that state already. */
export function ensureNodeState(pool: PoolContext, node: Node, desired: DesiredNodeState): boolean {
  const satisfied = lastSatisfied.get(node);
  if (satisfied?.pool === pool.name && isSameDesiredState(satisfied, desired)) return true;
  const patch = buildNodePatch(node, pool.name, desired, pool.snapshot.now);
  if (!patch) {
    lastSatisfied.set(node, { ...desired, pool: pool.name });
    return true;
  }
  const description = desired.step
    ? `setting the state of node ${node.name} to ${desired.step}`
    : `clearing the state of node ${node.name}`;
  pool.plan.act({ kind: "patch", key: nodeKey(node.name), description, node, patch });
  return false;
}
