import type { Compute, Nic, ServerGroup } from "./cloud/compute.ts";
import type { PortSettings } from "./cloud/network.ts";
import { DEFAULT_VOLUME_TYPE } from "./cloud/volumes.ts";
import type { Server, ServerRequest } from "./servers.ts";

export interface HandMadePort extends Partial<Pick<PortSettings, "portSecurity" | "allowedAddressPairs" | "vnicType">> {
  /** It is made if it does not exist. @defaultValue `"private"` */
  readonly network?: string;
  /** Applies if the network has to be made. */
  readonly networkPortSecurity?: boolean;
}

/** A server that somebody made by hand. */
export interface HandMadeServer extends Pick<ServerRequest, "name" | "withoutProviderId"> {
  /** Defaults to the scenario's. */
  readonly imageId?: string;
  /** @defaultValue `"m1.large"` */
  readonly flavor?: string;
  /** Defaults to the emptiest. */
  readonly zone?: string;
  readonly nodeLabels?: ServerRequest["nodeLabels"];
  readonly nodeTaints?: ServerRequest["nodeTaints"];
  readonly metadata?: Readonly<Record<string, string>>;
  /** Boots from a volume of this size. */
  readonly bootVolumeGiB?: number;
  /** The volume is not deleted with the server. */
  readonly keepsVolume?: boolean;
  /** Its ports were made beforehand, and so outlive it. */
  readonly keepsPort?: boolean;
  /** Defaults to "default" alone. */
  readonly securityGroups?: readonly string[];
  readonly keyName?: string;
  /** It is made if none has this name. */
  readonly serverGroup?: Omit<ServerGroup, "id">;
  readonly volumeType?: string;
  readonly configDrive?: boolean;
  /** Defaults to one plain port on "private". */
  readonly ports?: readonly HandMadePort[];
}

export const joinScript = (token: string): string => `#!/bin/sh\nkubeadm join --token ${token}\n`;

function nicsOf({ networking }: Compute, server: HandMadeServer): Nic[] {
  const { ports = [{}], keepsPort = false, securityGroups = ["default"] } = server;
  const groupIds = networking.securityGroups.filter(({ name }) => securityGroups.includes(name)).map(({ id }) => id);
  return ports.map(({ network = "private", networkPortSecurity, ...settings }) => {
    const networkId =
      networking.networks.find(({ name }) => name === network)?.id ??
      networking.addNetwork(network, { portSecurity: networkPortSecurity });
    const securityGroupIds = (settings.portSecurity ?? networking.hasPortSecurity(networkId)) ? groupIds : [];
    return { port: networking.addPort({ networkId, securityGroupIds, ...settings }, !keepsPort) };
  });
}

function serverGroupIdOf(compute: Compute, { name, policy }: Omit<ServerGroup, "id">): string {
  return compute.serverGroups.values().find((group) => group.name === name)?.id ?? compute.addServerGroup(name, policy);
}

/** Boots at once, and joins the cluster. */
export function bootByHand(compute: Compute, server: HandMadeServer & { readonly imageId: string }): Server {
  const { inventory, servers } = compute;
  const { bootVolumeGiB: sizeGiB, keepsVolume = false, volumeType: type = DEFAULT_VOLUME_TYPE, serverGroup } = server;
  const image = inventory.resolveImage(server.imageId);
  const order = {
    nodeLabels: {},
    nodeTaints: [],
    ...server,
    image,
    flavor: inventory.resolveFlavor(server.flavor ?? "m1.large"),
    userData: joinScript(servers.joinToken ?? ""),
    serverGroupId: serverGroup && serverGroupIdOf(compute, serverGroup),
    nics: nicsOf(compute, server),
    volumes: sizeGiB === undefined ? [] : [{ sizeGiB, image, type, boots: true, deleteOnTermination: !keepsVolume }],
  };
  return compute.boot(order, { seeding: true });
}
