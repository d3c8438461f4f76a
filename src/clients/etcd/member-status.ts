/** Combines etcd's member list with the status that each endpoint reported. */
import type { EtcdMember } from "../../engine/model/etcd.ts";
import type { ListedMember, EtcdStatus } from "./gateway.ts";

export interface EndpointStatus {
  readonly url: string;
  /** This is absent if the endpoint did not report a status. */
  readonly status?: EtcdStatus | undefined;
  readonly error: string | undefined;
}

/** A member, with its id as the gateway spells it and the URL at which it has answered. */
export interface ResolvedMember extends EtcdMember {
  readonly decimalId: string;
  readonly url: string | undefined;
}

const hex = (decimal: string): string => BigInt(decimal).toString(16);

export const isLeader = ({ status }: EndpointStatus): boolean => !!status && status.leader === status.header.member_id;

/** Every member reports the alarms of all members, and any alarm stops writes in the whole cluster. */
export function statusErrorOf({ leader = "0", errors }: EtcdStatus): string | undefined {
  if (leader === "0") return "has no leader";
  const alarms = new Set(errors.map((error) => /alarm:\s*(\w+)/.exec(error)?.[1] ?? error));
  return alarms.size > 0 ? `reports the alarm ${[...alarms].join(" and ")}` : undefined;
}

export const endpointStatusOf = (
  { ID }: ListedMember,
  statuses: readonly EndpointStatus[],
): EndpointStatus | undefined => statuses.find(({ status }) => status?.header.member_id === ID);

/** Returns only the URLs with the scheme in use, so that a member's advertised URL can never turn TLS off. */
export const clientUrlsOf = ({ clientURLs }: ListedMember, scheme: string): string[] =>
  clientURLs.flatMap((text) => URL.parse(text) ?? []).flatMap((url) => (url.protocol === scheme ? url.origin : []));

const hostsOf = ({ peerURLs }: ListedMember): string[] =>
  peerURLs.flatMap((url) => URL.parse(url)?.hostname.replace(/^\[|\]$/g, "") ?? []);

function describeUnreachableMember(member: ListedMember, statuses: readonly EndpointStatus[], scheme: string): string {
  if (member.name === "") return "has been added and has not started";
  const urls = clientUrlsOf(member, scheme);
  const tried = statuses.find(({ url }) => urls.includes(url));
  if (!tried) return `advertises no ${scheme}// client URL`;
  return `at ${tried.url} ${(!tried.status && tried.error) || "has given way to another member"}`;
}

export function resolveMember(
  member: ListedMember,
  statuses: readonly EndpointStatus[],
  scheme: string,
): ResolvedMember {
  const own = endpointStatusOf(member, statuses);
  return {
    id: hex(member.ID),
    name: member.name,
    hosts: hostsOf(member),
    learner: member.isLearner,
    leader: !!own && isLeader(own),
    unhealthyReason: own ? own.error : describeUnreachableMember(member, statuses, scheme),
    decimalId: member.ID,
    url: own?.url,
  };
}

/** Returns undefined if all endpoints that answered belong to one cluster. */
export function describeClusterIdMismatch(statuses: readonly EndpointStatus[]): string | undefined {
  const ids = statuses.flatMap(({ url, status }) => (status ? { url, cluster: hex(status.header.cluster_id) } : []));
  const clusters = [...Map.groupBy(ids, ({ cluster }) => cluster)];
  if (clusters.length < 2) return undefined;
  const parts = clusters.map(([cluster, members]) => `${cluster} at ${members.map(({ url }) => url).join(", ")}`);
  return `members of different etcd clusters answer: ${parts.join("; ")}`;
}

export const describeEndpointErrors = (statuses: readonly EndpointStatus[]): string =>
  statuses.map(({ url, error = "answers" }) => `${url} ${error}`).join("; ");
