import { isIPv6 } from "node:net";
import { notNow } from "../../lib/errors.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { type EtcdSpec, isPlain } from "../../config/schema/control-plane.ts";
import {
  type Answer,
  answerOf,
  clientUrlsOf,
  type Contact,
  contactOf,
  describeSplit,
  describeTroubles,
  leads,
  troubleIn,
} from "./member-status.ts";
import { type Gateway, GatewayError, type ListedMember, type Status } from "./gateway.ts";

export type Census = { readonly members: readonly Contact[] } | { readonly trouble: string };

function troubleOf(error: unknown): string {
  if (error instanceof GatewayError) return error.message;
  throw error;
}

/** The etcd of one pool, for the length of a run. */
export class EtcdCluster {
  readonly #spec: EtcdSpec;
  readonly #gateway: Gateway;
  readonly #scheme: string;
  /** Of the first reading. A new node that founds a cluster of its own must not pass for a member. */
  #clusterId: string | undefined;
  /** Where members last answered, as a rollout may replace every one of the spec's endpoints. */
  #knownUrls: readonly string[] = [];

  constructor(spec: EtcdSpec, gateway: Gateway) {
    this.#spec = spec;
    this.#gateway = gateway;
    this.#scheme = spec.endpoints.some(isPlain) ? "http:" : "https:";
  }

  async read(nodes: readonly Node[]): Promise<Census> {
    const seeds = [...this.#seeds(nodes), ...this.#knownUrls];
    if (seeds.length === 0) return { trouble: "no node of the pool has an IP address, and no endpoints are given" };
    const first = await this.#ask(seeds);
    const split = describeSplit(first);
    if (split !== undefined) return { trouble: split };
    this.#clusterId ??= first.find(({ status }) => status)?.status?.header.cluster_id;
    const listed = await this.#list(first);
    if (typeof listed === "string") return { trouble: listed };

    const unheard = listed.filter((member) => !answerOf(member, first));
    const further = unheard.flatMap((member) => clientUrlsOf(member, this.#scheme));
    const answers = [...first, ...(await this.#ask(further.filter((url) => !seeds.includes(url))))];
    const members = listed.map((member) => contactOf(member, answers, this.#scheme));
    this.#knownUrls = members.flatMap(({ url }) => url ?? []);
    return { members };
  }

  async remove(nodes: readonly Node[], id: string): Promise<void> {
    const census = await this.read(nodes);
    if ("trouble" in census) throw notNow(`etcd member ${id} cannot be removed: ${census.trouble}.`);
    const leaver = census.members.find((member) => member.id === id);
    const heir = census.members.find((member) => member !== leaver && !member.learner && !member.trouble);
    // Only a healthy member's list is sure to be current.
    if (heir?.url === undefined) throw notNow(`etcd member ${id} cannot be removed, as no other member is healthy.`);
    if (!leaver) return;
    try {
      if (leaver.leader && leaver.url !== undefined) await this.#gateway.handOver(leaver.url, heir.wireId);
      await this.#gateway.remove(heir.url, leaver.wireId);
    } catch (error) {
      const trouble = troubleOf(error);
      // Among the rest is "unhealthy cluster", which etcd says until its members have been connected for 5 s.
      if (!trouble.includes("member not found")) throw notNow(`Member ${id} is not removed yet: etcd ${trouble}.`);
    }
  }

  #seeds(nodes: readonly Node[]): readonly string[] {
    const { endpoints, port } = this.#spec;
    if (endpoints.length > 0) return endpoints;
    return nodes
      .flatMap(({ addresses }) => addresses?.[0] ?? [])
      .flatMap((address) => URL.parse(`https://${isIPv6(address) ? `[${address}]` : address}:${port}`)?.origin ?? []);
  }

  #ask(urls: readonly string[]): Promise<Answer[]> {
    return Promise.all([...new Set(urls)].map((url) => this.#askOne(url)));
  }

  async #askOne(url: string): Promise<Answer> {
    let status: Status | undefined;
    try {
      status = await this.#gateway.status(url);
      const { cluster_id: clusterId } = status.header;
      if (clusterId !== (this.#clusterId ?? clusterId)) return { url, trouble: "belongs to another etcd cluster" };
      const trouble = troubleIn(status);
      // A learner serves no linearizable read.
      if (trouble === undefined && !status.isLearner) await this.#gateway.confirm(url);
      return { url, status, trouble };
    } catch (error) {
      return { url, status, trouble: troubleOf(error) };
    }
  }

  /** The list of the member that is most surely up to date, or why there is none. */
  async #list(answers: readonly Answer[]): Promise<ListedMember[] | string> {
    const rank = (answer: Answer): number => 2 * Number(answer.trouble === undefined) + Number(leads(answer));
    const voters = answers.filter(({ status }) => status && !status.isLearner).sort((a, b) => rank(b) - rank(a));
    const failures = answers.filter(({ status }) => !status);
    for (const { url } of voters) {
      try {
        return await this.#gateway.members(url);
      } catch (error) {
        failures.push({ url, trouble: troubleOf(error) });
      }
    }
    return describeTroubles(failures) || "only learners answer";
  }
}
