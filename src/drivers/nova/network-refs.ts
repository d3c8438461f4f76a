/** Looks up what a pool's servers are to be attached to. */
import { ConfigError, type FieldError } from "../../lib/errors.ts";
import type { Reason } from "../../lib/reasons.ts";
import type { NovaSpec, PortSpec } from "./schema.ts";
import type { ServerGroupRecord } from "../../clients/openstack/nova.ts";
import type { NovaClients } from "./clients.ts";
import { hasPortSecurity, type ResolvedNetwork } from "./port-plans.ts";
import { withIdOrName, withName } from "../../clients/openstack/names.ts";

export interface ServerGroup extends ServerGroupRecord {
  /** The quota of members. `Infinity` means no limit. */
  readonly limit: number;
}

export interface NetworkRefs {
  readonly networks: readonly ResolvedNetwork[];
  readonly securityGroupIds: readonly string[];
  readonly serverGroup: ServerGroup | undefined;
  /** The pool's zones that are available. */
  readonly zones: readonly string[];
}

type LookupClients = Pick<NovaClients, "nova" | "neutron" | "cinder">;

const portSpecOf = ({ ports }: NovaSpec, network: string): PortSpec =>
  (Object.hasOwn(ports, network) && ports[network]) || {};

/** Collects field errors, so that one ConfigError names every reference that does not resolve. */
class ReferenceResolver {
  readonly errors: FieldError[] = [];
  readonly #clients: LookupClients;

  constructor(clients: LookupClients) {
    this.#clients = clients;
  }

  async network(reference: string, settings: PortSpec, project: string): Promise<ResolvedNetwork | undefined> {
    const key = `ports.${reference}`;
    const record = this.#only("networks", "network", reference, await this.#clients.neutron.networks(reference));
    if (!record) return undefined;
    const securityGroups =
      settings.securityGroups && (await this.securityGroups(`${key}.securityGroups`, settings.securityGroups));
    const network = {
      id: record.id,
      reference,
      portSecurity: record.port_security_enabled ?? true,
      isOwn: (record.project_id ?? project) === project,
      port: { ...settings, securityGroups },
    };
    if (!hasPortSecurity(network) && [settings.allowedAddressPairs, securityGroups].some((list) => list?.length)) {
      const message =
        "has port security off, so it can have no address pairs or security groups. Remove them, or set portSecurity to true.";
      this.#addError(key, message, "InvalidConfig");
    }
    return network;
  }

  async securityGroups(key: string, references: readonly string[]): Promise<string[]> {
    const found = references.map(async (reference) =>
      this.#only(key, "security group", reference, await this.#clients.neutron.securityGroups(reference)),
    );
    return [...new Set((await Promise.all(found)).flatMap((group) => group?.id ?? []))];
  }

  async serverGroup(reference: string): Promise<ServerGroup | undefined> {
    const { nova } = this.#clients;
    const [all, quota] = await Promise.all([nova.serverGroups(), nova.quota()]);
    const found = withIdOrName(all, reference);
    const group = this.#only("serverGroup", "server group", reference, found);
    return group && { ...group, limit: quota.serverGroupMembers };
  }

  async keyPair(name: string): Promise<void> {
    if (await this.#clients.nova.hasKeyPair(name)) return;
    this.#addError("keyPair", `the user who logs in has no key pair "${name}". See "openstack keypair list".`);
  }

  /** A zone that is down is skipped and is no error, because an outage is just when servers have to be replaced. */
  async zones(given: readonly string[]): Promise<string[]> {
    const states = await this.#clients.nova.zones();
    const offered = [...states.keys()].map((name) => ({ name }));
    const wanted = given.map((zone) => withName(offered, zone)[0]?.name ?? zone);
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
    const found = withIdOrName(types, reference);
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
export async function resolveNetworkRefs(
  clients: LookupClients,
  nova: NovaSpec,
  project: string,
): Promise<NetworkRefs> {
  const { keyPair, bootVolume } = nova;
  const resolver = new ReferenceResolver(clients);
  const [found, securityGroupIds, serverGroup, zones] = await Promise.all([
    Promise.all(nova.networks.map((name) => resolver.network(name, portSpecOf(nova, name), project))),
    resolver.securityGroups("securityGroups", nova.securityGroups),
    nova.serverGroup === undefined ? undefined : resolver.serverGroup(nova.serverGroup),
    nova.zones.length > 0 ? resolver.zones(nova.zones) : [],
    keyPair !== undefined && resolver.keyPair(keyPair),
    bootVolume?.type !== undefined && resolver.volumeType(bootVolume.type),
  ]);
  if (resolver.errors.length > 0) throw new ConfigError(resolver.errors.sort((a, b) => a.path.localeCompare(b.path)));
  const networks = new Map(found.flatMap((network) => (network ? [[network.id, network] as const] : [])));
  return { networks: [...networks.values()], securityGroupIds, serverGroup, zones };
}
