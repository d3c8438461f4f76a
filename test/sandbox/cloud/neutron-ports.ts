/** Neutron's ports. The rules of port security follow https://github.com/openstack/neutron/blob/master/neutron/plugins/ml2/plugin.py */
import { z } from "zod";
import { ACCOUNTS } from "./accounts.ts";
import type { Compute } from "./compute.ts";
import { ok, parseBody, Refusal, type Request, type Routes } from "./http.ts";
import { type AddressPair, macOf, type Networking, type Port, type PortSettings } from "./network.ts";

export type Item = Readonly<Record<string, unknown>> & { readonly id: string };

export const OWNER = { project_id: ACCOUNTS.member.projectId, tenant_id: ACCOUNTS.member.projectId };

const MOST_ADDRESS_PAIRS = 10;
const NOT_FOUND = {
  network: (id: string) => new Refusal(404, `Network ${id} could not be found.`, "NetworkNotFound"),
  subnet: (id: string) => new Refusal(404, `Subnet ${id} could not be found.`, "SubnetNotFound"),
  port: (id: string) => new Refusal(404, `Port ${id} could not be found.`, "PortNotFound"),
  security_group: (id: string) => new Refusal(404, `Security group ${id} does not exist`, "SecurityGroupNotFound"),
  floatingip: (id: string) => new Refusal(404, `Floating IP ${id} could not be found`, "FloatingIPNotFound"),
  extension: (id: string) => new Refusal(404, `Extension with alias ${id} does not exist`),
};
export type Kind = keyof typeof NOT_FOUND;

export function find<T extends { readonly id: string }>(kind: Kind, items: readonly T[], id: string): T {
  const found = items.find((item) => item.id === id);
  if (!found) throw NOT_FOUND[kind](id);
  return found;
}

export const fixedIps = ({ networks }: Networking, { networkId, address }: Port): object[] => [
  { subnet_id: networks.find(({ id }) => id === networkId)?.subnetId, ip_address: address },
];

export const portView = (networking: Networking, port: Port): Item => ({
  id: port.id,
  name: port.name,
  description: port.description,
  network_id: port.networkId,
  admin_state_up: true,
  status: port.serverId === undefined ? "DOWN" : "ACTIVE",
  device_id: port.serverId ?? "",
  device_owner: port.serverId === undefined ? "" : "compute:nova",
  mac_address: macOf(port),
  fixed_ips: fixedIps(networking, port),
  security_groups: port.securityGroupIds,
  port_security_enabled: port.portSecurity,
  allowed_address_pairs: port.allowedAddressPairs.map(({ address, mac = macOf(port) }) => ({
    ip_address: address,
    mac_address: mac,
  })),
  "binding:vnic_type": port.vnicType,
  tags: port.tags,
  created_at: port.createdAt.toISOString().replace(/\.\d+Z$/, "Z"),
  ...OWNER,
});

const addressPair = z
  .strictObject({ ip_address: z.union([z.ipv4(), z.ipv6(), z.cidrv4(), z.cidrv6()]), mac_address: z.mac().optional() })
  .transform(({ ip_address, mac_address }): AddressPair => ({ address: ip_address, mac: mac_address }));

const changeable = z
  .strictObject({
    name: z.string().max(255),
    description: z.string().max(255),
    admin_state_up: z.literal(true),
    security_groups: z.array(z.guid()),
    port_security_enabled: z.boolean(),
    allowed_address_pairs: z.array(addressPair),
    "binding:vnic_type": z.enum(["normal", "direct", "macvtap", "direct-physical", "baremetal", "virtio-forwarder"]),
  })
  .partial();
const creation = changeable.extend({
  network_id: z.guid(),
  // A chosen address is not simulated.
  fixed_ips: z.tuple([z.strictObject({ subnet_id: z.guid() })]).optional(),
  tags: z.array(z.string().max(255)).optional(),
});

/** The settings that result from a request, where `before` has those that it leaves out. */
function settingsOf(networking: Networking, wanted: z.output<typeof changeable>, before: PortSettings): PortSettings {
  const settings = {
    name: wanted.name ?? before.name,
    description: wanted.description ?? before.description,
    securityGroupIds: wanted.security_groups ?? before.securityGroupIds,
    portSecurity: wanted.port_security_enabled ?? before.portSecurity,
    allowedAddressPairs: wanted.allowed_address_pairs ?? before.allowedAddressPairs,
    vnicType: wanted["binding:vnic_type"] ?? before.vnicType,
  };
  if (settings.allowedAddressPairs.length > MOST_ADDRESS_PAIRS) {
    const message = `The number of allowed address pair exceeds the maximum ${MOST_ADDRESS_PAIRS}.`;
    throw new Refusal(400, message, "AllowedAddressPairExhausted");
  }
  if (!settings.portSecurity) requireUnfiltered(settings, wanted.security_groups !== undefined);
  for (const id of settings.securityGroupIds) find("security_group", networking.securityGroups, id);
  return settings;
}

function requireUnfiltered({ allowedAddressPairs, securityGroupIds }: PortSettings, namesGroups: boolean): void {
  if (allowedAddressPairs.length > 0) {
    const message = "Port Security must be enabled in order to have allowed address pairs on a port.";
    throw new Refusal(409, message, "AddressPairAndPortSecurityRequired");
  }
  if (securityGroupIds.length === 0) return;
  if (namesGroups) {
    const message = "Port security must be enabled and port must have an IP address in order to use security groups.";
    throw new Refusal(400, message, "PortSecurityAndIPRequiredForSecurityGroups");
  }
  const message =
    "Port has security group associated. Cannot disable port security or IP address until security group is removed.";
  throw new Refusal(409, message, "PortSecurityPortHasSecurityGroup");
}

export function portRoutes(request: Request, { networking, quota }: Compute): Routes {
  const held = (id: string): Port => find("port", networking.ports, id);
  return {
    "POST /v2.0/ports": () => {
      const wanted = parseBody(request, z.object({ port: creation })).port;
      const { id: networkId } = find("network", networking.networks, wanted.network_id);
      const settings = settingsOf(networking, wanted, networking.defaultsOf(networkId, wanted.port_security_enabled));
      if (networking.ports.length >= (quota.ports ?? Infinity)) {
        throw new Refusal(409, "Quota exceeded for resources: ['port'].", "OverQuota");
      }
      const made = networking.addPort({ networkId, ...settings });
      made.tags = wanted.tags ?? [];
      return { status: 201, body: { port: portView(networking, made) } };
    },
    "PUT /v2.0/ports/*": (id) => {
      const wanted = parseBody(request, z.object({ port: changeable })).port;
      return ok({ port: portView(networking, Object.assign(held(id), settingsOf(networking, wanted, held(id)))) });
    },
    "PUT /v2.0/ports/*/tags": (id) => {
      held(id).tags = parseBody(request, z.object({ tags: z.array(z.string().max(255)) })).tags;
      return ok({ tags: held(id).tags });
    },
    "DELETE /v2.0/ports/*": (id) => {
      const doomed = held(id);
      if (doomed.serverId !== undefined)
        throw new Refusal(403, "rule:delete_port is disallowed by policy", "PolicyNotAuthorized");
      networking.ports = networking.ports.filter((other) => other !== doomed);
      return { status: 204 };
    },
  };
}
