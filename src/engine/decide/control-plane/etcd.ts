/** Ties a control plane's servers to their etcd members. */
import { isDeepStrictEqual } from "node:util";
import type { Problem } from "../../../lib/errors.ts";
import type { ControlPlaneHost } from "../../journal.ts";
import type { Member } from "../../model/cloud.ts";
import { keepsDisks } from "../../model/in-place.ts";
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
import type { NotReadyReason } from "../../model/node-readiness.ts";
import type { PoolContext } from "../pool-context.ts";
import { addressesOf, type Server } from "../pool-members.ts";

export const hostOf = (server: { member?: Member | undefined; node: Node | undefined }): EtcdHost => ({
  name: server.node?.name ?? server.member?.name,
  addresses: addressesOf(server),
});

/** Returns undefined for a pool that has no etcd to protect. */
export function etcdOf({ spec, snapshot, name, forced }: PoolContext): EtcdReading | undefined {
  if (!spec.controlPlane?.etcd || forced) return undefined;
  return snapshot.etcd.get(name) ?? { error: "it has not answered yet" };
}

export const etcdReadProblem = (error: string): Problem => ({
  reason: "EtcdUnreachable",
  message: `etcd cannot be read: ${error.replace(/\.$/, "")}`,
});

/** Returns why etcd cannot do without the `lost` members, if it cannot. */
export function memberLossProblem(
  members: readonly EtcdMember[],
  lost: readonly EtcdMember[],
  leaves: boolean,
): Problem | undefined {
  const message = memberLossBlockedReason(members, lost, leaves);
  if (message === undefined) return undefined;
  const areOthersHealthy = members.every((member) => lost.includes(member) || isHealthyVoter(member));
  return { reason: areOthersHealthy ? "ControlPlaneAtRisk" : "EtcdUnhealthy", message };
}

export function etcdMembersOf(pool: PoolContext, host: EtcdHost): EtcdMember[] {
  const reading = etcdOf(pool);
  return reading && "members" in reading ? etcdMembersOn(reading.members, host) : [];
}

/** An update hook or a reboot only restarts a member, while a rebuild or a removal deletes the member's data. */
export const keepsEtcdMember = ({ operation }: PoolContext, { outdated, update }: Server): boolean =>
  (outdated || update !== undefined) && keepsDisks(operation.target);

/** Returns why etcd cannot do without this server now, if it cannot. */
export function etcdRemovalBlockedReason(pool: PoolContext, server: Server): Problem | undefined {
  const reading = etcdOf(pool);
  if (!reading) return undefined;
  if ("error" in reading) return etcdReadProblem(reading.error);
  const own = etcdMembersOn(reading.members, hostOf(server));
  return memberLossProblem(reading.members, own, !keepsEtcdMember(pool, server));
}

/** Returns why no server should join now. etcd refuses a new member while another is unhealthy. */
export function etcdJoinBlockedReason(pool: PoolContext): Problem | undefined {
  const reading = etcdOf(pool);
  if (!reading) return undefined;
  if ("error" in reading) return etcdReadProblem(reading.error);
  const unhealthy = reading.members.find((member) => !isHealthyVoter(member));
  return unhealthy && { reason: "EtcdUnhealthy", message: describeUnhealthyMember(unhealthy) };
}

export function etcdNotReadyReason(pool: PoolContext, server: Server): NotReadyReason | undefined {
  const reading = etcdOf(pool);
  if (!reading) return undefined;
  if ("error" in reading) return { reason: "EtcdUnreachable", text: etcdReadProblem(reading.error).message };
  const own = etcdMembersOn(reading.members, hostOf(server));
  const unhealthy = own.find((member) => !isHealthyVoter(member));
  if (unhealthy)
    return {
      reason: unhealthy.learner ? "EtcdMembershipChanging" : "EtcdUnhealthy",
      text: `its ${describeUnhealthyMember(unhealthy)}`,
    };
  return own.length === 0 ? { reason: "EtcdMembershipChanging", text: "it has not joined etcd" } : undefined;
}

/** Waits for etcd, and stops the run if that takes too long. */
export function awaitEtcd({ plan, spec }: PoolContext, { reason, message }: Problem): void {
  const limitMs = spec.rollout.readyTimeout;
  const describe = (): string => `etcd to be healthy: ${message}`;
  if (!plan.wait({ reason, key: "etcd", limitMs, needsAttention: true, describe })) return;
  const advice = "Repair etcd, or delete the server of a member that is lost for good.";
  plan.fail(reason, `No control-plane node can be changed, as ${message}. ${advice}`, "stop");
}

/** Returns true once etcd has no member on this host. A removal first confirms that `server`, if given, is drained. */
export function ensureEtcdMemberRemoved(pool: PoolContext, host: EtcdHost, server?: Server): boolean {
  const reading = etcdOf(pool);
  if (!reading) return true;
  if ("error" in reading) {
    awaitEtcd(pool, etcdReadProblem(reading.error));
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
    const message = `${describeMember(memberToRemove)} still answers, though its server is gone`;
    awaitEtcd(pool, { reason: "EtcdMembershipChanging", message });
    return false;
  }
  const blockedReason = memberLossProblem(reading.members, own, true);
  if (blockedReason !== undefined) {
    awaitEtcd(pool, blockedReason);
    return false;
  }
  const description = `the removal of ${describeMember(memberToRemove)}`;
  pool.plan.act({ kind: "leaveEtcd", key: "etcd member", description, memberId: memberToRemove.id, server });
  pool.plan.wait({ reason: "EtcdMembershipChanging", describe: () => description });
  return false;
}

/** The journal records a control plane's hosts, since nothing else ties an etcd member to a server deleted by hand. */
export const deletedHosts = (pool: PoolContext): ControlPlaneHost[] =>
  etcdOf(pool) ? (pool.journal.hosts ?? []).filter(({ serverId }) => !pool.snapshot.cloud.serverIds.has(serverId)) : [];

/** Removes the etcd members of servers that are gone, and journals the hosts that exist. */
export function reconcileHosts(pool: PoolContext): void {
  if (!etcdOf(pool)) return;
  const { staying, leaving, removing } = pool.membership;
  const present = [...staying, ...leaving, ...removing].map((server) => {
    const { name = "", addresses } = hostOf(server);
    return { serverId: server.member.id, name, addresses };
  });
  const pending: ControlPlaneHost[] = [];
  for (const host of deletedHosts(pool)) if (!ensureEtcdMemberRemoved(pool, host)) pending.push(host);
  const hosts = [...present, ...pending].sort((a, b) => a.serverId.localeCompare(b.serverId));
  const journal = pool.plan.journalWrites.get(pool.name) ?? pool.journal;
  if (!isDeepStrictEqual(hosts, journal.hosts)) pool.plan.journalWrites.set(pool.name, { ...journal, hosts });
}
