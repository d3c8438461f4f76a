/** Turns the settings of existing servers into the `nova` keys that give their successors the same. */
import type { z } from "zod";
import { describePair } from "./port-plans.ts";
import { type AddressPair, metadataKey, type novaSchema, type PortSpec } from "./schema.ts";
import type { PortSettings, ServerSettings } from "./server-settings.ts";

export type SimilarServers = readonly [ServerSettings, ...ServerSettings[]];

export const securityGroupsOf = ({ securityGroups }: PortSettings): string[] =>
  securityGroups.map(({ reference }) => reference);

/** A virtual IP may be allowed on only some of the servers, and any successor may have to take it over. */
export function addressPairsOn(servers: readonly ServerSettings[], networkId: string): AddressPair[] {
  const pairs = servers.flatMap(({ ports }) =>
    ports.flatMap((port) => (port.network.id === networkId ? port.allowedAddressPairs : [])),
  );
  return [...new Map(pairs.map((pair) => [describePair(pair), pair])).values()];
}

/** An item that differs from server to server describes one server, and not the pool. */
export function sharedMetadataOf(servers: readonly ServerSettings[]): Record<string, string> {
  const isShared = ([key, value]: [string, string]): boolean =>
    metadataKey.safeParse(key).success && servers.every(({ server }) => server.metadata[key] === value);
  return Object.fromEntries(Object.entries(servers[0]?.server.metadata ?? {}).filter(isShared));
}

function portSpecOf(servers: SimilarServers, port: PortSettings, poolGroups: readonly string[]): PortSpec {
  const { network, portSecurity, vnicType } = port;
  const [allowedAddressPairs, securityGroups] = [addressPairsOn(servers, network.id), securityGroupsOf(port)];
  // A pool with no security groups gets the default one, so a port that has none must say so itself.
  const hasPoolGroups = securityGroups.length > 0 && securityGroups.join() === poolGroups.join();
  return {
    ...(allowedAddressPairs.length > 0 && { allowedAddressPairs }),
    ...(portSecurity !== network.portSecurity && { portSecurity }),
    ...(portSecurity && !hasPoolGroups && { securityGroups }),
    ...(vnicType !== undefined && { vnicType }),
  };
}

const unlessEmpty = <T extends object>(value: T): T | undefined => (Object.keys(value).length > 0 ? value : undefined);

export function successorConfigOf(servers: SimilarServers): z.input<typeof novaSchema> {
  const [{ server, ports, serverGroup, volumeType }] = servers;
  const securityGroups = ports.map(securityGroupsOf).find((groups) => groups.length > 0) ?? [];
  const portSpecs = ports.map((port) => [port.network.reference, portSpecOf(servers, port, securityGroups)] as const);
  return {
    networks: [...new Set(ports.map(({ network }) => network.reference))],
    securityGroups,
    ports: unlessEmpty(Object.fromEntries(portSpecs.filter(([, spec]) => unlessEmpty(spec)))),
    keyPair: server.keyPair,
    serverGroup: serverGroup?.reference,
    zones: [...new Set(servers.flatMap((each) => each.server.zone ?? []))].sort(),
    bootVolume:
      server.volumeSize === undefined
        ? undefined
        : { size: server.volumeSize, ...(volumeType !== undefined && { type: volumeType }) },
    metadata: unlessEmpty(sharedMetadataOf(servers)),
    configDrive: server.configDrive || undefined,
  };
}
