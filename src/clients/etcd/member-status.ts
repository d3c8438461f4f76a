/** Makes members of what etcd's URLs have answered. Pure. */
import type { EtcdMember } from "../../engine/model/etcd.ts";
import type { ListedMember, Status } from "./gateway.ts";

export interface Answer {
  readonly url: string;
  /** Absent if it gave none. */
  readonly status?: Status | undefined;
  readonly trouble: string | undefined;
}

/** A member, with its id as the gateway spells it and the URL at which it has answered. */
export interface Contact extends EtcdMember {
  readonly wireId: string;
  readonly url: string | undefined;
}

const hex = (decimal: string): string => BigInt(decimal).toString(16);

export const leads = ({ status }: Answer): boolean => !!status && status.leader === status.header.member_id;

/** Every member lists the alarms of all, and each alarm stops the writes of all. */
export function troubleIn({ leader = "0", errors }: Status): string | undefined {
  if (leader === "0") return "has no leader";
  const alarms = new Set(errors.map((error) => /alarm:\s*(\w+)/.exec(error)?.[1] ?? error));
  return alarms.size > 0 ? `reports the alarm ${[...alarms].join(" and ")}` : undefined;
}

export const answerOf = ({ ID }: ListedMember, answers: readonly Answer[]): Answer | undefined =>
  answers.find(({ status }) => status?.header.member_id === ID);

/** Those of the scheme in use, so that what a member advertises never turns TLS off. */
export const clientUrlsOf = ({ clientURLs }: ListedMember, scheme: string): string[] =>
  clientURLs.flatMap((text) => URL.parse(text) ?? []).flatMap((url) => (url.protocol === scheme ? url.origin : []));

const hostsOf = ({ peerURLs }: ListedMember): string[] =>
  peerURLs.flatMap((url) => URL.parse(url)?.hostname.replace(/^\[|\]$/g, "") ?? []);

function describeAbsence(member: ListedMember, answers: readonly Answer[], scheme: string): string {
  if (member.name === "") return "has been added and has not started";
  const urls = clientUrlsOf(member, scheme);
  const tried = answers.find(({ url }) => urls.includes(url));
  if (!tried) return `advertises no ${scheme}// client URL`;
  return `at ${tried.url} ${(!tried.status && tried.trouble) || "has given way to another member"}`;
}

export function contactOf(member: ListedMember, answers: readonly Answer[], scheme: string): Contact {
  const own = answerOf(member, answers);
  return {
    ...{ id: hex(member.ID), name: member.name, hosts: hostsOf(member), learner: member.isLearner },
    leader: !!own && leads(own),
    trouble: own ? own.trouble : describeAbsence(member, answers, scheme),
    wireId: member.ID,
    url: own?.url,
  };
}

/** Undefined if all that answer are of one cluster. */
export function describeSplit(answers: readonly Answer[]): string | undefined {
  const ids = answers.flatMap(({ url, status }) => (status ? { url, cluster: hex(status.header.cluster_id) } : []));
  const clusters = [...Map.groupBy(ids, ({ cluster }) => cluster)];
  if (clusters.length < 2) return undefined;
  const parts = clusters.map(([cluster, members]) => `${cluster} at ${members.map(({ url }) => url).join(", ")}`);
  return `members of different etcd clusters answer: ${parts.join("; ")}`;
}

export const describeTroubles = (answers: readonly Answer[]): string =>
  answers.map(({ url, trouble = "answers" }) => `${url} ${trouble}`).join("; ");
