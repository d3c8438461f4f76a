/** Finds what adopted servers have, and their successors would not. */
import { formatList } from "../../lib/text.ts";
import type { NetworkRefs } from "./network-refs.ts";
import { describePair, hasPortSecurity, type ResolvedNetwork } from "./port-plans.ts";
import type { NovaSpec } from "./schema.ts";
import type { PortSettings, ServerSettings } from "./server-settings.ts";
import { addressPairsOn, securityGroupsOf, sharedMetadataOf } from "./successor-config.ts";

export interface LostSetting {
  /** The config key, or the nearest one if no key can keep the setting. */
  readonly path: string;
  readonly message: string;
  /** The config says nothing of this setting, and could keep it. Otherwise the loss was chosen, or cannot be helped. */
  readonly isOverlooked: boolean;
  /** Traffic or the servers' placement depends on it. */
  readonly isVital: boolean;
}

interface Difference {
  readonly key: string;
  /** What the server has, to follow "has". */
  readonly fact: string;
  /** The value of the key that keeps it. */
  readonly value?: unknown;
  readonly isOverlooked?: boolean;
  readonly isVital?: boolean;
}

interface Comparison {
  readonly nova: NovaSpec;
  readonly refs: NetworkRefs;
  readonly servers: readonly ServerSettings[];
}

function securityGroupDifferences(
  { refs }: Comparison,
  port: PortSettings,
  network: ResolvedNetwork,
  isFirst: boolean,
): Difference[] {
  const given = network.port.securityGroups ?? (refs.securityGroupIds.length > 0 ? refs.securityGroupIds : undefined);
  const lost = port.securityGroups.filter(({ id, reference }) =>
    given ? !given.includes(id) : reference !== "default",
  );
  if (lost.length === 0 || !hasPortSecurity(network)) return [];
  return [
    {
      key: isFirst && !network.port.securityGroups ? "securityGroups" : `ports.${network.reference}.securityGroups`,
      fact: `security group ${formatList(lost.map(({ reference }) => reference))} on network ${network.reference}`,
      value: securityGroupsOf(port),
      isOverlooked: !given,
    },
  ];
}

function portDifferences(
  comparison: Comparison,
  port: PortSettings,
  index: number,
  all: readonly PortSettings[],
): Difference[] {
  const { id, reference } = port.network;
  const network = comparison.refs.networks.find((each) => each.id === id);
  if (!network)
    return [
      { key: "networks", fact: `a port on network ${reference}`, value: [...comparison.nova.networks, reference] },
    ];
  if (all.findIndex((other) => other.network.id === id) < index)
    return [{ key: "networks", fact: `a second port on network ${reference}` }];
  const given = network.port;
  const ofPort = (name: keyof typeof given, fact: string, value: unknown): Difference => ({
    key: `ports.${network.reference}.${name}`,
    fact: `${fact} on network ${network.reference}`,
    value,
    isOverlooked: given[name] === undefined,
    isVital: true,
  });
  const givenPairs = new Set(given.allowedAddressPairs?.map(describePair));
  const lostPairs = hasPortSecurity(network)
    ? port.allowedAddressPairs.map(describePair).filter((pair) => !givenPairs.has(pair))
    : [];
  return [
    lostPairs.length > 0 &&
      ofPort(
        "allowedAddressPairs",
        `the allowed address pair ${formatList(lostPairs)}`,
        addressPairsOn(comparison.servers, id),
      ),
    port.portSecurity !== hasPortSecurity(network) &&
      ofPort("portSecurity", `port security ${port.portSecurity ? "on" : "off"}`, port.portSecurity),
    port.vnicType !== undefined &&
      port.vnicType !== given.vnicType &&
      ofPort("vnicType", `a port of type ${port.vnicType}`, port.vnicType),
    ...securityGroupDifferences(comparison, port, network, index === 0),
  ].filter((difference) => difference !== false);
}

function serverDifferences(
  { nova, refs }: Comparison,
  { server, serverGroup, volumeType }: ServerSettings,
): Difference[] {
  const { keyPair, configDrive, hasFloatingIp } = server;
  const lacksVolumeType =
    volumeType !== undefined && nova.bootVolume !== undefined && nova.bootVolume.type === undefined;
  return [
    serverGroup !== undefined &&
      serverGroup.id !== refs.serverGroup?.id && {
        key: "serverGroup",
        fact: `a place in server group ${serverGroup.reference}`,
        value: serverGroup.reference,
        isOverlooked: nova.serverGroup === undefined,
        isVital: true,
      },
    lacksVolumeType && {
      key: "bootVolume.type",
      fact: `a boot volume of type ${volumeType}`,
      value: volumeType,
      isOverlooked: true,
    },
    // The cloud may force a config drive on every server, and the config's `false` may be meant.
    configDrive && !nova.configDrive && { key: "configDrive", fact: "a config drive", value: true },
    // A key pair may be another user's, which this one cannot give.
    keyPair !== undefined &&
      nova.keyPair === undefined && { key: "keyPair", fact: `the key pair ${keyPair}`, value: keyPair },
    hasFloatingIp && { key: "adopt", fact: "a floating IP" },
  ].filter((difference) => difference !== false);
}

/** Whatever made the servers often left its own notes there, so their loss refuses nothing. */
function metadataDifferences({ nova, servers }: Comparison): Difference[] {
  const shared = sharedMetadataOf(servers);
  const lost = Object.keys(shared).filter((key) => !Object.hasOwn(nova.metadata, key));
  if (lost.length === 0) return [];
  return [{ key: "metadata", fact: `the metadata ${formatList(lost)}`, value: { ...shared, ...nova.metadata } }];
}

/** Each key is named once, with the first server that shows it. */
export function lostSettingsOf(nova: NovaSpec, refs: NetworkRefs, servers: readonly ServerSettings[]): LostSetting[] {
  const comparison = { nova, refs, servers };
  const found = servers.flatMap((settings, position) =>
    [
      ...serverDifferences(comparison, settings),
      ...settings.ports.flatMap((port, index, all) => portDifferences(comparison, port, index, all)),
      ...(position === 0 ? metadataDifferences(comparison) : []),
    ].map(({ key, fact, value, isOverlooked = false, isVital = false }) => {
      const remedy =
        value === undefined
          ? "A pool cannot give them that."
          : `To keep that, set nova.${key} to ${JSON.stringify(value)}.`;
      const message = `server ${settings.server.name} has ${fact}, which its successors would lack. ${remedy}`;
      return { path: `nova.${key}`, message, isOverlooked, isVital };
    }),
  );
  return [...Map.groupBy(found, ({ path }) => path).values()].flatMap(([first]) => first ?? []);
}
