import { setTimeout as delay } from "node:timers/promises";
import { RolloutError } from "../../lib/errors.ts";
import type { CloudView, Group, Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { Memo } from "../../lib/async-cache.ts";
import type { Server } from "../../clients/openstack/nova-server.ts";
import { Activity } from "./write-tracker.ts";
import { describeLifecycle, isUpdating, showsUpgrade, workersExplainUpdate } from "./upgrade-detection.ts";
import type { Clients } from "./clients.ts";
import { capabilitiesOf, type Dialect, dialectOf, driverOf, rebuildObstacleIn } from "./backend.ts";
import { defaultSettings, POOL_MARK, reasonOf, settingsOf, statusOf } from "./group-mapping.ts";
import { limitsOf, rangeOf, sizeOf } from "./size-limits.ts";
import { groupOfNode } from "./membership.ts";
import {
  type ClusterRecord,
  type ClusterSummary,
  type GroupRecord,
  type GroupSummary,
  hasFailed,
  isMaster,
  type TemplateRecord,
} from "../../clients/openstack/magnum/records.ts";
import { Roster } from "./member-tracker.ts";
import { vacancies } from "./scale-down.ts";

/** Magnum saves the cluster and its groups one after another, so a reading can fall between. */
const SECOND_LOOK_MS = 300;

interface Reading {
  readonly cluster: ClusterRecord;
  readonly dialect: Dialect;
  readonly template: TemplateRecord | undefined;
}

/** A server that reuses a name takes over the old Node, which keeps the old server's id. */
const mayRun = ({ name, status }: Member, node: Node): boolean =>
  status === "running" && name.toLowerCase() === node.name.split(".")[0];

/** Reads one cluster. Once it has seen each group, a reading is four requests at once. */
export class Observer {
  readonly roster: Roster;
  readonly activity = new Activity();
  readonly #clients: Clients;
  readonly #cluster: ClusterSummary;
  readonly #details = new Map<string, GroupRecord>();
  readonly #templates = new Memo<TemplateRecord | undefined>();
  readonly #imageIds = new Memo<string | undefined>();
  readonly #flavorNames = new Memo<string>();
  #nodes: readonly Node[] = [];

  constructor(clients: Clients, cluster: ClusterSummary) {
    this.roster = new Roster(clients);
    this.#clients = clients;
    this.#cluster = cluster;
  }

  async observe(nodes: readonly Node[]): Promise<CloudView> {
    this.#nodes = nodes;
    const at = performance.now();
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
    this.activity.note({ cluster, records, at });
    const others = records.filter((record) => !this.activity.isOurs(record));
    const upgrading =
      showsUpgrade({ driver, cluster, records: others, groups, nodes, templateImageId }) ||
      (await this.#updatesByItself(cluster, at));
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

  /** Has the next reading fetch the whole group again, as after a change to its limits. */
  forgetDetails(group: GroupSummary): void {
    this.#details.delete(group.uuid);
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
    const size = sizeOf(dialect, record, members);
    const status = statusOf(record);
    const vacant = vacancies(dialect.driver, { size, status, members });
    return {
      name: record.name,
      size,
      ...(vacant > 0 && { vacant }),
      range: rangeOf(dialect, record),
      ...(!dialect.autoscaled && { minSize: limitsOf(record).min }),
      rebuildObstacle: rebuildObstacleIn(dialect.driver, this.#nodes),
      status,
      statusReason: reasonOf(record),
      imageId,
      flavorName,
      settings: settingsOf(record),
      madeFor: record.labels[POOL_MARK],
      controlPlane: isMaster(record),
      can: capabilitiesOf(dialect, record),
      members,
      staleNodes: staleNodes.filter((node) => !members.some((member) => mayRun(member, node))).map(({ name }) => name),
    };
  }

  async #imageId(reference: string | null | undefined): Promise<string | undefined> {
    return reference ? this.#imageIds.get(reference, () => this.#clients.glance.idOf(reference)) : undefined;
  }

  /** The cluster is in progress, and no worker group accounts for it. */
  async #updatesByItself(cluster: ClusterRecord, at: number): Promise<boolean> {
    if (!isUpdating(cluster) || this.activity.explainsUpdate(at)) return false;
    const { magnum, signal } = this.#clients;
    await delay(SECOND_LOOK_MS, undefined, { signal });
    if (workersExplainUpdate(await magnum.groups(cluster.uuid))) return false;
    return isUpdating((await this.readCluster()).cluster);
  }
}
