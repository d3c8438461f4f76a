/** Reads one cluster's Nova groups. A group is its servers: its size is how many of them are not being deleted. */
import { type Home, novaLabels } from "../../engine/model/nova-pool.ts";
import { POOL_LABEL } from "../../engine/model/node-state.ts";
import {
  type CloudView,
  EVERY_CAPABILITY,
  type Group,
  type GroupSettings,
  type Member,
} from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { Cinder } from "../../clients/openstack/cinder.ts";
import { Memo } from "../../lib/async-cache.ts";
import type { Nova } from "../../clients/openstack/nova.ts";
import type { Server } from "../../clients/openstack/nova-server.ts";
import { hostOf, isNamedFor, type Marks, marksOf, ZONE_KEY } from "./server-metadata.ts";
import type { NovaPool } from "./pool.ts";

type Seat = Pick<Marks, "pool" | "group">;

interface Sources {
  readonly nova: Nova;
  readonly cinder: Cinder;
  readonly home: Home;
  readonly pools: ReadonlyMap<string, NovaPool>;
  readonly redact: (text: string) => string;
}

function seatOfNode(node: Node, pools: readonly NovaPool[]): Seat | undefined {
  for (const { name: pool, journal } of pools) {
    const named = journal?.generations.find(({ group }) => isNamedFor(group, node.name))?.group;
    const isLabelled = [pool, journal?.pool].includes(node.labels[POOL_LABEL] ?? "");
    const group = named ?? (isLabelled ? (journal?.settled ?? journal?.operation?.target)?.group : undefined);
    if (group !== undefined) return { pool, group };
  }
  return undefined;
}

export class Observer {
  readonly #sources: Sources;
  /** By server id, for every member that has been seen or made. */
  readonly #seats = new Map<string, Seat>();
  /** Only Nova's word on that very id counts, as a list can miss a server. */
  readonly #gone = new Set<string>();
  readonly #flavorNames = new Memo<string>();

  constructor(sources: Sources) {
    this.#sources = sources;
  }

  note(id: string, seat: Seat): void {
    this.#seats.set(id, seat);
  }

  poolOf(id: string): string | undefined {
    return this.#seats.get(id)?.pool;
  }

  async observe(nodes: readonly Node[]): Promise<CloudView> {
    const pools = [...this.#sources.pools.values()];
    const claimed = nodes.flatMap((node) => {
      const seat = this.#seats.get(node.serverId ?? "") ?? seatOfNode(node, pools);
      return seat && node.serverId !== undefined ? { ...seat, node, id: node.serverId } : [];
    });
    const [servers, quota] = await Promise.all([this.#read(claimed.map(({ id }) => id)), this.#sources.nova.quota()]);
    const seated = this.#seat(servers);
    // A server whose Node gives a wrong id still runs pods.
    const hosts = new Set(servers.flatMap(({ id, name }) => [id, hostOf(name)]));
    const stale = claimed.filter(
      ({ id, node }) => this.#gone.has(id) && !hosts.has(hostOf(node.name)) && !hosts.has(node.machineId ?? ""),
    );
    const seats = new Map([...stale, ...seated].map(({ group, pool }) => [group, { group, pool }]));
    const groups = [...seats.values()].map((seat) =>
      this.#asGroup(
        seat,
        seated.flatMap(({ group, server }) => (group === seat.group ? server : [])),
        stale.flatMap(({ group, node }) => (group === seat.group ? node.name : [])),
      ),
    );
    const traitsOf = (pool: string): Pick<CloudView, "defaults" | "forcedImageId" | "unavailable"> => ({
      defaults: { settings: this.#settings(pool), can: EVERY_CAPABILITY },
      forcedImageId: undefined,
      unavailable: undefined,
    });
    return {
      ...traitsOf(""),
      groups: new Map((await Promise.all(groups)).map((group) => [group.name, group])),
      serverIds: new Set(servers.map(({ id }) => id)),
      quota,
      forPool: new Map(pools.map(({ name }) => [name, traitsOf(name)])),
    };
  }

  /** A fresh read of the servers of all groups that are not being deleted. */
  async standing(): Promise<(Seat & { readonly member: Member })[]> {
    const seated = this.#seat(await this.#read([])).filter(({ server }) => server.status !== "deleting");
    return Promise.all(seated.map(async ({ server, ...seat }) => ({ ...seat, member: await this.asMember(server) })));
  }

  async asMember(server: Server): Promise<Member> {
    const { id, name, status, fault, metadata, addresses } = server;
    const imageId = server.imageId ?? (await this.#sources.cinder.bootImage(server));
    const zone = server.zone ?? metadata[ZONE_KEY];
    return { id, name, status, imageId, zone, addresses, fault: fault && this.#sources.redact(fault) };
  }

  async #read(expected: readonly string[]): Promise<Server[]> {
    const { nova, pools } = this.#sources;
    const adopted = [...pools.values()].flatMap((pool) => pool.adopted?.serverIds ?? []);
    const due = new Set([...expected, ...adopted, ...this.#seats.keys()]);
    const listed = await nova.servers();
    for (const { id } of listed) {
      due.delete(id);
      this.#gone.delete(id);
    }
    const missed = [...due.difference(this.#gone)].map(async (id) => {
      const server = await nova.server(id);
      if (!server) this.#gone.add(id);
      return server ?? [];
    });
    return [...listed, ...(await Promise.all(missed)).flat()];
  }

  #seat(servers: readonly Server[]): (Seat & { readonly server: Server })[] {
    const { home, pools } = this.#sources;
    const adoptions = new Map(
      [...pools.values()].flatMap(
        ({ name, adopted }) =>
          adopted?.serverIds.map((id) => [id, { pool: name, group: adopted.group }] as const) ?? [],
      ),
    );
    return servers.flatMap((server) => {
      const marks = marksOf(server);
      const seat = marks ? marks.cluster === home.cluster && marks : adoptions.get(server.id);
      if (!seat) return [];
      this.#seats.set(server.id, seat);
      return { pool: seat.pool, group: seat.group, server };
    });
  }

  #settings(name: string): GroupSettings {
    const { specs = [], adopted } = this.#sources.pools.get(name) ?? {};
    const role = specs[0]?.controlPlane ? "control-plane" : "worker";
    return { role, labels: novaLabels(this.#sources.home, adopted), nodeLabels: {}, taints: [] };
  }

  async #asGroup({ pool, group }: Seat, servers: readonly Server[], staleNodes: readonly string[]): Promise<Group> {
    const oldestFirst = servers.toSorted((a, b) => a.createdAt - b.createdAt || a.name.localeCompare(b.name));
    const members = await Promise.all(oldestFirst.map((server) => this.asMember(server)));
    const flavor = oldestFirst[0]?.flavorId;
    return {
      name: group,
      size: members.filter(({ status }) => status !== "deleting").length,
      status: members.some(({ status }) => status === "building" || status === "deleting") ? "changing" : "stable",
      statusReason: members.find(({ status }) => status === "failed")?.fault,
      imageId: members.find(({ imageId }) => imageId)?.imageId,
      flavorName: flavor ? await this.#flavorNames.get(flavor, () => this.#sources.nova.flavorName(flavor)) : "",
      settings: this.#settings(pool),
      madeFor: pool,
      controlPlane: false,
      can: EVERY_CAPABILITY,
      members,
      staleNodes,
    };
  }
}
