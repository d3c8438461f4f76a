import { isIPv6 } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { transientError } from "../../lib/errors.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { type EtcdSpec, isPlainHttp } from "../../config/schema/control-plane.ts";
import {
  type EndpointStatus,
  endpointStatusOf,
  clientUrlsOf,
  type ResolvedMember,
  resolveMember,
  describeClusterIdMismatch,
  describeEndpointErrors,
  isLeader,
  statusErrorOf,
} from "./member-status.ts";
import { type EtcdGateway, GatewayError, type ListedMember, type EtcdStatus } from "./gateway.ts";

export type MemberListResult = { readonly members: readonly ResolvedMember[] } | { readonly error: string };

/** By default a follower stands for election after 1 to 2 s: https://etcd.io/docs/v3.5/tuning/#time-parameters */
const ELECTION_MS = 2000;
/** One stall of the runner or its network fails every member's call at once, and an unread etcd refuses a whole run. */
const MAX_READ_TRIES = 3;

const isElecting = ({ error = "" }: EndpointStatus): boolean => /no leader|leader changed/.test(error);

function gatewayErrorMessage(error: unknown): string {
  if (error instanceof GatewayError) return error.message;
  throw error;
}

/** Reads and changes the etcd cluster of one pool during a run. */
export class EtcdCluster {
  readonly #spec: EtcdSpec;
  readonly #gateway: EtcdGateway;
  readonly #scheme: string;
  /**
   * The id is fixed by the first read, so that a new node that has started a cluster of its own is not taken for a
   * member.
   */
  #clusterId: string | undefined;
  /** Members last answered at these URLs. They are kept because a rollout may replace every endpoint in the spec. */
  #knownUrls: readonly string[] = [];

  constructor(spec: EtcdSpec, gateway: EtcdGateway) {
    this.#spec = spec;
    this.#gateway = gateway;
    this.#scheme = spec.endpoints.some(isPlainHttp) ? "http:" : "https:";
  }

  async read(nodes: readonly Node[], triesLeft = MAX_READ_TRIES): Promise<MemberListResult> {
    const seeds = [...this.#seedUrls(nodes), ...this.#knownUrls];
    if (seeds.length === 0) return { error: "no node of the pool has an IP address, and no endpoints are given" };
    const first = await this.#probeAll(seeds);
    const mismatch = describeClusterIdMismatch(first);
    if (mismatch !== undefined) return { error: mismatch };
    this.#clusterId ??= first.find(({ status }) => status)?.status?.header.cluster_id;
    const listed = await this.#listMembers(first);
    if (typeof listed === "string") return triesLeft > 1 ? this.read(nodes, triesLeft - 1) : { error: listed };

    const unprobed = listed.filter((member) => !endpointStatusOf(member, first));
    const advertisedUrls = unprobed.flatMap((member) => clientUrlsOf(member, this.#scheme));
    const statuses = [...first, ...(await this.#probeAll(advertisedUrls.filter((url) => !seeds.includes(url))))];
    const members = listed.map((member) => resolveMember(member, statuses, this.#scheme));
    this.#knownUrls = members.flatMap(({ url }) => url ?? []);
    return { members };
  }

  async remove(nodes: readonly Node[], id: string): Promise<void> {
    const memberList = await this.read(nodes);
    if ("error" in memberList)
      throw transientError("EtcdUnreachable", `etcd member ${id} cannot be removed: ${memberList.error}.`);
    const leavingMember = memberList.members.find((member) => member.id === id);
    const healthyPeer = memberList.members.find(
      (member) => member !== leavingMember && !member.learner && !member.unhealthyReason,
    );
    // Only a healthy member's list is sure to be current.
    if (healthyPeer?.url === undefined)
      throw transientError("EtcdUnhealthy", `etcd member ${id} cannot be removed, as no other member is healthy.`);
    if (!leavingMember) return;
    try {
      if (leavingMember.leader && leavingMember.url !== undefined)
        await this.#gateway.transferLeadership(leavingMember.url, healthyPeer.decimalId);
      await this.#gateway.remove(healthyPeer.url, leavingMember.decimalId);
    } catch (error) {
      if (!(error instanceof GatewayError)) throw error;
      if (error.etcdMessage?.includes("member not found")) return;
      // Other refusals may pass. For example, etcd answers "unhealthy cluster" until its members have been connected for 5 s.
      throw transientError("EtcdMembershipChanging", `Member ${id} is not removed yet: etcd ${error.message}.`);
    }
  }

  #seedUrls(nodes: readonly Node[]): readonly string[] {
    const { endpoints, port } = this.#spec;
    if (endpoints.length > 0) return endpoints;
    return nodes
      .flatMap(({ addresses }) => addresses?.[0] ?? [])
      .flatMap((address) => URL.parse(`https://${isIPv6(address) ? `[${address}]` : address}:${port}`)?.origin ?? []);
  }

  #probeAll(urls: readonly string[]): Promise<EndpointStatus[]> {
    return Promise.all([...new Set(urls)].map((url) => this.#probeAfterElection(url)));
  }

  /** The loss of the leader fails every member's reads for a moment, which says nothing about their health. */
  async #probeAfterElection(url: string): Promise<EndpointStatus> {
    const first = await this.#probe(url);
    if (!isElecting(first)) return first;
    await delay(ELECTION_MS);
    return this.#probe(url);
  }

  async #probe(url: string): Promise<EndpointStatus> {
    let status: EtcdStatus | undefined;
    try {
      status = await this.#gateway.status(url);
      const { cluster_id: clusterId } = status.header;
      if (clusterId !== (this.#clusterId ?? clusterId)) return { url, error: "belongs to another etcd cluster" };
      const statusError = statusErrorOf(status);
      // A learner serves no linearizable read.
      if (statusError === undefined && !status.isLearner) await this.#gateway.checkLinearizableRead(url);
      return { url, status, error: statusError };
    } catch (error) {
      return { url, status, error: gatewayErrorMessage(error) };
    }
  }

  /**
   * Returns the member list from the voter that is most likely to be current, or else a text that says why none
   * answered.
   */
  async #listMembers(statuses: readonly EndpointStatus[]): Promise<ListedMember[] | string> {
    const rank = (answer: EndpointStatus): number => 2 * Number(answer.error === undefined) + Number(isLeader(answer));
    const voters = statuses.filter(({ status }) => status && !status.isLearner).sort((a, b) => rank(b) - rank(a));
    const failures = statuses.filter(({ status }) => !status);
    for (const { url } of voters) {
      try {
        return await this.#gateway.members(url);
      } catch (error) {
        failures.push({ url, error: gatewayErrorMessage(error) });
      }
    }
    return describeEndpointErrors(failures) || "only learners answer";
  }
}
