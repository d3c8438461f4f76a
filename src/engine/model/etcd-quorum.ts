/** The arithmetic of etcd's quorum. */
import type { EtcdMember } from "./etcd.ts";

/** A machine, by all that could tie an etcd member to it. */
export interface EtcdHost {
  readonly name: string | undefined;
  readonly addresses: readonly string[];
}

/** kubeadm and Talos name a member after its node. k3s and RKE2 add eight hexadecimal digits. */
export const etcdMembersOn = (members: readonly EtcdMember[], { name, addresses }: EtcdHost): EtcdMember[] =>
  members.filter(
    (member) =>
      member.hosts.some((host) => host === name || addresses.includes(host)) ||
      (name !== undefined && [member.name, member.name.replace(/-[0-9a-f]{8}$/, "")].includes(name)),
  );

export const describeMember = ({ id, name, hosts }: EtcdMember): string =>
  `etcd member ${name || id}${name || hosts.length === 0 ? "" : ` (${hosts.join(", ")})`}`;

export const describeUnhealthyMember = (member: EtcdMember): string =>
  `${describeMember(member)} ${member.unhealthyReason ?? "is still a learner"}`;

export const isHealthyVoter = ({ unhealthyReason, learner }: EtcdMember): boolean =>
  unhealthyReason === undefined && !learner;

/** Returns an unhealthy member outside `disturbed`, if one of `disturbed` is healthy and so has to be left alone. */
export const blockingPeerOf = (
  members: readonly EtcdMember[],
  disturbed: readonly EtcdMember[],
): EtcdMember | undefined =>
  disturbed.some(isHealthyVoter)
    ? members.find((member) => !disturbed.some(({ id }) => id === member.id) && !isHealthyVoter(member))
    : undefined;

const majorityOf = (voters: number): number => Math.floor(voters / 2) + 1;

/**
 * Why etcd cannot do without these members, if it cannot. One that works is given up only while all others work too,
 * as the next fault would otherwise be the last. `leaves`: they are removed from the cluster, not only restarted.
 */
export function memberLossBlockedReason(
  members: readonly EtcdMember[],
  lost: readonly EtcdMember[],
  leaves: boolean,
): string | undefined {
  const others = members.filter(({ id }) => !lost.some((member) => member.id === id));
  const unhealthy = blockingPeerOf(members, lost);
  if (unhealthy) return describeUnhealthyMember(unhealthy);
  const voters = (leaves ? others : members).filter(({ learner }) => !learner).length;
  const healthyVoters = others.filter(isHealthyVoter).length;
  if (healthyVoters >= majorityOf(voters)) return undefined;
  return `etcd would be left with ${healthyVoters} healthy members, and needs ${majorityOf(voters)} for its quorum`;
}
