/** Reads the settings of servers that others created, which their successors have to be given. */
import type { RawNode } from "../../clients/kubernetes/api-types.ts";
import { pathOf } from "../../clients/kubernetes/http/paths.ts";
import type { NeutronRecord, PortRecord } from "../../clients/openstack/neutron.ts";
import type { ServerGroupRecord } from "../../clients/openstack/nova.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { AsyncCache } from "../../lib/async-cache.ts";
import { ifReadable } from "../../lib/errors.ts";
import type { DriverContext } from "../plugin.ts";
import type { AdoptionCandidate } from "./adopter.ts";
import type { NovaClients } from "./clients.ts";
import type { AddressPair } from "./schema.ts";

export interface Named {
  readonly id: string;
  /** The name if that leads to nothing else, or else the id. */
  readonly reference: string;
}

export interface PortSettings {
  readonly network: Named & { readonly portSecurity: boolean };
  readonly portSecurity: boolean;
  readonly securityGroups: readonly Named[];
  readonly allowedAddressPairs: readonly AddressPair[];
  /** It is undefined for an ordinary port. */
  readonly vnicType: string | undefined;
}

export interface ServerSettings {
  readonly server: AdoptionCandidate;
  readonly serverGroup: Named | undefined;
  /** In the order of the server's interfaces. */
  readonly ports: readonly PortSettings[];
  /** It is undefined if the boot volume has the default type. */
  readonly volumeType: string | undefined;
}

type NamedRecord = Named & Pick<NeutronRecord, "name" | "port_security_enabled">;

async function lookUp(id: string, find: (reference: string) => Promise<NeutronRecord[]>): Promise<NamedRecord> {
  const [record] = await find(id);
  const namesakes = record?.name ? await find(record.name) : [];
  return { ...record, id, reference: (namesakes.length === 1 && namesakes[0]?.id === id && record?.name) || id };
}

export class ServerSettingsReader {
  readonly #clients: NovaClients;
  readonly #context: DriverContext;
  readonly #nodes: readonly Node[];
  readonly #records = new AsyncCache<NamedRecord>();
  #serverGroups: Promise<ServerGroupRecord[] | undefined> | undefined;
  #defaultVolumeType: Promise<string | undefined> | undefined;

  constructor(clients: NovaClients, context: DriverContext, nodes: readonly Node[]) {
    this.#clients = clients;
    this.#context = context;
    this.#nodes = nodes;
  }

  async read(server: AdoptionCandidate): Promise<ServerSettings> {
    const { neutron, nova, cinder } = this.#clients;
    const [records, groups = [], defaultType] = await Promise.all([
      neutron.portsOf(server.id),
      (this.#serverGroups ??= ifReadable(nova.serverGroups())),
      server.volumeType && (this.#defaultVolumeType ??= ifReadable(cinder.defaultVolumeType())),
    ]);
    const podRanges = records.some((port) => port.allowed_address_pairs.length > 0)
      ? await this.#podRangesOf(server)
      : [];
    const ports = await Promise.all(records.map((record) => this.#portSettings(record, podRanges)));
    const positionOf = ({ name }: Pick<NeutronRecord, "name">): number => server.networks.indexOf(name ?? "");
    const group = groups.find(({ members }) => members.includes(server.id));
    const isNameUnique = groups.filter(({ name }) => name === group?.name).length === 1;
    return {
      server,
      serverGroup: group && { id: group.id, reference: isNameUnique ? group.name : group.id },
      ports: ports.sort((a, b) => positionOf(a.network) - positionOf(b.network)),
      volumeType: server.volumeType === defaultType ? undefined : server.volumeType,
    };
  }

  async #portSettings(
    port: PortRecord,
    podRanges: readonly string[],
  ): Promise<PortSettings & { readonly network: NamedRecord }> {
    const { neutron } = this.#clients;
    const [network, ...securityGroups] = await Promise.all([
      this.#records.get(port.network_id, () => lookUp(port.network_id, (reference) => neutron.networks(reference))),
      ...port.security_groups.map((id) =>
        this.#records.get(id, () => lookUp(id, (reference) => neutron.securityGroups(reference))),
      ),
    ]);
    const portSecurity = network.port_security_enabled ?? true;
    return {
      network: { ...network, portSecurity },
      portSecurity: port.port_security_enabled ?? portSecurity,
      securityGroups: securityGroups.sort((a, b) => a.reference.localeCompare(b.reference)),
      allowedAddressPairs: port.allowed_address_pairs
        .filter(({ ip_address }) => !podRanges.includes(ip_address))
        // Neutron shows the port's own MAC address in a pair that was given none.
        .map(({ ip_address, mac_address = port.mac_address }) => ({
          ipAddress: ip_address,
          ...(mac_address !== port.mac_address && { macAddress: mac_address }),
        })),
      vnicType: port["binding:vnic_type"] === "normal" ? undefined : port["binding:vnic_type"],
    };
  }

  /**
   * A Node's own pod range is of no use to its successor, which gets another. The cloud controller adds that pair itself.
   * See CreateRoute in https://github.com/kubernetes/cloud-provider-openstack/blob/master/pkg/openstack/routes.go
   */
  async #podRangesOf({ id }: AdoptionCandidate): Promise<readonly string[]> {
    const name = this.#nodes.find(({ serverId }) => serverId === id)?.name;
    if (name === undefined) return [];
    const { api } = await this.#context.kubernetes();
    return (await ifReadable(api.get<RawNode>(pathOf("nodes", { name }))))?.spec?.podCIDRs ?? [];
  }
}
