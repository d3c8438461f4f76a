import { transientError, RolloutError } from "../../lib/errors.ts";
import type { GroupCapabilities, CloudView, Flavor, Group, GroupSettings, Member, SizeRange } from "../model/cloud.ts";
import type { Node } from "../model/cluster.ts";
import type { GroupRequest } from "../ports.ts";
import { NODE_GROUP_LABEL } from "../../lib/well-known-labels.ts";
import type { NodeTemplate, Server, Servers } from "./servers.ts";
import { ZONE_LABEL } from "../../lib/well-known-labels.ts";
import type { SimulationEnv } from "./store.ts";

/** Describes how the simulated driver acts. Any field may be changed at any time. */
export interface CloudBehaviour {
  /** The capabilities of the groups that are created from now on. */
  can: GroupCapabilities;
  defaultSettings: GroupSettings;
  forcedImageId: string | undefined;
  unavailable: string | undefined;
  rebuildBlockedReason?: string | undefined;
  naming?: CloudView["defaults"]["naming"];
  quotaUsageOf?: CloudView["quotaUsageOf"];
  /** New servers are spread over these zones in turn. */
  zones: readonly string[];
  /** A group's node labels and taints are set at registration. */
  registersLabels: boolean;
  /** The driver can tell a slot that has lost its server from one that is still to be filled. */
  knowsVacancies: boolean;
  /** `index` counts the servers that the group has booted. */
  nodeTemplate: (group: Pick<GroupRecord, "name" | "flavor" | "madeFor">, index: number) => NodeTemplate;
}

export const DEFAULT_CLOUD: Readonly<CloudBehaviour> = {
  can: { resize: true, removeByName: true, reachZero: true, delete: true },
  defaultSettings: { role: "worker", labels: {}, nodeLabels: {}, taints: [] },
  forcedImageId: undefined,
  unavailable: undefined,
  zones: [],
  registersLabels: true,
  knowsVacancies: false,
  nodeTemplate: () => ({}),
};

export interface GroupRecord extends Pick<
  Group,
  "name" | "imageId" | "settings" | "madeFor" | "controlPlane" | "quotaUsage"
> {
  readonly flavor: Flavor;
  readonly serverIds: Set<string>;
  can: GroupCapabilities;
  size: number;
  range?: SizeRange | undefined;
  minSize?: number | undefined;
  deleting: boolean;
  failure: string | undefined;
}

const isStaying = ({ status }: Member): boolean => status !== "deleting";
export const asMember = ({ id, name, status, imageId, fault, locked }: Member): Member => ({
  id,
  name,
  status,
  imageId,
  fault,
  ...(locked && { locked }),
});

/** Simulates node groups. Like Heat, it replaces a missing server only when it is asked to retry. */
export class Cloud {
  readonly traits: CloudBehaviour;
  readonly groups = new Map<string, GroupRecord>();
  readonly #env: SimulationEnv;
  readonly #servers: Servers;
  /** By group name, the index of the next server. It outlives the group, so that no server's name is used twice. */
  readonly #nextIndex = new Map<string, number>();
  /** By Node name, the group of each Node that existed before the simulation began. */
  readonly #groupOfNode = new Map<string, string>();

  constructor(env: SimulationEnv, servers: Servers, traits: Partial<CloudBehaviour> = {}) {
    this.traits = { ...DEFAULT_CLOUD, ...traits };
    this.#env = env;
    this.#servers = servers;
    servers.onChange.push((server, previous, removed) => {
      const record = this.groups.get(server.group);
      if (!record) return;
      if (removed) record.serverIds.delete(server.id);
      else record.serverIds.add(server.id);
      if (server.status === "failed" && previous?.status === "building") record.failure = server.fault;
      this.dropIfEmpty(record);
    });
  }

  /** Adds a group that already exists. Its Nodes must be in the store. */
  adopt(group: Group, flavor: Flavor): void {
    const { name, size, imageId, settings, madeFor, controlPlane, can, quotaUsage } = group;
    const state = { deleting: group.status === "deleting", failure: group.statusReason, serverIds: new Set<string>() };
    this.groups.set(name, { name, size, imageId, settings, madeFor, controlPlane, can, flavor, quotaUsage, ...state });
    for (const member of group.members) {
      const node = this.#env.store.index.nodeOfServer(member.id);
      const nodeName = node?.name ?? member.name;
      this.#groupOfNode.set(nodeName, name);
      this.#servers.adopt({
        ...member,
        group: name,
        flavor,
        zone: node?.labels[ZONE_LABEL],
        nodeName,
        quotaAmounts: quotaUsage?.perServer,
      });
    }
    for (const nodeName of group.staleNodes) this.#groupOfNode.set(nodeName, name);
  }

  serversOf(group: string): Server[] {
    return [...(this.groups.get(group)?.serverIds ?? [])].flatMap((id) => this.#servers.all.get(id) ?? []);
  }

  observe(nodes: readonly Node[]): CloudView {
    const { can, defaultSettings: settings, forcedImageId, unavailable, quotaUsageOf } = this.traits;
    const stale = Map.groupBy(
      nodes.filter(({ serverId }) => serverId !== undefined && !this.#servers.all.has(serverId)),
      ({ name, labels }) => this.#groupOfNode.get(name) ?? labels[NODE_GROUP_LABEL],
    );
    const groups = new Map<string, Group>();
    for (const record of this.groups.values()) {
      const { name, size, imageId, madeFor, controlPlane } = record;
      const servers = this.serversOf(name);
      groups.set(name, {
        name,
        size,
        imageId,
        madeFor,
        controlPlane,
        can: record.can,
        range: record.range,
        minSize: record.minSize,
        rebuildBlockedReason: this.traits.rebuildBlockedReason,
        missingServers: this.#vacanciesIn(record),
        settings: record.settings,
        quotaUsage: record.quotaUsage,
        flavorName: record.flavor.name,
        status: statusOf(record, servers),
        statusReason: record.failure,
        members: servers.map(asMember),
        staleNodes: stale.get(name)?.map((node) => node.name) ?? [],
      });
    }
    const { all, quota } = this.#servers;
    return {
      groups,
      serverIds: new Set(all.keys()),
      quota,
      quotaUsageOf,
      defaults: { settings, can, naming: this.traits.naming },
      forcedImageId,
      unavailable,
    };
  }

  /** `own` sets the fields that a request cannot, to simulate a group that somebody else created. */
  create(request: Omit<GroupRequest, "template"> & Partial<GroupRequest>, own: Partial<GroupRecord> = {}): void {
    const { name, pool, size, imageId, flavor, settings, template } = request;
    this.#requireAvailable();
    const known = this.groups.get(name);
    if (known && known.madeFor !== pool) {
      throw new RolloutError(
        "OwnershipConflict",
        `Node group ${name} exists, and was not made for pool ${pool}. Rename the pool.`,
      );
    }
    if (known?.deleting)
      throw transientError("ServerDeleting", `An earlier node group ${name} is still being deleted.`);
    if (known) return;
    const quotaUsage = template && this.traits.quotaUsageOf?.({ pool, template, settings });
    if (!this.#servers.hasQuotaFor(quotaUsage?.perGroup))
      throw new RolloutError("QuotaExceeded", `The quota has no room for node group ${name}.`);
    this.#servers.takeQuota(quotaUsage?.perGroup, 1);
    const state = {
      deleting: false,
      failure: undefined,
      serverIds: new Set<string>(),
      can: this.traits.can,
      quotaUsage,
    };
    const record = { name, size, imageId, flavor, settings, madeFor: pool, controlPlane: false, ...state, ...own };
    this.groups.set(name, record);
    this.#boot(record, size);
  }

  grow(name: string, size: number): void {
    const record = this.#resizable(name, size);
    const added = size - record.size;
    if (added <= 0) return;
    record.size = size;
    this.#boot(record, added);
  }

  remove(given: Group, members: readonly Member[]): void {
    const leaving = new Set(members.map(({ id }) => id));
    if (leaving.size === 0) return;
    const record = this.#resizable(given.name, given.size - leaving.size);
    const present = this.serversOf(given.name).filter(isStaying);
    const vacant = this.#vacanciesIn(record) ?? 0;
    const blockedReason = shrinkBlockedReason(
      { ...given, size: given.size - vacant },
      record.size - vacant,
      new Set(present.map(({ id }) => id)),
      leaving,
    );
    if (blockedReason)
      throw transientError("ConcurrentChange", `Node group ${given.name} was not shrunk, because ${blockedReason}.`);
    record.size -= leaving.size + vacant;
    record.minSize &&= Math.min(record.minSize, record.size);
    if (vacant > 0) record.failure = undefined;
    // A driver that ignores names may pick any servers, so this one picks the wrong ones first.
    const rank = ({ id }: Server): number => Number(leaving.has(id) !== record.can.removeByName);
    for (const { id } of present.sort((a, b) => rank(a) - rank(b)).slice(0, leaving.size)) this.#servers.remove(id);
  }

  empty(name: string): void {
    if (this.groups.get(name)?.deleting !== false) return;
    this.#clear(this.#resizable(name, 0));
  }

  delete(name: string): void {
    const record = this.groups.get(name);
    if (!record || record.deleting) return;
    this.#requireAvailable();
    if (!record.can.delete) throw new RolloutError("UnsupportedByDriver", `Node group ${name} cannot be deleted.`);
    record.deleting = true;
    this.#clear(record);
    this.#env.clock.schedule(this.#env.timing.removeMs, () => this.dropIfEmpty(record));
  }

  retry(given: Group, failed: readonly Member[]): void {
    const record = this.#resizable(given.name, given.size);
    if (record.size !== given.size)
      throw transientError("ConcurrentChange", `Node group ${given.name} was not retried: its size has changed.`);
    for (const { id, name, status } of failed) {
      const server = this.#servers.all.get(id);
      if (!server) continue;
      if (![status, "failed", "deleting"].includes(server.status)) {
        throw transientError(
          "ConcurrentChange",
          `Server ${name} was not discarded, because it is now ${server.status}.`,
        );
      }
      this.#servers.discard(id);
    }
    this.fill(record.name);
  }

  setRange(name: string, range: SizeRange | undefined): void {
    const record = this.groups.get(name);
    if (record && range?.max === Infinity) record.minSize = range.min;
    else if (record) record.range = range;
  }

  /** Boots the servers that a group lacks. */
  fill(name: string): void {
    const record = this.groups.get(name);
    if (!record) return;
    record.failure = undefined;
    this.#boot(record, record.size - this.serversOf(name).filter(isStaying).length);
  }

  #vacanciesIn({ name, size }: GroupRecord): number | undefined {
    if (!this.traits.knowsVacancies) return undefined;
    return size - this.serversOf(name).filter(isStaying).length;
  }

  #clear(record: GroupRecord): void {
    record.size = 0;
    record.minSize &&= 0;
    record.failure = undefined;
    for (const id of [...record.serverIds]) this.#servers.remove(id);
  }

  protected dropIfEmpty(record: GroupRecord): void {
    const isDue = record.deleting && record.serverIds.size === 0;
    if (!isDue || this.groups.get(record.name) !== record) return;
    this.groups.delete(record.name);
    this.#servers.takeQuota(record.quotaUsage?.perGroup, -1);
  }

  #requireAvailable(): void {
    const { unavailable } = this.traits;
    if (unavailable !== undefined)
      throw transientError("CloudOperationPending", `The cloud takes no changes while ${unavailable}.`);
  }

  #resizable(name: string, size: number): GroupRecord {
    this.#requireAvailable();
    const record = this.groups.get(name);
    if (!record || record.deleting) throw transientError("ConcurrentChange", `Node group ${name} no longer exists.`);
    if (record.can.resize && (size > 0 || record.can.reachZero)) return record;
    throw new RolloutError("UnsupportedByDriver", `Node group ${name} cannot be resized to ${size}.`);
  }

  #boot(record: GroupRecord, count: number): void {
    const { name: group, flavor } = record;
    const { zones, forcedImageId, registersLabels, nodeTemplate } = this.traits;
    const imageId = forcedImageId ?? record.imageId ?? "";
    const settings = registersLabels ? record.settings : { nodeLabels: {}, taints: [] };
    let index = this.#nextIndex.get(group) ?? 0;
    for (let booted = 0; booted < count; booted++) {
      while (this.#groupOfNode.has(`${group}-${index}`)) index += 1;
      const zone = zones[index % zones.length];
      const template = nodeTemplate(record, index);
      const quotaAmounts = record.quotaUsage?.perServer;
      if (
        !this.#servers.boot({
          name: `${group}-${index}`,
          group,
          flavor,
          zone,
          imageId,
          settings,
          template,
          quotaAmounts,
        })
      ) {
        record.failure = "Quota exceeded for instances, cores or RAM.";
        return;
      }
      this.#nextIndex.set(group, ++index);
    }
  }
}

function statusOf(record: GroupRecord, servers: readonly Server[]): Group["status"] {
  if (record.deleting) return "deleting";
  if (record.failure !== undefined) return "failed";
  return servers.some(({ status }) => status === "building" || status === "deleting") ? "changing" : "stable";
}

function shrinkBlockedReason(
  given: Group,
  size: number,
  present: Set<string>,
  leaving: Set<string>,
): string | undefined {
  if (size !== given.size) return `its size has changed from ${given.size} to ${size}`;
  const before = new Set(given.members.filter(isStaying).map(({ id }) => id));
  if (present.symmetricDifference(before).size > 0) return "its servers have changed";
  if (!leaving.isSubsetOf(present)) return "a server that is to go is not one of its own, or is going already";
  return present.size === size ? undefined : `it has ${present.size} servers for a size of ${size}`;
}
