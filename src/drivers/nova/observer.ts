/**
 * Reads one cluster's Nova groups. A group exists only through its servers, and its size is the number of them that are
 * not being deleted.
 */
import { type NovaPoolScope, novaLabels } from "./stored-settings.ts";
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
import { AsyncCache } from "../../lib/async-cache.ts";
import type { Nova } from "../../clients/openstack/nova.ts";
import type { Server } from "../../clients/openstack/nova-server.ts";
import { ServerLister } from "../../clients/openstack/server-lister.ts";
import { hostOf, isNamedFor, type ServerOwnership, ownershipOf, ZONE_KEY } from "./server-metadata.ts";
import type { Neutron } from "../../clients/openstack/neutron.ts";
import type { PoolPorts } from "./ports.ts";
import { NovaQuotaReader, type NovaQuotaReading } from "./quota-usage.ts";
import type { NovaPool } from "./pool.ts";

type GroupMembership = Pick<ServerOwnership, "pool" | "group">;

interface ObserverDependencies {
  readonly nova: Nova;
  readonly cinder: Cinder;
  readonly neutron: Neutron;
  readonly ports: PoolPorts;
  readonly clusterIdentity: NovaPoolScope;
  readonly pools: ReadonlyMap<string, NovaPool>;
  readonly redact: (text: string) => string;
}

function membershipOfNode(node: Node, pools: readonly NovaPool[]): GroupMembership | undefined {
  const label = node.labels[POOL_LABEL];
  for (const { name: pool, journal } of pools) {
    const named = journal?.generations.find(({ group }) => isNamedFor(group, node.name))?.group;
    const isLabelled = label !== undefined && [pool, journal?.pool].includes(label);
    const group = named ?? (isLabelled ? (journal?.settled ?? journal?.operation?.target)?.group : undefined);
    if (group !== undefined) return { pool, group };
  }
  return undefined;
}

export class NovaObserver {
  readonly #dependencies: ObserverDependencies;
  /** By server id, the group of every member that has been seen or created. */
  readonly #memberships = new Map<string, GroupMembership>();
  /** A server counts as gone only when Nova answers 404 for its id, because a list can miss a server. */
  readonly #gone = new Set<string>();
  readonly #flavorNames = new AsyncCache<string>();
  readonly #quotas: NovaQuotaReader;
  readonly #lister: ServerLister;

  constructor(dependencies: ObserverDependencies) {
    this.#quotas = new NovaQuotaReader(dependencies, dependencies.ports);
    this.#lister = new ServerLister(dependencies.nova);
    this.#dependencies = dependencies;
  }

  recordMembership(id: string, membership: GroupMembership): void {
    this.#memberships.set(id, membership);
  }

  poolOf(id: string): string | undefined {
    return this.#memberships.get(id)?.pool;
  }

  async observe(nodes: readonly Node[]): Promise<CloudView> {
    const pools = [...this.#dependencies.pools.values()];
    const claimed = nodes.flatMap((node) => {
      if (node.serverId === undefined) return [];
      const membership = this.#memberships.get(node.serverId) ?? membershipOfNode(node, pools);
      return membership ? { ...membership, node, id: node.serverId } : [];
    });
    const [servers, compute] = await Promise.all([
      this.#read(claimed.map(({ id }) => id)),
      this.#dependencies.nova.quota(),
    ]);
    const quotas = await this.#quotas.read(compute, pools, servers);
    const assigned = this.#assignToGroups(servers);
    // A Node with a wrong server id may still run pods, so it is stale only if no server matches its name or its system
    // UUID.
    const hosts = new Set(servers.flatMap(({ id, name }) => [id, hostOf(name)]));
    const stale = claimed.filter(
      ({ id, node }) =>
        this.#gone.has(id) && !hosts.has(hostOf(node.name)) && !(node.machineId && hosts.has(node.machineId)),
    );
    const memberships = new Map([...stale, ...assigned].map(({ group, pool }) => [group, { group, pool }]));
    const groups = [...memberships.values()].map((membership) =>
      this.#asGroup(
        membership,
        assigned.flatMap(({ group, server }) => (group === membership.group ? server : [])),
        stale.flatMap(({ group, node }) => (group === membership.group ? node.name : [])),
        quotas,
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
      quota: quotas.quota,
      quotaUsageOf: quotas.quotaUsageOf,
      forPool: new Map(pools.map(({ name }) => [name, traitsOf(name)])),
    };
  }

  /** Reads afresh the servers of all groups, and leaves out those that are being deleted. */
  async activeMembers(): Promise<(GroupMembership & { readonly member: Member })[]> {
    const assigned = this.#assignToGroups(await this.#read([])).filter(({ server }) => server.status !== "deleting");
    return Promise.all(
      assigned.map(async ({ server, ...membership }) => ({ ...membership, member: await this.asMember(server) })),
    );
  }

  async asMember(server: Server): Promise<Member> {
    const { id, name, status, fault, metadata, addresses, locked } = server;
    const imageId = server.imageId ?? (await this.#dependencies.cinder.bootImage(server));
    const zone = server.zone ?? metadata[ZONE_KEY];
    return {
      id,
      name,
      status,
      imageId,
      zone,
      addresses,
      fault: fault && this.#dependencies.redact(fault),
      ...(locked && { locked }),
    };
  }

  async #read(expected: readonly string[]): Promise<Server[]> {
    const { nova, pools } = this.#dependencies;
    const adopted = [...pools.values()].flatMap((pool) => pool.adopted?.serverIds ?? []);
    const due = new Set([...expected, ...adopted, ...this.#memberships.keys()]);
    const listed = await this.#lister.list(({ id }) => due.has(id));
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

  #assignToGroups(servers: readonly Server[]): (GroupMembership & { readonly server: Server })[] {
    const { clusterIdentity, pools } = this.#dependencies;
    const adoptions = new Map(
      [...pools.values()].flatMap(
        ({ name, adopted }) =>
          adopted?.serverIds.map((id) => [id, { pool: name, group: adopted.group }] as const) ?? [],
      ),
    );
    return servers.flatMap((server) => {
      const ownership = ownershipOf(server);
      const membership = ownership
        ? ownership.cluster === clusterIdentity.cluster && ownership
        : adoptions.get(server.id);
      if (!membership) return [];
      this.#memberships.set(server.id, membership);
      return { pool: membership.pool, group: membership.group, server };
    });
  }

  #settings(name: string): GroupSettings {
    const { specs = [], adopted } = this.#dependencies.pools.get(name) ?? {};
    const role = specs[0]?.controlPlane ? "control-plane" : "worker";
    return { role, labels: novaLabels(this.#dependencies.clusterIdentity, adopted), nodeLabels: {}, taints: [] };
  }

  async #asGroup(
    { pool, group }: GroupMembership,
    servers: readonly Server[],
    staleNodes: readonly string[],
    quotas: NovaQuotaReading,
  ): Promise<Group> {
    const oldestFirst = servers.toSorted((a, b) => a.createdAt - b.createdAt || a.name.localeCompare(b.name));
    const members = await Promise.all(oldestFirst.map((server) => this.asMember(server)));
    const flavor = oldestFirst[0]?.flavorId;
    return {
      name: group,
      size: members.filter(({ status }) => status !== "deleting").length,
      status: members.some(({ status }) => status === "building" || status === "deleting") ? "changing" : "stable",
      statusReason: members.find(({ status }) => status === "failed")?.fault,
      imageId: members.find(({ imageId }) => imageId)?.imageId,
      flavorName: flavor ? await this.#flavorNames.get(flavor, () => this.#dependencies.nova.flavorName(flavor)) : "",
      settings: this.#settings(pool),
      madeFor: pool,
      controlPlane: false,
      can: EVERY_CAPABILITY,
      members,
      staleNodes,
      quotaUsage: await quotas.usageOfServers(oldestFirst),
    };
  }
}
