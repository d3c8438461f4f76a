import { z } from "zod";
import { isUuid } from "../../config/schema/values.ts";
import { hasStatus } from "./http/reply.ts";
import { nextLink, type Page, ServiceClient } from "./http/service-client.ts";
import type { Session } from "./http/session.ts";
import { NEUTRON } from "./service-types.ts";

const record = z.object({ id: z.string(), name: z.string().nullish(), project_id: z.string().nullish() });
export type NeutronRecord = z.infer<typeof record>;

const networkPage = z
  .object({ networks: z.array(record), networks_links: nextLink })
  .transform((page) => ({ items: page.networks, next: page.networks_links }));
const groupPage = z
  .object({ security_groups: z.array(record), security_groups_links: nextLink })
  .transform((page) => ({ items: page.security_groups, next: page.security_groups_links }));

const portPage = z
  .object({
    ports: z.array(z.object({ id: z.string(), device_id: z.string().default("") })),
    ports_links: nextLink,
  })
  .transform(({ ports, ports_links }) => ({ items: ports, next: ports_links }));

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
  ports(): Promise<{ id: string; device_id: string }[]> {
    return this.#service.list("ports?fields=id&fields=device_id", portPage);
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
    const found = await this.#service.list(`${path}?${key}=${encodeURIComponent(reference)}`, page);
    return found.filter((item) => item[key] === reference);
  }
}
