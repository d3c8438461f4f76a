import { type FieldError, RolloutError } from "../../lib/errors.ts";
import type { CloudView, Group, Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { AsyncCache } from "../../lib/async-cache.ts";
import type { Server } from "../../clients/openstack/nova-server.ts";
import { WriteTracker } from "./write-tracker.ts";
import { clusterUnavailableReason, isUpdating, isUpgrading, workersExplainUpdate } from "./upgrade-detection.ts";
import type { MagnumClients } from "./clients.ts";
import {
  capabilitiesOf,
  type MagnumBackend,
  backendOf,
  driverOf,
  cannotRebuildReason,
  type MagnumDriverName,
  namingRulesOf,
  showsAutoscalingByDefault,
} from "./backend.ts";
import { DriverLookups } from "./driver-lookups.ts";
import {
  controlPlaneImageOf,
  groupsNewerThanControlPlane,
  provesGroupImages,
  type RecordedGroup,
  releaseBlocker,
} from "./helm-images.ts";
import { defaultSettings, MAGNUM_POOL_LABEL, reasonOf, settingsOf, statusOf } from "./group-mapping.ts";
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
import { MemberTracker } from "./member-tracker.ts";
import { notDeleting, vacantSlotCount } from "./scale-down.ts";
import { isUuid } from "../../config/schema/values.ts";
import { QuotaObserver } from "./quota-observer.ts";
import type { UsageContext } from "./quota-usage.ts";
import { magnumLabelsOf, mergeMagnumLabels } from "./rules.ts";
import { StuckStacks } from "./stuck-stacks.ts";
import { sleep } from "../../lib/clock.ts";
import { monotonicClock } from "../../lib/system-clock.ts";

/** Magnum saves the status of the cluster and of each group separately, so a read can fall between two saves. */
const RECHECK_DELAY_MS = 300;

interface ClusterDetails {
  readonly cluster: ClusterRecord;
  readonly backend: MagnumBackend;
  readonly template: TemplateRecord | undefined;
}

/** A server that reuses a name takes over the old Node, which keeps the old server's id. */
const mayBackNode = ({ name, status }: Member, node: Node): boolean =>
  status === "running" && name.toLowerCase() === node.name.split(".")[0];

/** A name may have passed to a later image, as when the first was deleted, so the servers' own image counts first. */
function imageOfServers({ image_id: reference }: GroupRecord, members: readonly Member[]): string | undefined {
  const [first, ...others] = new Set(members.flatMap(({ imageId }) => imageId ?? []));
  return reference && !isUuid(reference) && others.length === 0 ? first : undefined;
}

/** Such a group's limits cannot be changed either. */
const asUnresizable = ({ is_default }: GroupRecord, resizeBlockedReason: string): Partial<Group> => ({
  resizeBlockedReason,
  range: undefined,
  minSize: undefined,
  can: { resize: false, removeByName: false, reachZero: false, delete: !is_default },
});

/** Reads one cluster. */
export class MagnumObserver {
  readonly memberTracker: MemberTracker;
  readonly writeTracker = new WriteTracker();
  readonly stuckStacks: StuckStacks;
  readonly lookups: DriverLookups;
  /** The driver may yet mend a failed creation of these groups, so the engine is not shown that failure. */
  readonly creating = new Set<string>();
  readonly #quotas: QuotaObserver;
  readonly #clients: MagnumClients;
  readonly #cluster: ClusterSummary;
  readonly #details = new Map<string, GroupRecord>();
  readonly #templates = new AsyncCache<TemplateRecord | undefined>();
  readonly #imageIds = new AsyncCache<string | undefined>();
  readonly #flavorNames = new AsyncCache<string>();
  #nodes: readonly Node[] = [];
  /** The groups that show these two traits of the Helm driver may go during a run, so both are remembered. */
  #autoscalesByDefault = false;
  #bootsGroupImages = false;

  constructor(clients: MagnumClients, cluster: ClusterSummary) {
    this.memberTracker = new MemberTracker(clients);
    this.stuckStacks = new StuckStacks(clients);
    this.lookups = new DriverLookups(clients);
    this.#quotas = new QuotaObserver(clients);
    this.#clients = clients;
    this.#cluster = cluster;
  }

  async observe(nodes: readonly Node[]): Promise<CloudView> {
    this.#nodes = nodes;
    const at = performance.now();
    const creatingBefore = new Set(this.creating);
    const [{ reading, records, servers }, compute] = await Promise.all([
      this.#readAll(nodes),
      this.#clients.nova.quota(),
    ]);
    const { cluster, backend, template } = reading;
    const { driver } = backend;
    const stale = Map.groupBy(
      nodes.filter(
        ({ serverId }) => this.memberTracker.isGone(serverId) && serverId !== undefined && !servers.has(serverId),
      ),
      (node) => groupOfNode(node, driver, records),
    );
    const [templateImageId, ...recorded] = await Promise.all([
      this.#imageId(template?.image_id),
      ...records.map((record) => this.#asGroup(record, { backend, records }, servers, stale.get(record) ?? [])),
    ]);
    const { forcedImageId, blocker } = await this.#helmImages(
      reading,
      recorded,
      templateImageId,
      groupsNewerThanControlPlane(records, recorded, servers),
    );
    const list = recorded.map((group) => ({ ...group, imageId: forcedImageId ?? group.imageId }));
    const { quota, usageOf } = await this.#quotas.observe(reading, compute, list, servers);
    const keepsResources = await Promise.all(
      records.map((each) => this.stuckStacks.keepsResources(driver, each, records)),
    );
    const groups = new Map(
      list.map((group, index) => {
        const quotaUsage = { ...usageOf(group.settings), ...(keepsResources[index] && { perServer: {} }) };
        return [group.name, { ...group, quotaUsage }];
      }),
    );
    this.writeTracker.recordStatuses({ cluster, records, at });
    const others = records.filter((record) => !this.writeTracker.isOurs(record));
    const upgrading =
      isUpgrading({ driver, cluster, records: others, groups, nodes, templateImageId }) ||
      (await this.#isClusterLevelUpdate(cluster, at));
    const creating = creatingBefore.union(this.creating);
    return {
      groups: new Map(
        [...groups].filter(([name, { status }]) => !creating.has(name) || status === "stable" || status === "changing"),
      ),
      serverIds: new Set(servers.keys()),
      quota,
      quotaUsageOf: ({ settings, template: wanted }) =>
        usageOf({ ...settings, labels: mergeMagnumLabels(settings.labels, magnumLabelsOf(wanted)) }),
      defaults: {
        settings: defaultSettings(cluster),
        can: capabilitiesOf(backend),
        naming: namingRulesOf(driver, cluster),
        blocker,
      },
      forcedImageId,
      unavailable:
        clusterUnavailableReason(cluster) ??
        (upgrading ? `cluster ${cluster.name} is being upgraded or updated (${cluster.status})` : undefined),
    };
  }

  /** Reads one group's servers afresh. */
  async members(group: GroupSummary): Promise<Member[]> {
    return this.memberTracker.membersOf(group, (await this.#readAll(this.#nodes)).servers);
  }

  async readCluster(): Promise<ClusterDetails> {
    const { magnum } = this.#clients;
    const cluster = await magnum.cluster(this.#cluster.uuid);
    if (!cluster)
      throw new RolloutError(
        "ClusterNotFound",
        `Cluster ${this.#cluster.name} (${this.#cluster.uuid}) has been deleted.`,
      );
    const driver = driverOf(cluster, this.#nodes);
    const id = cluster.cluster_template_id;
    const template = driver === "heat" ? undefined : await this.#templates.get(id, () => magnum.template(id));
    return this.#detailsOf({ cluster, template }, driver, await magnum.newestMinor());
  }

  /** Takes note of what a group's record says about the cluster's driver. */
  learnFrom(record: GroupRecord): void {
    this.#autoscalesByDefault ||= showsAutoscalingByDefault(record);
  }

  /** Reads afresh why the Helm driver must not be asked for any change. */
  async readReleaseBlocker(): Promise<FieldError | undefined> {
    const { reading, records, servers } = await this.#readAll(this.#nodes);
    const masters = records.filter(isMaster).map(async (record) => ({
      controlPlane: true,
      status: statusOf(record),
      imageId: undefined,
      members: await this.memberTracker.membersOf(record, servers),
    }));
    return this.#releaseBlocker(reading, await Promise.all(masters));
  }

  /** The group's image or flavor may have gone since the engine chose to empty it. */
  async canOnlyBeDeleted(name: string): Promise<boolean> {
    if ((await this.readCluster()).backend.driver !== "vexxhost") return false;
    const record = await this.#clients.magnum.group(this.#cluster.uuid, name);
    return (
      record !== undefined &&
      !record.is_default &&
      (await this.lookups.vexxhostResizeBlockedReason(record)) !== undefined
    );
  }

  /** Tells whether Heat would fail an update of the group to this count, as it has failed one before. */
  isStuck(
    { backend, record }: { backend: MagnumBackend; record: GroupRecord },
    members: readonly Member[],
    count: number,
  ): Promise<boolean> {
    const readGroups = (): Promise<GroupSummary[]> => this.#clients.magnum.groups(this.#cluster.uuid);
    return this.stuckStacks.isStuck(backend.driver, { record, members }, readGroups, count);
  }

  /** The default boot volume is known only after `observe`. */
  async usageContext(): Promise<UsageContext> {
    return this.#quotas.usageContextOf(await this.readCluster());
  }

  /** Makes the next read fetch the group's details again, which is needed after a change to its limits. */
  forgetDetails(group: GroupSummary): void {
    this.#details.delete(group.uuid);
  }

  #detailsOf(
    { cluster, template }: Omit<ClusterDetails, "backend">,
    driver: MagnumDriverName,
    minor: number,
  ): ClusterDetails {
    const backend = backendOf(driver, minor, cluster, { template, autoscalesByDefault: this.#autoscalesByDefault });
    return { cluster, template, backend };
  }

  async #helmImages(
    reading: ClusterDetails,
    groups: readonly Group[],
    templateImageId: string | undefined,
    newerGroups: ReadonlySet<string>,
  ): Promise<{ forcedImageId?: string | undefined; blocker?: FieldError | undefined }> {
    if (reading.backend.driver !== "helm") return {};
    // A template that is private to another project cannot be read, but the control plane runs its image.
    const imageId = templateImageId ?? controlPlaneImageOf(groups);
    this.#bootsGroupImages ||= provesGroupImages(groups, imageId, ({ name }) => newerGroups.has(name));
    return {
      forcedImageId: this.#bootsGroupImages ? undefined : imageId,
      blocker: await this.#releaseBlocker(reading, groups),
    };
  }

  async #releaseBlocker(
    { template }: ClusterDetails,
    groups: readonly RecordedGroup[],
  ): Promise<FieldError | undefined> {
    return template && releaseBlocker(template.image_id, await this.lookups.image(template.image_id), groups);
  }

  async #readAll(
    nodes: readonly Node[],
  ): Promise<{ reading: ClusterDetails; records: GroupRecord[]; servers: ReadonlyMap<string, Server> }> {
    const [details, records, listed] = await Promise.all([
      this.readCluster(),
      this.#readGroups(),
      this.memberTracker.listServers(nodes),
    ]);
    for (const record of records) this.learnFrom(record);
    const reading = this.#detailsOf(details, details.backend.driver, details.backend.minor);
    const servers = await this.memberTracker.update({
      driver: reading.backend.driver,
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
      // Only the full record has the reason for a failure. An upgrade by the VEXXHOST driver changes the labels along
      // with the image. See upgrade_cluster in
      // https://github.com/vexxhost/magnum-cluster-api/blob/00cd894c9d67c0e4a2eb27301619e1094bf8f869/magnum_cluster_api/driver.py
      if (known && !hasFailed(summary) && known.image_id === summary.image_id) return { ...known, ...summary };
      const record = await magnum.group(this.#cluster.uuid, summary.uuid);
      if (record) this.#details.set(record.uuid, record);
      return record;
    });
    return (await Promise.all(records)).filter((record) => record !== undefined);
  }

  async #asGroup(
    record: GroupRecord,
    { backend, records }: { backend: MagnumBackend; records: readonly GroupRecord[] },
    servers: ReadonlyMap<string, Server>,
    staleNodes: readonly Node[],
  ): Promise<Group> {
    const { flavor_id: flavor } = record;
    const isLookedUp = backend.driver === "vexxhost" && !isMaster(record);
    const [members, imageId, flavorName, resizeBlockedReason] = await Promise.all([
      this.memberTracker.membersOf(record, servers),
      this.#imageId(record.image_id),
      flavor ? this.#flavorNames.get(flavor, () => this.#clients.nova.flavorName(flavor)) : "",
      isLookedUp ? this.lookups.vexxhostResizeBlockedReason(record) : undefined,
    ]);
    // The count of a stuck stack says nothing, since its servers are deleted through Nova.
    const isStuck = await this.stuckStacks.isStuck(
      backend.driver,
      { record, members },
      () => Promise.resolve(records),
      members.length,
    );
    const size = isStuck ? notDeleting(members).length : sizeOf(backend, record, members);
    const status = isStuck ? "stable" : statusOf(record);
    const vacant = vacantSlotCount(backend.driver, { size, status, members });
    return {
      name: record.name,
      size,
      ...(vacant > 0 && { missingServers: vacant }),
      range: rangeOf(backend, record),
      ...(!backend.autoscaled && { minSize: limitsOf(record).min }),
      rebuildBlockedReason: cannotRebuildReason(backend.driver, this.#nodes),
      status,
      statusReason: reasonOf(record),
      imageId: imageOfServers(record, members) ?? imageId,
      flavorName,
      settings: settingsOf(record, backend.driver),
      madeFor: record.labels[MAGNUM_POOL_LABEL],
      controlPlane: isMaster(record),
      can: capabilitiesOf(backend, record),
      members,
      staleNodes: staleNodes
        .filter((node) => !members.some((member) => mayBackNode(member, node)))
        .map(({ name }) => name),
      ...(resizeBlockedReason !== undefined && asUnresizable(record, resizeBlockedReason)),
    };
  }

  async #imageId(reference: string | null | undefined): Promise<string | undefined> {
    return reference ? this.#imageIds.get(reference, () => this.#clients.glance.idOf(reference)) : undefined;
  }

  /** Returns true if the cluster is in progress and no worker group accounts for that. */
  async #isClusterLevelUpdate(cluster: ClusterRecord, at: number): Promise<boolean> {
    if (!isUpdating(cluster) || this.writeTracker.explainsUpdate(at)) return false;
    const { magnum, signal } = this.#clients;
    await sleep(monotonicClock, RECHECK_DELAY_MS, signal);
    signal.throwIfAborted();
    if (workersExplainUpdate(await magnum.groups(cluster.uuid))) return false;
    return isUpdating((await this.readCluster()).cluster);
  }
}
