import { randomUUID } from "node:crypto";
import type { Flavor, Server, ServerRequest, Servers } from "../servers.ts";
import { Refusal } from "./http.ts";
import { imageRefusal } from "./image-fit.ts";
import type { Image, Inventory } from "./inventory.ts";
import { Networking, type Port } from "./network.ts";
import { overQuota, overVolumeQuota, type Quota, type Usage } from "./quota.ts";
import { DEFAULT_VOLUME_TYPE, type VolumeRequest, Volumes } from "./volumes.ts";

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
  /** Above 0, each server has a second volume. */
  readonly dockerVolumeGiB?: number;
}

export interface Blueprint extends Omit<GroupSpec, "image" | "flavor"> {
  readonly image: Image;
  readonly flavor: Flavor;
  readonly serverGroupId?: string;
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

export interface Lock {
  /** A member can undo only a lock of the owner's. */
  readonly by: "owner" | "admin";
  readonly reason?: string;
}

/** What Nova knows of a server beyond what its hypervisor does. */
export interface Placement extends Order {
  metadata: Record<string, string>;
  lock?: Lock;
  readonly volumeBacked: boolean;
  readonly listedFrom: number;
}

export const NO_HOST = "No valid host was found. There are not enough hosts available.";
/** Nova logs why a build failed on each host, and tells the member only this. */
const FAILED_ON_EVERY_HOST =
  "Exceeded maximum number of retries. Exhausted all hosts available for retrying build failures for instance";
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
  /** Oldest first, the deleted ones included. */
  serverIdsEver: string[] = [];
  readonly #placements = new WeakMap<Server, Placement>();
  readonly #launchesByGroup = new Map<string, number>();

  constructor(servers: Servers, inventory: Inventory) {
    this.servers = servers;
    this.inventory = inventory;
    servers.on("requested", ({ id }) => this.serverIdsEver.push(id));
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

  /** As Magnum's backends do it: they make the volumes and the port themselves, before they ask for the server. */
  launch(name: string, blueprint: Blueprint): Launch {
    const {
      image,
      flavor,
      nodeLabels,
      nodeTaints,
      zone,
      serverGroupId,
      bootVolumeGiB,
      dockerVolumeGiB = 0,
    } = blueprint;
    const volumes = [
      { sizeGiB: bootVolumeGiB, image, boots: true },
      { sizeGiB: dockerVolumeGiB, boots: false },
    ]
      .filter(({ sizeGiB }) => sizeGiB > 0)
      .map((volume) => ({ ...volume, type: DEFAULT_VOLUME_TYPE, deleteOnTermination: true }));
    const nics = this.networking.networks.slice(0, 1).map(({ id }) => ({ networkId: id }));
    const placing = { zone: zone ?? undefined, serverGroupId, blueprint };
    const order = { name, image, flavor, nodeLabels, nodeTaints, volumes, nics, ...placing };
    const seeding = this.seeding.has(blueprint.cluster);
    const refusal = seeding ? undefined : this.#launchRefusal(order);
    return refusal === undefined ? { server: this.boot(order, { seeding }) } : { refusal };
  }

  /** Why Nova's API refuses so many servers of this kind, if it does. */
  refusal({ image, flavor, volumes, nics = [], serverGroupId }: Order, count = 1): Refusal | undefined {
    const { ports = Infinity, serverGroupMembers = Infinity } = this.quota;
    const newPorts = count * nics.filter((nic) => "networkId" in nic).length;
    const used = this.networking.ports.length;
    if (newPorts > 0 && used + newPorts > ports) {
      const overAlready = `The number of defined ports: ${used} is over the limit: ${ports}`;
      return new Refusal(403, used > ports ? overAlready : "Maximum number of ports exceeded");
    }
    const unfit = imageRefusal(image, flavor, volumes.find(({ boots }) => boots)?.sizeGiB);
    if (unfit) return unfit;
    const reason = overQuota(this.quota, this.usage(), flavor, count);
    if (reason !== undefined) return new Refusal(403, reason);
    if (serverGroupId === undefined || this.membersOf(serverGroupId).length + count <= serverGroupMembers)
      return undefined;
    return new Refusal(403, "Quota exceeded, too many servers in group");
  }

  /** A server that finds no host or no volume goes to ERROR, and has neither ports nor volumes. */
  boot(order: Order, { seeding = false } = {}): Server {
    const { name, image, flavor, nodeLabels, nodeTaints, userData, withoutProviderId = !this.providerIds } = order;
    const zone = order.zone ?? this.#emptiestZone(order);
    const id = randomUUID();
    const fault = seeding ? undefined : this.#faultOf(order, { id, zone });
    const ports = fault === undefined ? this.#portsFor(order) : [];
    const disk = { imageId: image.id, behaviour: image.behaviour, userData };
    const request = {
      id,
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

  /** Unlike `addServerGroup`, this keeps to the quota. */
  createServerGroup(name: string, policy: ServerGroup["policy"]): string {
    if (this.serverGroups.size < (this.quota.serverGroups ?? Infinity)) return this.addServerGroup(name, policy);
    throw new Refusal(403, "Quota exceeded, too many server groups.");
  }

  /** The group that Magnum's backends make for a node group, with the policy that they default to. */
  createServerGroupFor({ cluster }: GroupSpec, name: string): string {
    const policy = "soft-anti-affinity";
    return this.seeding.has(cluster) ? this.addServerGroup(name, policy) : this.createServerGroup(name, policy);
  }

  isLocked(server: Server): boolean {
    return this.placement(server)?.lock !== undefined;
  }

  setLock(server: Server, lock: Lock | undefined): void {
    Object.assign(this.placement(server) ?? {}, { lock });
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
    this.serverIdsEver = [];
    this.volumes.all = [];
    this.serverGroups.clear();
    this.keyPairs.clear();
    this.keyPairs.set(...KEY_PAIR);
  }

  #launchRefusal(order: Order): string | undefined {
    const { image, flavor, volumes, serverGroupId } = order;
    if (serverGroupId && !this.serverGroups.has(serverGroupId))
      return `BadRequest: Instance group ${serverGroupId} could not be found. (HTTP 400)`;
    if (!this.inventory.findImage(image.id)) return "BadRequest: Can not find requested image (HTTP 400)";
    if (!this.inventory.flavors.includes(flavor))
      return `BadRequest: Flavor ${flavor.id} could not be found. (HTTP 400)`;
    const noVolume = overVolumeQuota(this.quota, this.volumes.all, volumes);
    if (noVolume !== undefined) return `OverLimit: ${noVolume} (HTTP 413)`;
    const refusal = this.refusal(order);
    return (
      refusal && `${refusal.status === 403 ? "Forbidden" : "BadRequest"}: ${refusal.message} (HTTP ${refusal.status})`
    );
  }

  #faultOf(
    { serverGroupId = "", volumes, nics = [], securityGroupIds = [] }: Order,
    { id, zone }: Pick<Server, "id" | "zone">,
  ): string | undefined {
    if (this.takeFault("failNextServers")) return NO_HOST;
    const neighbours = this.membersOf(serverGroupId).filter(
      (other) => other.zone === zone && other.fault === undefined,
    );
    const keepsApart = this.serverGroups.get(serverGroupId)?.policy === "anti-affinity";
    if (keepsApart && neighbours.length >= this.hostsPerZone) return NO_HOST;
    // Nova looks at the network even where it is given a port.
    const isUnfiltered = (nic: Nic): boolean =>
      !this.networking.hasPortSecurity(("port" in nic ? nic.port : nic).networkId);
    if (securityGroupIds.length > 0 && nics.some(isUnfiltered)) return `${FAILED_ON_EVERY_HOST} ${id}.`;
    const noVolume = overVolumeQuota(this.quota, this.volumes.all, volumes);
    return noVolume && `Build of instance ${id} aborted: ${noVolume}`;
  }

  #portsFor({ nics = [], securityGroupIds = [] }: Order): Port[] {
    const groups = securityGroupIds.length > 0 && { securityGroupIds };
    return nics.map((nic) => ("port" in nic ? nic.port : this.networking.addPort({ ...nic, ...groups }, true)));
  }

  #emptiestZone(order: Order): string {
    const isSibling = (server: Server): boolean => groupKey(this.placement(server) ?? {}) === groupKey(order);
    const siblings = this.servers.list().filter((server) => !server.deleting && isSibling(server));
    const load = (zone: string): number => siblings.filter((server) => server.zone === zone).length;
    return this.zones.reduce((best, zone) => (load(zone) < load(best) ? zone : best));
  }
}
