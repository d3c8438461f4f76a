/** Ties a control plane's servers to their etcd members. */
import type { Member } from "../../model/cloud.ts";
import type { Node } from "../../model/cluster.ts";
import type { EtcdMember, EtcdReading } from "../../model/etcd.ts";
import {
  describeUnhealthyMember,
  describeMember,
  type EtcdHost,
  isHealthyVoter,
  etcdMembersOn,
  memberLossBlockedReason,
} from "../../model/etcd-quorum.ts";
import type { NotReadyReason } from "../readiness/daemonset-health.ts";
import type { PoolContext } from "../pool-context.ts";
import { addressesOf, type Server } from "../pool-members.ts";

export const hostOf = (server: { member?: Member | undefined; node: Node | undefined }): EtcdHost => ({
  name: server.node?.name ?? server.member?.name,
  addresses: addressesOf(server),
});

/** Undefined for a pool whose servers have no etcd to guard. */
export function etcdOf({ spec, snapshot, name, forced }: PoolContext): EtcdReading | undefined {
  if (!spec.controlPlane?.etcd || forced) return undefined;
  return snapshot.etcd.get(name) ?? { error: "it has not answered yet" };
}

export const describeEtcdReadError = (trouble: string): string => `etcd cannot be read: ${trouble.replace(/\.$/, "")}`;

export function etcdMembersOf(pool: PoolContext, host: EtcdHost): EtcdMember[] {
  const reading = etcdOf(pool);
  return reading && "members" in reading ? etcdMembersOn(reading.members, host) : [];
}

/** An update hook restarts a member. Anything else takes its data away. */
export const keepsEtcdMember = ({ operation }: PoolContext, { outdated, update }: Server): boolean =>
  (outdated || update !== undefined) && operation.target?.inPlace?.method === "hook";

/** Why etcd cannot do without this server now. */
export function etcdRemovalBlockedReason(pool: PoolContext, server: Server): string | undefined {
  const reading = etcdOf(pool);
  if (!reading) return undefined;
  if ("error" in reading) return describeEtcdReadError(reading.error);
  const own = etcdMembersOn(reading.members, hostOf(server));
  return memberLossBlockedReason(reading.members, own, !keepsEtcdMember(pool, server));
}

/** Why no server should join now: etcd refuses a new member while another is unhealthy. */
export function etcdJoinBlockedReason(pool: PoolContext): string | undefined {
  const reading = etcdOf(pool);
  if (!reading) return undefined;
  if ("error" in reading) return describeEtcdReadError(reading.error);
  const unhealthy = reading.members.find((member) => !isHealthyVoter(member));
  return unhealthy && describeUnhealthyMember(unhealthy);
}

export function etcdNotReadyReason(pool: PoolContext, server: Server): NotReadyReason | undefined {
  const reading = etcdOf(pool);
  if (!reading) return undefined;
  if ("error" in reading) return { text: describeEtcdReadError(reading.error) };
  const own = etcdMembersOn(reading.members, hostOf(server));
  const unhealthy = own.find((member) => !isHealthyVoter(member));
  if (unhealthy) return { text: `its ${describeUnhealthyMember(unhealthy)}` };
  return own.length === 0 ? { text: "it has not joined etcd" } : undefined;
}

/** Waits for etcd, and stops the run if that takes too long. */
export function awaitEtcd({ plan, spec }: PoolContext, blockedReason: string): void {
  const limitMs = spec.rollout.readyTimeout;
  if (
    !plan.wait({ key: "etcd", limitMs, needsAttention: true, describe: () => `etcd to be healthy: ${blockedReason}` })
  )
    return;
  plan.fail(
    `No control-plane node can be changed, as ${blockedReason}. Repair etcd, or delete the server of a member that is lost for good. Then run "pulumi up" to go on.`,
    "stop",
  );
}

/** True once etcd has no member on this host. Until then it removes them, after a fresh look at `server` if given. */
export function ensureEtcdMemberRemoved(pool: PoolContext, host: EtcdHost, server?: Server): boolean {
  const reading = etcdOf(pool);
  if (!reading) return true;
  if ("error" in reading) {
    awaitEtcd(pool, describeEtcdReadError(reading.error));
    return false;
  }
  const { staying, leaving } = pool.membership;
  // A later server may have taken the name or the address of one that is gone.
  const membersOfOtherServers = server
    ? []
    : [...staying, ...leaving].flatMap((other) => etcdMembersOn(reading.members, hostOf(other)));
  const own = etcdMembersOn(reading.members, host).filter((member) => !membersOfOtherServers.includes(member));
  const [memberToRemove] = own;
  if (!memberToRemove) return true;
  if (!server && isHealthyVoter(memberToRemove)) {
    awaitEtcd(pool, `${describeMember(memberToRemove)} still answers, though its server is gone`);
    return false;
  }
  const blockedReason = memberLossBlockedReason(reading.members, own, true);
  if (blockedReason !== undefined) {
    awaitEtcd(pool, blockedReason);
    return false;
  }
  const reason = `the removal of ${describeMember(memberToRemove)}`;
  pool.plan.act({ kind: "leaveEtcd", key: "etcd member", reason, memberId: memberToRemove.id, server });
  pool.plan.wait({ describe: () => reason });
  return false;
}
