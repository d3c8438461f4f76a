import { randomUUID } from "node:crypto";
import type { Flavor, Server, ServerRequest, Servers } from "../servers.ts";
import type { Image, Inventory } from "./inventory.ts";
import { Networking, type Port } from "./network.ts";
import { overQuota, type Quota, type Usage } from "./quota.ts";
import { totalGiB, type VolumeRequest, Volumes } from "./volumes.ts";

/** A node group's servers, as its Magnum driver describes them. */
export interface GroupSpec extends Pick<ServerRequest, "nodeLabels" | "nodeTaints"> {
  readonly cluster: string;
  readonly group: string;
  /** A name or an id, as is `flavor`. */
  readonly image: string;
  readonly flavor: string;
  readonly zone: string | null;
  /** Above 0, the servers boot from a volume. */
  readonly bootVolumeGiB: number;
}

export interface Blueprint extends Omit<GroupSpec, "image" | "flavor"> {
  readonly image: Image;
  readonly flavor: Flavor;
}

export interface Faults {
  /** This many of the next servers go to ERROR. Each failure lowers the number. */
  failNextServers: number;
  /** This many of the next create requests make their servers and then drop the connection. */
  loseCreateReplies: number;
  /** This many of the next create requests drop the connection without making a server. */
  loseCreateRequests: number;
  /** A server made from now on is missing from Nova's lists for this long. */
  listDelayMs: number;
  /** A group for which this holds when it is deleted loses its servers, but stays in DELETE_IN_PROGRESS. */
  stuckDelete?: (group: string) => boolean;
  /** Each server's boot time. `ordinal` counts from 0 within its group. */
  bootMs?: (ordinal: number, request: ServerRequest) => number;
}

const NO_FAULTS: Faults = {
  failNextServers: 0,
  loseCreateReplies: 0,
  loseCreateRequests: 0,
  listDelayMs: 0,
  stuckDelete: undefined,
  bootMs: undefined,
};

export const POLICIES = ["affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"] as const;

export interface ServerGroup {
  readonly id: string;
  readonly name: string;
  readonly policy: (typeof POLICIES)[number];
}

export type Nic = { readonly networkId: string } | { readonly port: Port };

/** A request for one server that Nova has accepted. */
export interface Order extends Pick<
  ServerRequest,
  "name" | "flavor" | "nodeLabels" | "nodeTaints" | "userData" | "withoutProviderId"
> {
  readonly image: Image;
  readonly zone?: string;
  /** Only Magnum's servers have one. */
  readonly blueprint?: Blueprint;
  readonly volumes: readonly VolumeRequest[];
  readonly nics?: readonly Nic[];
  /** For the ports that Nova makes. With none, they get "default". */
  readonly securityGroupIds?: readonly string[];
  readonly metadata?: Readonly<Record<string, string>>;
  readonly tags?: readonly string[];
  readonly keyName?: string;
  readonly serverGroupId?: string;
  readonly configDrive?: boolean;
  readonly reservationId?: string;
}

/** What Nova knows of a server beyond what its hypervisor does. */
export interface Placement extends Order {
  metadata: Record<string, string>;
  readonly volumeBacked: boolean;
  readonly listedFrom: number;
}

const NO_HOST = "No valid host was found. There are not enough hosts available.";
const KEY_PAIR = ["ops", "ssh-ed25519 AAAA ops"] as const;

export type Launch = { readonly server: Server } | { readonly refusal: string };

const groupKey = ({ blueprint }: Partial<Order>): string =>
  blueprint ? `${blueprint.cluster}/${blueprint.group}` : "";

/** Nova's scheduler and quota: turns a driver's request into a server, or refuses it. */
export class Compute {
  quota: Quota = {};
  zones: readonly string[] = ["nova"];
  /** A server group with hard anti-affinity holds no more servers than this in one zone. */
  hostsPerZone = Infinity;
  /** False for a cluster with no cloud controller. */
  providerIds = true;
  /** The most servers that one page of a list holds. */
  pageSize = 1000;
  readonly faults: Faults = { ...NO_FAULTS };
  /** Clusters that a test is setting up. Their servers boot at once, whatever the quota and the faults. */
  readonly seeding = new Set<string>();
  readonly servers: Servers;
  readonly inventory: Inventory;
  readonly networking = new Networking();
  readonly volumes = new Volumes();
  readonly serverGroups = new Map<string, ServerGroup>();
  /** Public keys by name. */
  readonly keyPairs = new Map<string, string>([KEY_PAIR]);
  readonly #placements = new WeakMap<Server, Placement>();
  readonly #launchesByGroup = new Map<string, number>();

  constructor(servers: Servers, inventory: Inventory) {
    this.servers = servers;
    this.inventory = inventory;
    servers.on("removed", ({ id }) => {
      this.networking.release(id);
      this.volumes.release(id);
    });
  }

  /** Throws if the image or the flavor does not exist. */
  resolve(spec: GroupSpec): Blueprint {
    const image = this.inventory.resolveImage(spec.image);
    return { ...spec, image, flavor: this.inventory.resolveFlavor(spec.flavor) };
  }

  launch(name: string, blueprint: Blueprint): Launch {
    const seeding = this.seeding.has(blueprint.cluster);
    const refusal = seeding ? undefined : this.#refusal(blueprint);
    if (refusal !== undefined) return { refusal };

    const { image, flavor, nodeLabels, nodeTaints, zone, bootVolumeGiB: sizeGiB } = blueprint;
    const volumes = sizeGiB > 0 ? [{ sizeGiB, image, boots: true, deleteOnTermination: true }] : [];
    const order = { name, image, flavor, nodeLabels, nodeTaints, zone: zone ?? undefined, blueprint, volumes };
    return { server: this.boot(order, { seeding }) };
  }

  /** A server that finds no host or no volume goes to ERROR, and has neither ports nor volumes. */
  boot(order: Order, { seeding = false } = {}): Server {
    const { name, image, flavor, nodeLabels, nodeTaints, userData, withoutProviderId = !this.providerIds } = order;
    const zone = order.zone ?? this.#emptiestZone(order);
    const fault = seeding ? undefined : this.#faultOf(order, zone);
    const ports = fault === undefined ? this.#portsFor(order) : [];
    const disk = { imageId: image.id, behaviour: image.behaviour, userData };
    const request = {
      name,
      ...disk,
      flavor,
      zone,
      nodeLabels,
      nodeTaints,
      withoutProviderId,
      fault,
      address: ports[0]?.address,
    };
    const ordinal = this.#launchesByGroup.get(groupKey(order)) ?? 0;
    this.#launchesByGroup.set(groupKey(order), ordinal + 1);
    const server = this.servers.create(request, seeding ? 0 : this.faults.bootMs?.(ordinal, request));
    for (const port of ports) port.serverId = server.id;
    if (fault === undefined) for (const volume of order.volumes) this.volumes.add(volume, server);
    this.#placements.set(server, {
      ...order,
      metadata: { ...order.metadata },
      volumeBacked: order.volumes.some(({ boots }) => boots),
      listedFrom: Date.now() + this.faults.listDelayMs,
    });
    return server;
  }

  /** Uses up one occurrence of a fault, and returns whether one was left. */
  takeFault(name: "failNextServers" | "loseCreateReplies" | "loseCreateRequests"): boolean {
    if (this.faults[name] <= 0) return false;
    this.faults[name] -= 1;
    return true;
  }

  addServerGroup(name: string, policy: ServerGroup["policy"]): string {
    const id = randomUUID();
    this.serverGroups.set(id, { id, name, policy });
    return id;
  }

  membersOf(serverGroupId: string): Server[] {
    return this.servers.list().filter((server) => this.placement(server)?.serverGroupId === serverGroupId);
  }

  /** The volumes and ports that no server has. */
  unattached(): string[] {
    const named = (kind: string, all: readonly { id: string; serverId?: string }[]): string[] =>
      all.filter(({ serverId }) => serverId === undefined).map(({ id }) => `${kind} ${id}`);
    return [...named("volume", this.volumes.all), ...named("port", this.networking.ports)];
  }

  placement(server: Server): Placement | undefined {
    return this.#placements.get(server);
  }

  exists(server: Server | undefined): server is Server {
    return server !== undefined && this.servers.get(server.id) !== undefined;
  }

  /** The servers of a cluster, or of one of its groups. */
  serversOf(cluster: string, group?: string): Server[] {
    return this.servers.list().filter((server) => {
      const owner = this.placement(server)?.blueprint;
      return owner?.cluster === cluster && (group === undefined || owner.group === group);
    });
  }

  /** A server counts until it is gone, in ERROR too. */
  usage(): Usage {
    const flavors = this.servers.list().map(({ flavor }) => flavor);
    return {
      instances: flavors.length,
      cores: flavors.reduce((sum, { vcpus }) => sum + vcpus, 0),
      ramMiB: flavors.reduce((sum, { ramMiB }) => sum + ramMiB, 0),
    };
  }

  reset(): void {
    this.quota = {};
    this.zones = ["nova"];
    this.pageSize = 1000;
    this.hostsPerZone = Infinity;
    this.providerIds = true;
    Object.assign(this.faults, NO_FAULTS);
    this.#launchesByGroup.clear();
    this.networking.reset();
    this.volumes.all = [];
    this.serverGroups.clear();
    this.keyPairs.clear();
    this.keyPairs.set(...KEY_PAIR);
  }

  #refusal({ image, flavor }: Blueprint): string | undefined {
    if (image.status !== "active") return `BadRequest: Image ${image.id} is not active. (HTTP 400)`;
    const reason = overQuota(this.quota, this.usage(), flavor);
    return reason && `Forbidden: ${reason} (HTTP 403)`;
  }

  #faultOf({ serverGroupId = "", volumes }: Order, zone: string): string | undefined {
    if (this.takeFault("failNextServers")) return NO_HOST;
    const neighbours = this.membersOf(serverGroupId).filter(
      (other) => other.zone === zone && other.fault === undefined,
    );
    const keepsApart = this.serverGroups.get(serverGroupId)?.policy === "anti-affinity";
    if (keepsApart && neighbours.length >= this.hostsPerZone) return NO_HOST;
    const all = [...this.volumes.all, ...volumes];
    const fits = all.length <= (this.quota.volumes ?? Infinity) && totalGiB(all) <= (this.quota.volumeGiB ?? Infinity);
    return fits || volumes.length === 0 ? undefined : "Build of instance aborted: VolumeLimitExceeded (HTTP 413)";
  }

  #portsFor({ nics = [], securityGroupIds: given = [] }: Order): Port[] {
    const securityGroupIds = given.length > 0 ? given : this.networking.defaultGroupIds;
    return nics.map((nic) => ("port" in nic ? nic.port : this.networking.addPort({ ...nic, securityGroupIds }, true)));
  }

  #emptiestZone(order: Order): string {
    const isSibling = (server: Server): boolean => groupKey(this.placement(server) ?? {}) === groupKey(order);
    const siblings = this.servers.list().filter((server) => !server.deleting && isSibling(server));
    const load = (zone: string): number => siblings.filter((server) => server.zone === zone).length;
    return this.zones.reduce((best, zone) => (load(zone) < load(best) ? zone : best));
  }
}
