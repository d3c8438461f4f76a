/** A control plane changes one node at a time, and before the workers. */
import type { Journal } from "../../journal.ts";
import { isSound } from "../../model/etcd-quorum.ts";
import type { Growth } from "../scale-up/scale-up.ts";
import type { Pool } from "../pool-context.ts";
import { isStarted, isUp, type Server } from "../pool-members.ts";
import { awaitEtcd, etcdOf, hostOf, membersOf, objectionToJoining, objectionToSparing } from "./etcd.ts";

/** Pulumi starts the resources of one update within moments of each other. */
const JOIN_PATIENCE_MS = 60_000;

const isBusy = ({ roster, operation }: Pool): boolean =>
  roster.departing.length + operation.removals.length > 0 || roster.staying.some(({ update }) => update);

/** It adds nothing to the control plane, so it need not wait for a successor. A Node that is not Ready does not show that. */
function isSpent(pool: Pool, server: Server): boolean {
  const { member, established, standing } = server;
  if (member.status === "off" || member.status === "failed" || (!established && standing === "proving")) return true;
  const reading = etcdOf(pool);
  return reading !== undefined && "members" in reading && !membersOf(pool, hostOf(server)).some(isSound);
}

/** How many servers may be asked for now. */
export function joinsAllowed(pool: Pool): number {
  if (!pool.spec.controlPlane) return Infinity;
  const { bounds, roster } = pool;
  const isAboutToLeave = bounds.removable > 0 && roster.leaving.some(isStarted);
  if (bounds.booting > 0 || isBusy(pool) || isAboutToLeave) return 0;
  const objection = objectionToJoining(pool);
  if (objection === undefined) return 1;
  awaitEtcd(pool, objection);
  return 0;
}

/** The leader goes last, so that it changes hands once. */
function rankOf(pool: Pool, server: Server): number {
  if (isSpent(pool, server)) return 0;
  if (isStarted(server)) return 1;
  return membersOf(pool, hostOf(server)).some(({ leader }) => leader) ? 3 : 2;
}

/** The one server that may drain, out of those that may without proof if there is such a limit. */
export function nextOfControlPlane(pool: Pool, growth: Growth, limit: ReadonlySet<Server> | undefined): Set<Server> {
  const { roster, bounds } = pool;
  // The limit says whether one may go. Which one is best is decided here, and one that has begun goes on.
  const candidates = roster.leaving.filter((server) => isStarted(server) || !limit || limit.size > 0);
  const [next] = candidates
    .filter((server) => isStarted(server) || !limit || limit.has(server) || server.established)
    .toSorted((a, b) => rankOf(pool, a) - rankOf(pool, b));
  if (!next) return new Set();
  if (isStarted(next)) return new Set([next]);
  // A gap that the surge has no room to fill waits for this very server.
  const isJoining = growth === "growing" || (bounds.booting > 0 && bounds.headroom >= 0);
  const hasStandIn = !isJoining && (bounds.removable > 0 || !isUp(next));
  if (isBusy(pool) || (!hasStandIn && !isSpent(pool, next))) return new Set();
  const objection = objectionToSparing(pool, next);
  if (objection === undefined) return new Set([next]);
  awaitEtcd(pool, objection);
  return new Set();
}

/** The control plane of this cluster whose servers are changing, if this pool has to wait for one. */
export function controlPlaneAhead({ snapshot, spec, onTrial }: Pool): { name: string; stopped: boolean } | undefined {
  if (spec.controlPlane || !onTrial) return undefined;
  const journal = snapshot.journals
    .values()
    .find(({ pool, operation }) => pool !== spec.name && operation?.target?.controlPlane && operation.changesServers);
  return journal && { name: journal.pool, stopped: journal.operation?.stopped === true };
}

/** One that was rolled back while this pool waited for it. */
function failedControlPlane({ snapshot, plan, spec, onTrial, operation }: Pool): Journal | undefined {
  if (spec.controlPlane || !onTrial || operation.stage !== "opening") return undefined;
  return snapshot.journals.values().find(({ settled, last }) => {
    const endedAt = last?.cause === undefined ? 0 : Date.parse(last.startedAt) + last.seconds * 1000;
    return settled?.controlPlane && endedAt > plan.mission.joinedAt + 1000;
  });
}

/** True while this pool has to wait for the control plane. */
export function awaitsControlPlane(pool: Pool): boolean {
  const { plan, snapshot } = pool;
  const ahead = controlPlaneAhead(pool);
  const failed = !ahead && failedControlPlane(pool);
  if (failed) plan.fail(`The control plane, pool ${failed.pool}, was rolled back. Put that right first.`, "rollback");
  if (!ahead) return Boolean(failed);
  const isRunning = snapshot.missions.some(({ goal }) => goal.spec.name === ahead.name);
  const describe = (): string => `the control plane, pool ${ahead.name}, to finish`;
  if (plan.wait({ describe, ...(!isRunning && { key: "control plane", limitMs: JOIN_PATIENCE_MS }) })) {
    plan.fail(`The rollout of the control plane, pool ${ahead.name}, is unfinished. Finish or undo it first.`, "stop");
  }
  return true;
}
