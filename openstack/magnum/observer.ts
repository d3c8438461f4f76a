import { setTimeout as delay } from "node:timers/promises";
import { RolloutError } from "../../rollout/errors.ts";
import type { CloudView, Group, Member } from "../../rollout/model/cloud.ts";
import type { Node } from "../../rollout/model/cluster.ts";
import { Memo } from "../memo.ts";
import type { Server } from "../server.ts";
import { describeLifecycle, isUpdating, showsUpgrade, workersExplainUpdate } from "./availability.ts";
import type { Clients } from "./clients.ts";
import { capabilitiesOf, type Dialect, dialectOf, driverOf } from "./dialect.ts";
import { defaultSettings, POOL_MARK, reasonOf, settingsOf, statusOf } from "./group.ts";
import { groupOfNode } from "./membership.ts";
import {
  type ClusterRecord,
  type ClusterSummary,
  type GroupRecord,
  type GroupSummary,
  hasFailed,
  isMaster,
  type TemplateRecord,
} from "./records.ts";
import { Roster } from "./roster.ts";

/** How long the cluster's status may trail its groups': Magnum refreshes both every 10 s. */
const STATUS_LAG_MS = 30_000;
/** Magnum saves the cluster and its groups one after another, so a reading can fall between. */
const SECOND_LOOK_MS = 300;

interface Reading {
  readonly cluster: ClusterRecord;
  readonly dialect: Dialect;
  readonly template: TemplateRecord | undefined;
}

/** Reads one cluster. Once it has seen each group, a reading is four requests at once. */
export class Observer {
  readonly roster: Roster;
  readonly #clients: Clients;
  readonly #cluster: ClusterSummary;
  readonly #details = new Map<string, GroupRecord>();
  readonly #templates = new Memo<TemplateRecord | undefined>();
  readonly #imageIds = new Memo<string | undefined>();
  readonly #flavorNames = new Memo<string>();
  #nodes: readonly Node[] = [];
  #workersBusyAt = -Infinity;

  constructor(clients: Clients, cluster: ClusterSummary) {
    this.roster = new Roster(clients);
    this.#clients = clients;
    this.#cluster = cluster;
  }

  async observe(nodes: readonly Node[]): Promise<CloudView> {
    this.#nodes = nodes;
    const [{ reading, records, servers }, quota] = await Promise.all([this.#survey(nodes), this.#clients.nova.quota()]);
    const { cluster, dialect, template } = reading;
    const { driver } = dialect;
    const stale = Map.groupBy(
      nodes.filter(({ serverId }) => this.roster.isGone(serverId) && !servers.has(serverId ?? "")),
      (node) => groupOfNode(node, driver, records),
    );
    const [templateImageId, ...list] = await Promise.all([
      this.#imageId(template?.image_id),
      ...records.map((record) => this.#asGroup(record, dialect, servers, stale.get(record) ?? [])),
    ]);
    const groups = new Map(list.map((group) => [group.name, group]));
    const upgrading =
      showsUpgrade({ driver, cluster, records, groups, nodes, templateImageId }) ||
      (await this.#updatesByItself(cluster, records));
    return {
      groups,
      serverIds: new Set(servers.keys()),
      quota,
      defaults: { settings: defaultSettings(cluster), can: capabilitiesOf(dialect) },
      forcedImageId: driver === "helm" ? templateImageId : undefined,
      unavailable:
        describeLifecycle(cluster) ??
        (upgrading ? `cluster ${cluster.name} is being upgraded or updated (${cluster.status})` : undefined),
    };
  }

  /** A fresh read of one group's servers. */
  async members(group: GroupSummary): Promise<Member[]> {
    return this.roster.membersOf(group, (await this.#survey(this.#nodes)).servers);
  }

  async readCluster(): Promise<Reading> {
    const { magnum } = this.#clients;
    const cluster = await magnum.cluster(this.#cluster.uuid);
    if (!cluster) throw new RolloutError(`Cluster ${this.#cluster.name} (${this.#cluster.uuid}) has been deleted.`);
    const driver = driverOf(cluster, this.#nodes);
    const id = cluster.cluster_template_id;
    const template = driver === "heat" ? undefined : await this.#templates.get(id, () => magnum.template(id));
    return { cluster, template, dialect: dialectOf(driver, await magnum.newestMinor(), cluster, template) };
  }

  /** Says that the cluster is about to be in progress by our doing, and that this group's limits may change. */
  noteWrite(group?: GroupSummary): void {
    this.#workersBusyAt = Date.now();
    if (group) this.#details.delete(group.uuid);
  }

  async #survey(
    nodes: readonly Node[],
  ): Promise<{ reading: Reading; records: GroupRecord[]; servers: ReadonlyMap<string, Server> }> {
    const [reading, records, listed] = await Promise.all([
      this.readCluster(),
      this.#readGroups(),
      this.#clients.nova.servers(),
    ]);
    const servers = await this.roster.update({
      driver: reading.dialect.driver,
      cluster: reading.cluster,
      groups: records,
      nodes,
      servers: new Map(listed.map((server) => [server.id, server])),
    });
    return { reading, records, servers };
  }

  async #readGroups(): Promise<GroupRecord[]> {
    const { magnum } = this.#clients;
    const records = (await magnum.groups(this.#cluster.uuid)).map(async (summary) => {
      const known = this.#details.get(summary.uuid);
      // Only the whole record has a failure's reason. vexxhost's upgrade rewrites the labels along with the image.
      if (known && !hasFailed(summary) && known.image_id === summary.image_id) return { ...known, ...summary };
      const record = await magnum.group(this.#cluster.uuid, summary.uuid);
      if (record) this.#details.set(record.uuid, record);
      return record;
    });
    return (await Promise.all(records)).filter((record) => record !== undefined);
  }

  async #asGroup(
    record: GroupRecord,
    dialect: Dialect,
    servers: ReadonlyMap<string, Server>,
    staleNodes: readonly Node[],
  ): Promise<Group> {
    const { flavor_id: flavor } = record;
    const [members, imageId, flavorName] = await Promise.all([
      this.roster.membersOf(record, servers),
      this.#imageId(record.image_id),
      flavor ? this.#flavorNames.get(flavor, () => this.#clients.nova.flavorName(flavor)) : "",
    ]);
    return {
      name: record.name,
      size: record.node_count,
      status: statusOf(record),
      statusReason: reasonOf(record),
      imageId,
      flavorName,
      settings: settingsOf(record),
      madeFor: record.labels[POOL_MARK],
      controlPlane: isMaster(record),
      can: capabilitiesOf(dialect, record),
      members,
      staleNodes: staleNodes.map(({ name }) => name),
    };
  }

  async #imageId(reference: string | null | undefined): Promise<string | undefined> {
    return reference ? this.#imageIds.get(reference, () => this.#clients.glance.idOf(reference)) : undefined;
  }

  /** The cluster is in progress, and no worker group accounts for it. */
  async #updatesByItself(cluster: ClusterRecord, records: readonly GroupSummary[]): Promise<boolean> {
    if (!isUpdating(cluster)) return false;
    if (workersExplainUpdate(records)) this.#workersBusyAt = Date.now();
    if (Date.now() - this.#workersBusyAt < STATUS_LAG_MS) return false;
    const { magnum, signal } = this.#clients;
    await delay(SECOND_LOOK_MS, undefined, { signal });
    if (workersExplainUpdate(await magnum.groups(cluster.uuid))) return false;
    return isUpdating((await this.readCluster()).cluster);
  }
}
