/** Works out whether etcd keeps its quorum without some of its members. */
import type { EtcdMember } from "./etcd.ts";

/** The name and addresses by which an etcd member is matched to a machine. */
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
 * Says why etcd cannot do without the `lost` members, or returns undefined if it can. A healthy member may go only
 * while all the others are healthy, because one more failure could otherwise cost the quorum.
 *
 * `leaves` means that the members are removed from the cluster, and not only restarted. For example, restarting one of
 * two members leaves 1 healthy of 2 voters, which is no majority. Removing it leaves 1 of 1, which is.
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
