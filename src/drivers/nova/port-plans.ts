/** Decides which of a server's ports Nova can create, and which have to be created beforehand. */
import type { PortRequest } from "../../clients/openstack/neutron.ts";
import type { AddressPair, PortSpec } from "./schema.ts";

export interface ResolvedNetwork {
  readonly id: string;
  /** The network as the config names it. */
  readonly reference: string;
  /** The default for its ports. */
  readonly portSecurity: boolean;
  readonly isOwn: boolean;
  /** The port's settings, with its security groups as ids. */
  readonly port: PortSpec;
}

export interface NetworkPlan {
  /** In the order of the server's interfaces. Nova creates the port on a network that has no `port`. */
  readonly networks: readonly { readonly id: string; readonly port: PortRequest | undefined }[];
  /** Nova puts these on the ports that it creates. */
  readonly securityGroupIds: readonly string[];
}

export const describePair = ({ ipAddress, macAddress }: AddressPair): string =>
  [ipAddress, macAddress].filter(Boolean).join(" at ").toLowerCase();

export const hasPortSecurity = ({ port, portSecurity }: ResolvedNetwork): boolean => port.portSecurity ?? portSecurity;

/** Each field is sent only where it is needed, since Neutron's policy may refuse it even with its default value. */
function portRequestOf(
  network: ResolvedNetwork,
  poolGroupIds: readonly string[],
  novaAddsGroups: boolean,
): PortRequest | undefined {
  const { allowedAddressPairs = [], securityGroups, vnicType } = network.port;
  const isSecure = hasPortSecurity(network);
  const pairs = new Map(allowedAddressPairs.map((pair) => [describePair(pair), pair]));
  const own = {
    ...(isSecure !== network.portSecurity && { port_security_enabled: isSecure }),
    ...(pairs.size > 0 && {
      allowed_address_pairs: [...pairs.values()].map(({ ipAddress, macAddress }) => ({
        ip_address: ipAddress,
        mac_address: macAddress,
      })),
    }),
    ...(isSecure && securityGroups && { security_groups: securityGroups }),
    ...(vnicType !== undefined && { "binding:vnic_type": vnicType }),
  };
  const takesPoolGroups = isSecure && poolGroupIds.length > 0;
  if (Object.keys(own).length === 0 && (novaAddsGroups || !takesPoolGroups)) return undefined;
  return { network_id: network.id, ...(takesPoolGroups && { security_groups: [...poolGroupIds] }), ...own };
}

/**
 * Nova fails a server whose request names security groups if any of its networks has port security off, even one whose
 * port is given. The groups then go on ports that are created beforehand. See _create_ports_for_instance in
 * https://opendev.org/openstack/nova/src/branch/master/nova/network/neutron.py
 */
export function planNetworks(networks: readonly ResolvedNetwork[], securityGroupIds: readonly string[]): NetworkPlan {
  const novaAddsGroups = networks.every(({ portSecurity }) => portSecurity);
  const planned = networks.map((network) => ({
    id: network.id,
    port: portRequestOf(network, securityGroupIds, novaAddsGroups),
  }));
  const novaCreatesPorts = planned.some(({ port }) => !port);
  return { networks: planned, securityGroupIds: novaAddsGroups && novaCreatesPorts ? securityGroupIds : [] };
}
