import { randomUUID } from "node:crypto";
import type { Flavor, Server, ServerRequest, Servers } from "../servers.ts";
import type { Image, Inventory } from "./inventory.ts";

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

export interface Usage {
  readonly instances: number;
  readonly cores: number;
  readonly ramMiB: number;
}

/** Limits for the whole project, masters included. One that is left out is unlimited. */
export type Quota = Partial<Usage>;

export interface Faults {
  /** So many of the next servers go to ERROR. It counts down. */
  failNextServers: number;
  /** A group for which this holds when it is deleted loses its servers, but stays in DELETE_IN_PROGRESS. */
  stuckDelete?: (group: string) => boolean;
  /** Each server's boot time. `ordinal` counts from 0 within its group. */
  bootMs?: (ordinal: number, request: ServerRequest) => number;
}

/** What Nova knows of a server beyond what its hypervisor does. */
export interface Placement {
  readonly blueprint: Blueprint;
  metadata: Record<string, string>;
  readonly bootVolumeId?: string;
}

export type Launch = { readonly server: Server } | { readonly refusal: string };

const groupKey = ({ cluster, group }: Pick<GroupSpec, "cluster" | "group">): string => `${cluster}/${group}`;

/** Nova's scheduler and quota: turns a driver's request into a server, or refuses it. */
export class Compute {
  quota: Quota = {};
  zones: readonly string[] = ["nova"];
  /** The most servers that one page of a list holds. */
  pageSize = 1000;
  readonly faults: Faults = { failNextServers: 0 };
  /** Clusters that a test is setting up. Their servers boot at once, whatever the quota and the faults. */
  readonly seeding = new Set<string>();
  readonly servers: Servers;
  readonly inventory: Inventory;
  readonly #placements = new WeakMap<Server, Placement>();
  readonly #launchesByGroup = new Map<string, number>();

  constructor(servers: Servers, inventory: Inventory) {
    this.servers = servers;
    this.inventory = inventory;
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

    const { image, flavor, nodeLabels, nodeTaints } = blueprint;
    const zone = blueprint.zone ?? this.#emptiestZone(blueprint);
    const fault = seeding ? undefined : this.#takeFault();
    const request = {
      name,
      imageId: image.id,
      behaviour: image.behaviour,
      flavor,
      zone,
      nodeLabels,
      nodeTaints,
      fault,
    };
    const ordinal = this.#launchesByGroup.get(groupKey(blueprint)) ?? 0;
    this.#launchesByGroup.set(groupKey(blueprint), ordinal + 1);
    const server = this.servers.create(request, seeding ? 0 : this.faults.bootMs?.(ordinal, request));
    const bootVolumeId = blueprint.bootVolumeGiB > 0 ? randomUUID() : undefined;
    this.#placements.set(server, { blueprint, metadata: {}, bootVolumeId });
    return { server };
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
    Object.assign(this.faults, { failNextServers: 0, stuckDelete: undefined, bootMs: undefined });
    this.#launchesByGroup.clear();
  }

  #refusal({ image, flavor }: Blueprint): string | undefined {
    if (image.status !== "active") return `BadRequest: Image ${image.id} is not active. (HTTP 400)`;
    const usage = this.usage();
    const demands = [
      ["instances", "instances", 1],
      ["cores", "cores", flavor.vcpus],
      ["ram", "ramMiB", flavor.ramMiB],
    ] as const;
    for (const [name, key, requested] of demands) {
      const limit = this.quota[key];
      if (limit === undefined || usage[key] + requested <= limit) continue;
      const figures = `Requested ${requested}, but already used ${usage[key]} of ${limit} ${name}`;
      return `Forbidden: Quota exceeded for ${name}: ${figures} (HTTP 403)`;
    }
    return undefined;
  }

  #takeFault(): string | undefined {
    if (this.faults.failNextServers <= 0) return undefined;
    this.faults.failNextServers -= 1;
    return "No valid host was found. There are not enough hosts available.";
  }

  #emptiestZone({ cluster, group }: Blueprint): string {
    const siblings = this.serversOf(cluster, group).filter(({ deleting }) => !deleting);
    const load = (zone: string): number => siblings.filter((server) => server.zone === zone).length;
    return this.zones.reduce((best, zone) => (load(zone) < load(best) ? zone : best));
  }
}
