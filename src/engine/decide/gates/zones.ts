/** With `rollout.byZone`, takes the old nodes one zone at a time, in the order of the zones' names. */
import { formatDuration } from "../../../lib/text.ts";
import { zoneOf } from "../../model/topology.ts";
import { type PoolContext, updateOperation } from "../pool-context.ts";
import { isDrainStarted, isUp, type Server } from "../pool-members.ts";
import { isServerEmpty } from "../scale-down/leaving-nodes.ts";
import { staysInService } from "../scale-down/local-data.ts";
import { quotaDemandOf, type QuotaTracker } from "../scale-up/quota.ts";
import { waitForHeldPool } from "./held-pools.ts";
import type { SoakStatus } from "./soak-status.ts";

/** A rollback has to be quick, and a control plane goes node by node in the order that etcd needs. */
const goesByZone = ({ spec, operation, forced }: PoolContext): boolean =>
  spec.rollout.byZone && !spec.controlPlane && !operation.rollback && !forced;

/** Lists the zones in which pods have yet to leave a node, or a node to be updated, in the order in which they are taken. */
function zonesLeft(pool: PoolContext): string[] {
  const { leaving, staying } = pool.membership;
  const isDone = (server: Server): boolean =>
    staysInService(pool, server) || (!server.outdated && isDrainStarted(server) && isServerEmpty(pool, server));
  const updating = staying.filter(({ readiness }) => pool.operation.target?.inPlace && readiness === "proving");
  const servers = [...leaving.filter((server) => isUp(server) && !isDone(server)), ...updating];
  return [...new Set(servers.flatMap(({ node }) => (node ? zoneOf(node) : [])))].sort();
}

const currentZoneOf = (pool: PoolContext): string | undefined =>
  goesByZone(pool) ? (pool.operation.zone?.name ?? zonesLeft(pool)[0]) : undefined;

/** A server that is down, or that never served, has no turn to wait for. */
export function inCurrentZone<Each extends Server>(pool: PoolContext, servers: readonly Each[]): readonly Each[] {
  const zone = currentZoneOf(pool);
  if (zone === undefined) return servers;
  return servers.filter((server) => !isUp(server) || !server.established || zoneOf(server.node) === zone);
}

/** Such a pool can go on only once another has removed a server. */
const isOutOfQuota = (pool: PoolContext, quota: QuotaTracker): boolean =>
  pool.operation.target !== undefined &&
  pool.bounds.unrequested > 0 &&
  pool.bounds.booting + pool.bounds.removable + pool.operation.removals.length === 0 &&
  quota.serversThatFit(quotaDemandOf(pool, pool.operation.target)) === 0;

/** Pools that roll together keep in step. Returns true while another has yet to finish an earlier zone. */
export function waitForEarlierZone(pool: PoolContext, pools: readonly PoolContext[], quota: QuotaTracker): boolean {
  const zone = currentZoneOf(pool);
  if (zone === undefined) return false;
  const behind = pools.find((other) => (currentZoneOf(other) ?? zone) < zone && !isOutOfQuota(other, quota));
  if (!behind) return waitForHeldPool(pool, ({ operation }) => (operation?.zone?.name ?? zone) < zone);
  const describe = (): string => `pool ${behind.name} to finish ${nameOfZone(currentZoneOf(behind) ?? "")}`;
  pool.plan.wait({ reason: "WaitingForDependency", openEnded: true, describe });
  return true;
}

const nameOfZone = (zone: string): string => (zone === "" ? "the nodes without a zone" : `zone ${zone}`);

interface ZoneProgress {
  readonly pool: PoolContext;
  readonly isQuiet: boolean;
  readonly soak: SoakStatus;
}

/**
 * Starts the soak again once a zone's last pod has recovered, and opens the next zone when that is over. Returns the
 * soak's status, which is "running" until then.
 */
export function planZones({ pool, isQuiet, soak }: ZoneProgress): SoakStatus {
  const name = currentZoneOf(pool);
  if (name === undefined) return soak;
  const { plan, operation, snapshot, spec } = pool;
  const left = zonesLeft(pool);
  if (!operation.zone) updateOperation(pool, () => ({ zone: { name } }));
  if (!operation.zone || left.includes(name)) return soak;
  const { emptiedAt } = operation.zone;
  if (emptiedAt === undefined) {
    const soakAgain = { zone: { name, emptiedAt: snapshot.now }, soakingSince: snapshot.now, soaked: undefined };
    if (isQuiet) updateOperation(pool, () => soakAgain);
    return "due";
  }
  const [next] = left;
  if (next === undefined) return soak;
  if (!plan.waitUntil(emptiedAt + spec.rollout.soak)) {
    const length = formatDuration(spec.rollout.soak);
    const describe = (): string => `${nameOfZone(name)} to soak for ${length}, before ${nameOfZone(next)} begins`;
    plan.wait({ reason: "Soaking", describe });
    return "running";
  }
  if (soak === "over" && isQuiet) updateOperation(pool, () => ({ zone: { name: next } }));
  return soak;
}
