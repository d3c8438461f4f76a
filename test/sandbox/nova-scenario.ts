import type { Compute } from "./cloud/compute.ts";
import type { Server, ServerRequest } from "./servers.ts";

/** A server that somebody made by hand, on the network "private". */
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
  /** Its port was made beforehand, and so outlives it. */
  readonly keepsPort?: boolean;
  /** Defaults to "default" alone. */
  readonly securityGroups?: readonly string[];
  readonly keyName?: string;
  readonly serverGroupId?: string;
}

export const joinScript = (token: string): string => `#!/bin/sh\nkubeadm join --token ${token}\n`;

/** Boots at once, and joins the cluster. */
export function bootByHand(compute: Compute, server: HandMadeServer & { readonly imageId: string }): Server {
  const { inventory, networking, servers } = compute;
  const { bootVolumeGiB: sizeGiB, keepsVolume = false, keepsPort = false, securityGroups = ["default"] } = server;
  const image = inventory.resolveImage(server.imageId);
  const networkId = networking.networks[0]?.id ?? "";
  const securityGroupIds = networking.securityGroups
    .filter(({ name }) => securityGroups.includes(name))
    .map(({ id }) => id);
  const order = {
    nodeLabels: {},
    nodeTaints: [],
    ...server,
    image,
    flavor: inventory.resolveFlavor(server.flavor ?? "m1.large"),
    userData: joinScript(servers.joinToken ?? ""),
    securityGroupIds,
    nics: [keepsPort ? { port: networking.addPort({ networkId, securityGroupIds }) } : { networkId }],
    volumes: sizeGiB === undefined ? [] : [{ sizeGiB, image, boots: true, deleteOnTermination: !keepsVolume }],
  };
  return compute.boot(order, { seeding: true });
}
