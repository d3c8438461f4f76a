/** A control plane changes one node at a time, and before the workers. */
import type { Journal } from "../../journal.ts";
import { isHealthyVoter } from "../../model/etcd-quorum.ts";
import { waitForHeldPool } from "../gates/held-pools.ts";
import type { PoolContext } from "../pool-context.ts";
import { isDrainStarted, isUp, type Server } from "../pool-members.ts";
import { awaitEtcd, etcdOf, hostOf, etcdMembersOf, etcdJoinBlockedReason, etcdRemovalBlockedReason } from "./etcd.ts";
import type { ScaleUpStatus } from "../scale-up/status.ts";

/** A front end starts the pools of one update within moments of each other, so a minute is ample. */
const CONTROL_PLANE_START_TIMEOUT_MS = 60_000;

const isBusy = ({ membership, operation }: PoolContext): boolean =>
  membership.removing.length + operation.removals.length > 0 || membership.staying.some(({ update }) => update);

/**
 * A server that adds nothing to the control plane need not wait for a successor. A Node that is not Ready may still
 * have a working etcd member, so its readiness is not used.
 */
function isNonContributing(pool: PoolContext, server: Server): boolean {
  const { member, established, readiness } = server;
  if (member.status === "off" || member.status === "failed" || (!established && readiness === "proving")) return true;
  const reading = etcdOf(pool);
  return reading !== undefined && "members" in reading && !etcdMembersOf(pool, hostOf(server)).some(isHealthyVoter);
}

/** Returns how many servers may be requested now. If etcd is what prevents a join, it also starts the wait for etcd. */
export function planControlPlaneJoins(pool: PoolContext): number {
  if (!pool.spec.controlPlane) return Infinity;
  const { bounds, membership } = pool;
  const isAboutToLeave = bounds.removable > 0 && membership.leaving.some(isDrainStarted);
  if (bounds.booting > 0 || isBusy(pool) || isAboutToLeave) return 0;
  const blockedReason = etcdJoinBlockedReason(pool);
  if (blockedReason === undefined) return 1;
  awaitEtcd(pool, blockedReason);
  return 0;
}

/** The etcd leader goes last, so that leadership moves only once. */
function rankOf(pool: PoolContext, server: Server): number {
  if (isNonContributing(pool, server)) return 0;
  if (isDrainStarted(server)) return 1;
  return etcdMembersOf(pool, hostOf(server)).some(({ leader }) => leader) ? 3 : 2;
}

/** Picks the one server that may drain. `limit` holds the servers that may drain before any new node is ready. */
export function pickControlPlaneNodeToDrain(
  pool: PoolContext,
  scaleUp: ScaleUpStatus,
  limit: ReadonlySet<Server> | undefined,
): Set<Server> {
  const { membership, bounds } = pool;
  // The limit only says whether a server may go. The best one is chosen here.
  const mayAnyGo = !limit || limit.size > 0;
  // If the only new node is lost, the drain of a working node waits for the next one.
  const candidates = membership.leaving.filter(
    (server) => mayAnyGo || (isDrainStarted(server) && isNonContributing(pool, server)),
  );
  const [next] = candidates
    .filter((server) => isDrainStarted(server) || !limit || limit.has(server) || server.established)
    .toSorted((a, b) => rankOf(pool, a) - rankOf(pool, b));
  if (!next) return new Set();
  if (isDrainStarted(next)) return new Set([next]);
  // Without surge headroom, a missing server can be created only after this one has gone, so it is not waited for.
  const isJoining = scaleUp === "growing" || (bounds.booting > 0 && bounds.headroom >= 0);
  const hasSpareCapacity = !isJoining && (bounds.removable > 0 || !isUp(next));
  if (isBusy(pool) || (!hasSpareCapacity && !isNonContributing(pool, next))) return new Set();
  const blockedReason = etcdRemovalBlockedReason(pool, next);
  if (blockedReason === undefined) return new Set([next]);
  awaitEtcd(pool, blockedReason);
  return new Set();
}

/** Returns the cluster's control plane if its servers are changing and this pool has to wait for that. */
export function pendingControlPlaneRollout({
  snapshot,
  spec,
  hasNewTemplate,
}: PoolContext): { name: string; stopped: boolean } | undefined {
  if (spec.controlPlane || !hasNewTemplate) return undefined;
  const journal = snapshot.journals
    .values()
    .find(({ pool, operation }) => pool !== spec.name && operation?.target?.controlPlane && operation.changesServers);
  return journal && { name: journal.pool, stopped: journal.operation?.stopped === true };
}

/** Returns a control plane that was rolled back while this pool waited for it. */
function failedControlPlane({ snapshot, plan, spec, hasNewTemplate, operation }: PoolContext): Journal | undefined {
  if (spec.controlPlane || !hasNewTemplate || operation.stage !== "opening") return undefined;
  return snapshot.journals.values().find(({ settled, last }) => {
    const endedAt = last?.cause === undefined ? 0 : Date.parse(last.startedAt) + last.seconds * 1000;
    return settled?.controlPlane && endedAt > plan.state.joinedAt + 1000;
  });
}

/** Returns true while this pool has to wait for the control plane. */
export function waitForControlPlane(pool: PoolContext): boolean {
  const { plan, snapshot } = pool;
  const ahead = pendingControlPlaneRollout(pool);
  const failed = !ahead && failedControlPlane(pool);
  if (failed)
    plan.fail(
      "WaitingForDependency",
      `The control plane, pool ${failed.pool}, was rolled back. Put that right first.`,
      "rollback",
    );
  if (!ahead) return Boolean(failed);
  if (waitForHeldPool(pool, (other) => other.pool === ahead.name)) return true;
  const isRunning = snapshot.rollouts.some(({ goal }) => goal.spec.name === ahead.name);
  const describe = (): string => `the control plane, pool ${ahead.name}, to finish`;
  if (
    plan.wait({
      reason: "WaitingForDependency",
      describe,
      ...(!isRunning && { key: "control plane", limitMs: CONTROL_PLANE_START_TIMEOUT_MS }),
    })
  ) {
    plan.fail(
      "WaitingForDependency",
      `The rollout of the control plane, pool ${ahead.name}, is unfinished. Finish or undo it first.`,
      "stop",
    );
  }
  return true;
}
