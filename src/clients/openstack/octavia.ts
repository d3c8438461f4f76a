import { z } from "zod";
import { transientError } from "../../lib/errors.ts";
import type {
  Balancer,
  BalancerMember,
  BalancerPool,
  BalancerPort,
  MemberSettings,
  NewMember,
} from "../../hooks/ports.ts";
import { isUuid } from "../../config/schema/values.ts";
import { hasStatus, unlessMissing } from "./http/reply.ts";
import { nextLink, ServiceClient } from "./http/service-client.ts";
import type { Session } from "./http/session.ts";
import { OCTAVIA } from "./service-types.ts";

const poolRecord = z
  .object({
    id: z.string(),
    name: z.string().nullish(),
    loadbalancers: z.tuple([z.object({ id: z.string() })], z.unknown()),
    healthmonitor_id: z.string().nullish(),
  })
  .transform(({ id, name, loadbalancers, healthmonitor_id }): BalancerPool => ({
    id,
    name: name?.length ? name : id,
    balancerId: loadbalancers[0].id,
    monitored: Boolean(healthmonitor_id),
  }));
const poolPage = z
  .object({ pools: z.array(poolRecord), pools_links: nextLink })
  .transform((page) => ({ items: page.pools, next: page.pools_links }));

const memberRecord = z
  .object({
    id: z.string(),
    name: z.string().nullish(),
    address: z.string(),
    protocol_port: z.number(),
    subnet_id: z.string().nullish(),
    monitor_port: z.number().nullish(),
    weight: z.number(),
    admin_state_up: z.boolean(),
    backup: z.boolean().default(false),
    tags: z.array(z.string()).nullish(),
    provisioning_status: z.string(),
    operating_status: z.string(),
  })
  .transform((record): BalancerMember => ({
    id: record.id,
    name: record.name ?? "",
    address: record.address,
    port: record.protocol_port,
    subnetId: record.subnet_id ?? undefined,
    monitorPort: record.monitor_port ?? undefined,
    weight: record.weight,
    enabled: record.admin_state_up,
    backup: record.backup,
    tags: record.tags ?? [],
    status: record.provisioning_status,
    health: record.operating_status,
  }));
const memberPage = z
  .object({ members: z.array(memberRecord), members_links: nextLink })
  .transform((page) => ({ items: page.members, next: page.members_links }));

const balancerReply = z.object({
  loadbalancer: z.object({
    name: z.string().nullish(),
    provider: z.string().nullish(),
    provisioning_status: z.string(),
  }),
});

const NOT_FOUND = /^(Member|Pool) \S+ not found/i;
const KUBERNETES_PREFIX = "kube_service_";

const membersPath = ({ id }: BalancerPool): string => `lbaas/pools/${id}/members`;

const memberBodyOf = ({ weight, enabled, tags }: Partial<MemberSettings>): object => ({
  weight,
  admin_state_up: enabled,
  tags,
});

/** This client needs Octavia's API version 2.5, which added tags. */
export class Octavia implements Omit<BalancerPort, "serverExists"> {
  readonly #service: ServiceClient;

  constructor(session: Session) {
    this.#service = new ServiceClient(session, OCTAVIA);
  }

  findPools(reference: string): Promise<BalancerPool[]> {
    return this.#pools(isUuid(reference) ? { id: reference } : { name: reference });
  }

  poolsOf(balancerId: string): Promise<BalancerPool[]> {
    return this.#pools({ loadbalancer_id: balancerId });
  }

  async readBalancer(id: string): Promise<Balancer> {
    const { loadbalancer } = await this.#service.get(`lbaas/loadbalancers/${encodeURIComponent(id)}`, balancerReply);
    const { name, provider, provisioning_status: status } = loadbalancer;
    return {
      name: name?.length ? name : id,
      status,
      hasWeights: provider !== "ovn",
      servesKubernetes: name?.startsWith(KUBERNETES_PREFIX) ?? false,
    };
  }

  members(pool: BalancerPool): Promise<BalancerMember[]> {
    return this.#service.list(membersPath(pool), memberPage);
  }

  async add(pool: BalancerPool, member: NewMember): Promise<void> {
    const { name, address, port, subnetId, monitorPort } = member;
    const fields = { name, address, protocol_port: port, subnet_id: subnetId, monitor_port: monitorPort };
    await this.#write("POST", membersPath(pool), { member: { ...fields, ...memberBodyOf(member) } });
  }

  async update(pool: BalancerPool, memberId: string, settings: Partial<MemberSettings>): Promise<void> {
    await unlessMissing(
      this.#write("PUT", `${membersPath(pool)}/${memberId}`, { member: memberBodyOf(settings) }),
      NOT_FOUND,
    );
  }

  async remove(pool: BalancerPool, memberId: string): Promise<void> {
    await unlessMissing(this.#write("DELETE", `${membersPath(pool)}/${memberId}`), NOT_FOUND);
  }

  #pools(filter: Record<string, string>): Promise<BalancerPool[]> {
    return this.#service.list(`lbaas/pools?${new URLSearchParams(filter).toString()}`, poolPage);
  }

  /**
   * A 409 means that another change is under way, or that our own write created the member and its reply was lost. Both
   * are transient, because the caller reads again.
   */
  async #write(method: "POST" | "PUT" | "DELETE", path: string, body?: object): Promise<void> {
    try {
      await this.#service.send(method, path, { body });
    } catch (error) {
      throw hasStatus(error, 409) ? transientError("WaitingForLoadBalancer", error.message) : error;
    }
  }
}
