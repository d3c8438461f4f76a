/** Looks up what a pool's servers are to be attached to. */
import { z } from "zod";
import { ConfigError, type FieldError } from "../../lib/errors.ts";
import type { Reason } from "../../lib/reasons.ts";
import type { NovaSpec } from "./schema.ts";
import type { Cinder } from "../../clients/openstack/cinder.ts";
import { hasStatus } from "../../clients/openstack/http/reply.ts";
import type { ServiceClient } from "../../clients/openstack/http/service-client.ts";
import type { Neutron } from "../../clients/openstack/neutron.ts";

export interface ServerGroup {
  readonly id: string;
  readonly name: string;
  readonly policy: string;
  readonly members: readonly string[];
  /** The quota of members. `Infinity` means no limit. */
  readonly limit: number;
}

export interface NetworkRefs {
  readonly networkIds: readonly string[];
  readonly securityGroupIds: readonly string[];
  readonly serverGroup: ServerGroup | undefined;
  /** The pool's zones that are available. */
  readonly zones: readonly string[];
}

export interface LookupClients {
  readonly compute: ServiceClient;
  readonly neutron: Neutron;
  readonly cinder: Cinder;
}

const serverGroups = z.object({
  server_groups: z.array(
    z.object({
      id: z.string(),
      name: z.string(),
      policies: z.array(z.string()).default([]),
      members: z.array(z.string()).default([]),
    }),
  ),
});
const limits = z.object({
  limits: z.object({ absolute: z.object({ maxServerGroupMembers: z.number().default(-1) }) }),
});
const zoneList = z.object({
  availabilityZoneInfo: z.array(z.object({ zoneName: z.string(), zoneState: z.object({ available: z.boolean() }) })),
});

/** Collects field errors, so that one ConfigError names every reference that does not resolve. */
class ReferenceResolver {
  readonly errors: FieldError[] = [];
  readonly #clients: LookupClients;

  constructor(clients: LookupClients) {
    this.#clients = clients;
  }

  async network(reference: string): Promise<string | undefined> {
    return this.#only("networks", "network", reference, await this.#clients.neutron.networks(reference))?.id;
  }

  async securityGroup(reference: string): Promise<string | undefined> {
    const found = await this.#clients.neutron.securityGroups(reference);
    return this.#only("securityGroups", "security group", reference, found)?.id;
  }

  async serverGroup(reference: string): Promise<ServerGroup | undefined> {
    const { compute } = this.#clients;
    const [all, quota] = await Promise.all([
      compute.get("os-server-groups", serverGroups),
      compute.get("limits", limits),
    ]);
    const found = all.server_groups.filter(({ id, name }) => id === reference || name === reference);
    const group = this.#only("serverGroup", "server group", reference, found);
    const limit = quota.limits.absolute.maxServerGroupMembers;
    return group && { ...group, policy: group.policies[0] ?? "", limit: limit < 0 ? Infinity : limit };
  }

  async keyPair(name: string): Promise<void> {
    try {
      await this.#clients.compute.send("GET", `os-keypairs/${encodeURIComponent(name)}`);
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
      this.#addError("keyPair", `the user who logs in has no key pair "${name}". See "openstack keypair list".`);
    }
  }

  /** A zone that is down is skipped and is no error, because an outage is just when servers have to be replaced. */
  async zones(wanted: readonly string[]): Promise<string[]> {
    const { availabilityZoneInfo } = await this.#clients.compute.get("os-availability-zone", zoneList);
    const states = new Map(availabilityZoneInfo.map(({ zoneName, zoneState }) => [zoneName, zoneState.available]));
    const unknown = wanted.filter((zone) => !states.has(zone));
    for (const zone of unknown) {
      this.#addError(
        "zones",
        `this cloud has no zone "${zone}". Choose among ${[...states.keys()].sort().join(", ")}.`,
      );
    }
    const open = wanted.filter((zone) => states.get(zone));
    if (open.length + unknown.length === 0)
      this.#addError("zones", "Nova shows all of them as down. Try again later.", "ServerCreateFailed");
    return open;
  }

  async volumeType(reference: string): Promise<void> {
    const types = await this.#clients.cinder.volumeTypes();
    const found = types.filter(({ id, name }) => id === reference || name === reference);
    this.#only("bootVolume.type", "volume type", reference, found);
  }

  #only<T extends { id: string }>(key: string, what: string, reference: string, found: readonly T[]): T | undefined {
    if (found.length === 1) return found[0];
    const ids = found.map(({ id }) => id).join(", ");
    this.#addError(
      key,
      found.length === 0
        ? `this project has no ${what} "${reference}". See "openstack ${what} list".`
        : `${found.length} ${what}s are named "${reference}". Use one of their ids: ${ids}.`,
    );
    return undefined;
  }

  #addError(key: string, message: string, reason: Reason = "UnresolvedReference"): void {
    this.errors.push({ path: `nova.${key}`, message, reason });
  }
}

/** Throws a ConfigError with every name that is missing or ambiguous. */
export async function resolveNetworkRefs(clients: LookupClients, nova: NovaSpec): Promise<NetworkRefs> {
  const { keyPair, bootVolume } = nova;
  const resolver = new ReferenceResolver(clients);
  const [networkIds, securityGroupIds, serverGroup, zones] = await Promise.all([
    Promise.all(nova.networks.map((name) => resolver.network(name))),
    Promise.all(nova.securityGroups.map((name) => resolver.securityGroup(name))),
    nova.serverGroup === undefined ? undefined : resolver.serverGroup(nova.serverGroup),
    nova.zones.length > 0 ? resolver.zones(nova.zones) : [],
    keyPair !== undefined && resolver.keyPair(keyPair),
    bootVolume?.type !== undefined && resolver.volumeType(bootVolume.type),
  ]);
  if (resolver.errors.length > 0) throw new ConfigError(resolver.errors.sort((a, b) => a.path.localeCompare(b.path)));
  const distinct = (ids: readonly (string | undefined)[]): string[] => [...new Set(ids.flatMap((id) => id ?? []))];
  return { networkIds: distinct(networkIds), securityGroupIds: distinct(securityGroupIds), serverGroup, zones };
}
