/**
 * Decides how to change the members of one Octavia pool. Their tags, which are a stored format, record how to undo each
 * change.
 */
import { isIPv6 } from "node:net";
import { RolloutError } from "../../lib/errors.ts";
import type { BackendNode, Balancer, BalancerMember, BalancerPool, MemberSettings, NewMember } from "../ports.ts";
import type { BalancerSpec } from "../../config/schema/balancers-and-silences.ts";

const PREFIX = "node-rollout:";

/**
 * `made` and `out` hold the id of the server that we made the member for, or took it out for.
 * `was` is its weight before that, or "up" or "down" where there are no weights.
 * `due` names its node, while a rollback waits for a router pod there.
 */
type MemberTag = "made" | "out" | "was" | "due";

export interface BalancerPoolState {
  readonly pool: BalancerPool;
  readonly balancer: Balancer;
  readonly members: readonly BalancerMember[];
}

export interface RouterNode {
  readonly node: string;
  readonly serverId: string;
  readonly addresses: readonly string[];
}

export const tagOf = ({ tags }: BalancerMember, tag: MemberTag): string | undefined =>
  tags.find((text) => text.startsWith(`${PREFIX}${tag}=`))?.replace(/^[^=]*=/, "");

/** An undefined value removes its tag. */
export function withTags(tags: readonly string[], changes: Partial<Record<MemberTag, string | undefined>>): string[] {
  const entries = Object.entries<string | undefined>(changes);
  return [
    ...tags.filter((text) => !entries.some(([tag]) => text.startsWith(`${PREFIX}${tag}=`))),
    ...entries.flatMap(([tag, value]) => (value === undefined ? [] : `${PREFIX}${tag}=${value}`)),
  ];
}

export const taggedServerIdOf = (member: BalancerMember): string | undefined =>
  tagOf(member, "out") ?? tagOf(member, "made");

/** One IPv6 address has many spellings. */
const canonical = (address: string): string =>
  isIPv6(address) ? (URL.parse(`http://[${address}]`)?.host ?? address) : address;

export const hasAddressIn = ({ address }: BalancerMember, addresses: readonly string[]): boolean =>
  addresses.some((other) => canonical(other) === canonical(address));

export const describeMember = ({ address, port }: BalancerMember, pool: BalancerPool): string =>
  `member ${address}:${port} of pool ${pool.name}`;

/** Tells whether the load balancer may send new connections to the member. */
export const acceptsConnections = ({ enabled, weight }: BalancerMember): boolean => enabled && weight > 0;

/** `idle` are the nodes that are known not to serve, whatever Octavia says. */
const isServing = (member: BalancerMember, { monitored }: BalancerPool, idle: readonly BackendNode[]): boolean =>
  acceptsConnections(member) &&
  member.status === "ACTIVE" &&
  (!monitored || member.health === "ONLINE") &&
  !idle.some(({ addresses }) => hasAddressIn(member, addresses));

/** Returns what must happen before these members may be withdrawn, or undefined if they may be withdrawn now. */
export function minServingBlockedReason(
  { pool, members }: BalancerPoolState,
  leaving: readonly BalancerMember[],
  { minServing, idle }: { minServing: number; idle: readonly BackendNode[] },
): string | undefined {
  // Octavia's operating status can lag, so only a failed health check proves that a member takes no traffic.
  const isNeeded = (member: BalancerMember): boolean =>
    acceptsConnections(member) &&
    member.health !== "ERROR" &&
    !idle.some(({ addresses }) => hasAddressIn(member, addresses));
  if (!leaving.some(isNeeded)) return undefined;
  const others = members.filter((member) => !leaving.includes(member) && isServing(member, pool, idle)).length;
  if (others >= minServing) return undefined;
  return (
    `another member of pool ${pool.name} to serve: without this node ${others} would, and minServing is ` +
    `${minServing}. Bring up another router, or lower minServing`
  );
}

/** Returns the change that stops new connections, or undefined if it has already been made. */
export function withdrawPatch(
  member: BalancerMember,
  { hasWeights }: Balancer,
  serverId: string,
): Partial<MemberSettings> | undefined {
  const isTagged = tagOf(member, "out") === serverId && tagOf(member, "due") === undefined;
  if (isTagged && !acceptsConnections(member) && member.status !== "ERROR") return undefined;
  const state = member.enabled ? "up" : "down";
  const was = tagOf(member, "was") ?? (hasWeights ? String(member.weight) : state);
  const tags = withTags(member.tags, { out: serverId, was, due: undefined });
  return hasWeights ? { weight: 0, tags } : { enabled: false, tags };
}

function formerWeight(member: BalancerMember): number {
  const was = Number(tagOf(member, "was"));
  return Number.isInteger(was) ? was : member.weight;
}

/** Returns the change that undoes `withdrawPatch`, or undefined if there is nothing to undo. */
export function restorePatch(
  member: BalancerMember,
  serverId: string | undefined,
): Partial<MemberSettings> | undefined {
  const former = taggedServerIdOf(member);
  // A new server can get the address of a deleted one, and its member with it.
  const isInherited = former !== undefined && former !== serverId;
  const was = tagOf(member, "was");
  if (was === undefined && !isInherited) return undefined;
  const tags = withTags(member.tags, {
    out: undefined,
    was: undefined,
    due: undefined,
    ...(isInherited && { made: serverId }),
  });
  return was === "up" || was === "down" ? { enabled: was === "up", tags } : { weight: formerWeight(member), tags };
}

function commonPrefixLength(a: string, b: string): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

export function portOf({ pool, members }: BalancerPoolState, spec: BalancerSpec): number {
  const ports = spec.port === undefined ? [...new Set(members.map(({ port }) => port))] : [spec.port];
  if (ports[0] !== undefined && ports.length === 1) return ports[0];
  const found = ports.length === 0 ? "no member to copy a port from" : `members on ports ${ports.join(", ")}`;
  throw new RolloutError("LoadBalancerError", `Pool ${pool.name} has ${found}. Set port in hooks.loadBalancers.`);
}

/**
 * Copies the settings of the member whose address shares the longest prefix with one of the node's addresses. For a
 * node on several networks, that also chooses the address.
 */
export function newMember(poolState: BalancerPoolState, spec: BalancerSpec, router: RouterNode): NewMember {
  const port = portOf(poolState, spec);
  const [nearest] = poolState.members
    .filter((peer) => peer.port === port && !peer.backup)
    .flatMap((peer) => router.addresses.map((address) => ({ peer, address })))
    .filter(({ peer, address }) => isIPv6(address) === isIPv6(peer.address))
    .sort((a, b) => commonPrefixLength(b.address, b.peer.address) - commonPrefixLength(a.address, a.peer.address));
  return {
    name: router.node,
    address: nearest?.address ?? router.addresses[0] ?? "",
    port,
    subnetId: spec.subnetId ?? nearest?.peer.subnetId,
    monitorPort: nearest?.peer.monitorPort,
    weight: spec.weight ?? Math.max(1, nearest ? formerWeight(nearest.peer) : 1),
    enabled: true,
    tags: withTags([], { made: router.serverId }),
  };
}

/** Returns what the member has yet to do before its last change takes effect, or undefined if it has. */
export function memberPendingReason(member: BalancerMember, pool: BalancerPool): string | undefined {
  const subject = describeMember(member, pool);
  if (member.status === "ERROR") {
    throw new RolloutError(
      "LoadBalancerError",
      `Octavia could not change ${subject}, which is in ERROR. Repair or delete it.`,
    );
  }
  if (member.status !== "ACTIVE") return `${subject} to leave ${member.status}`;
  if (!pool.monitored || !acceptsConnections(member) || member.health === "ONLINE") return undefined;
  return `${subject} to be ONLINE: it is ${member.health}. Check the pool's monitor and the node's security groups`;
}
