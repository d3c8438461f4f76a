import { z } from "zod";
import { isUuid } from "../../config/schema/values.ts";
import { hasStatus, parseReply } from "./http/reply.ts";
import { nextLink, type Page, ServiceClient } from "./http/service-client.ts";
import type { Session } from "./http/session.ts";
import { remainingQuota } from "./nova-limits.ts";
import { NEUTRON } from "./service-types.ts";
import { findByName } from "./names.ts";

const record = z.object({
  id: z.string(),
  name: z.string().nullish(),
  project_id: z.string().nullish(),
  /** On a network, this is the default for its ports. */
  port_security_enabled: z.boolean().optional(),
});
export type NeutronRecord = z.infer<typeof record>;

const networkPage = z
  .object({ networks: z.array(record), networks_links: nextLink })
  .transform((page) => ({ items: page.networks, next: page.networks_links }));
const groupPage = z
  .object({ security_groups: z.array(record), security_groups_links: nextLink })
  .transform((page) => ({ items: page.security_groups, next: page.security_groups_links }));

const portSummary = z.object({
  id: z.string(),
  name: z.string().default(""),
  description: z.string().nullish(),
  device_id: z.string().default(""),
});
export type PortSummary = z.infer<typeof portSummary>;

/** A cloud that lacks one of Neutron's extensions leaves out its fields. */
const portRecord = portSummary.extend({
  network_id: z.string(),
  mac_address: z.string().optional(),
  port_security_enabled: z.boolean().optional(),
  security_groups: z.array(z.string()).default([]),
  allowed_address_pairs: z.array(z.object({ ip_address: z.string(), mac_address: z.string().optional() })).default([]),
  "binding:vnic_type": z.string().default("normal"),
});
export type PortRecord = z.infer<typeof portRecord>;

export type PortRequest = Pick<PortRecord, "network_id"> &
  Partial<Omit<PortRecord, "id" | "device_id" | "mac_address">>;

const portPage = <T>(port: z.ZodType<T>): z.ZodType<Page<T>> =>
  z
    .object({ ports: z.array(port), ports_links: nextLink })
    .transform(({ ports, ports_links }) => ({ items: ports, next: ports_links }));

const usage = z
  .object({ limit: z.number(), used: z.number(), reserved: z.number().default(0) })
  .default({ limit: -1, used: 0, reserved: 0 })
  .transform(({ limit, used, reserved }) => remainingQuota(limit, used + reserved));
const quotaReply = z.object({ quota: z.object({ port: usage, floatingip: usage }) });

/** Each lookup returns every resource that has the given id or name. */
export class Neutron {
  readonly #service: ServiceClient;
  readonly #session: Session;

  constructor(session: Session) {
    this.#session = session;
    this.#service = new ServiceClient(session, NEUTRON);
  }

  networks(reference: string): Promise<NeutronRecord[]> {
    return this.#find("networks", networkPage, reference);
  }

  /** Prefers this project's groups, because an administrator sees the "default" group of every project. */
  async securityGroups(reference: string): Promise<NeutronRecord[]> {
    const found = await this.#find("security-groups", groupPage, reference);
    const project = await this.#session.projectId();
    const own = found.filter(({ project_id }) => project_id === project);
    return own.length > 0 ? own : found;
  }

  /** The project's ports. One that nothing uses has an empty `device_id`. */
  ports(): Promise<PortSummary[]> {
    return this.#service.list("ports?fields=id&fields=name&fields=description&fields=device_id", portPage(portSummary));
  }

  async portsOf(serverId: string): Promise<PortRecord[]> {
    const ports = await this.#service.list(`ports?device_id=${encodeURIComponent(serverId)}`, portPage(portRecord));
    return ports.filter(({ device_id }) => device_id === serverId);
  }

  /** Resolves to the new port's id. */
  async createPort(port: PortRequest): Promise<string> {
    const reply = await this.#service.send("POST", "ports", { body: { port } });
    return parseReply(reply, z.object({ port: portSummary })).port.id;
  }

  /**
   * Returns what is free, where `Infinity` means no limit. The request is not repeated, since a rollout can do without
   * the answer.
   */
  async quota(): Promise<{ ports: number; floatingIps: number }> {
    const path = `quotas/${await this.#session.projectId()}/details`;
    const { quota } = await this.#service.get(path, quotaReply, { repeatable: false });
    return { ports: quota.port, floatingIps: quota.floatingip };
  }

  async deletePort(id: string): Promise<void> {
    try {
      await this.#service.send("DELETE", `ports/${encodeURIComponent(id)}`, { repeatable: true });
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
    }
  }

  async #find(path: string, page: z.ZodType<Page<NeutronRecord>>, reference: string): Promise<NeutronRecord[]> {
    const key = isUuid(reference) ? "id" : "name";
    return findByName(reference, async (form) => {
      const found = await this.#service.list(`${path}?${key}=${encodeURIComponent(form)}`, page);
      return found.filter((item) => item[key] === form);
    });
  }
}
