import PQueue from "p-queue";
import { transientError, RolloutError } from "../../lib/errors.ts";
import type { CloudView, Group, Member, SizeRange } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { GroupRequest, PoolDriver } from "../../engine/ports.ts";
import { requireResizable, type WriteTarget } from "./resize-checks.ts";
import type { MagnumClients } from "./clients.ts";
import { sendAndConfirm, type MagnumWrite } from "./confirmed-write.ts";
import {
  capabilitiesOf,
  driverByStackId,
  isLeftToAutoscaler,
  type MagnumBackend,
  showsAutoscalingByDefault,
} from "./backend.ts";
import { MICROVERSIONS } from "../../clients/openstack/magnum/records.ts";
import { statusOf } from "./group-mapping.ts";
import { GroupWrites, hasBeenResized, TIMESTAMP_RESOLUTION_MS } from "./group-writes.ts";
import { SizeLimitWriter } from "./size-limit-writer.ts";
import { allowsCount, hasLostScaleDown, limitsForRange, rangeOf, sizeOf } from "./size-limits.ts";
import { MagnumObserver } from "./observer.ts";
import {
  type ClusterRecord,
  type ClusterSummary,
  type GroupRecord,
  hasFailed,
  isDeleting,
  isMaster,
} from "../../clients/openstack/magnum/records.ts";
import type { PoolChange, PreparedPool } from "../plugin.ts";
import { prepareMagnumPool } from "./preflight.ts";
import { deleteFailedServer, deleteThroughNova } from "./server-deletion.ts";
import { HelmRelease } from "./helm-release.ts";
import { nodesToRemove, unsafeScaleDownReason, notDeleting, vacantIndexes } from "./scale-down.ts";
import { sleep } from "../../lib/clock.ts";
import { monotonicClock } from "../../lib/system-clock.ts";
import { pollUntil } from "../../lib/poll.ts";

/**
 * Under Heat, a deletion shows only when Magnum next refreshes its statuses, which it does every 10 seconds:
 * https://github.com/openstack/magnum/blob/22.0.0/magnum/service/periodic.py
 */
const START_TIMEOUT_MS = 25_000;

/** Reads and changes the node groups of one Magnum cluster. */
export class MagnumDriver implements PoolDriver {
  readonly #clients: MagnumClients;
  readonly #uuid: string;
  readonly #observer: MagnumObserver;
  readonly #startTimeoutMs: number;
  readonly #queues = new Map<string, PQueue>();
  readonly #helmRelease: HelmRelease | undefined;
  readonly #writes: GroupWrites;
  readonly #sizeLimits: SizeLimitWriter;

  static async open(
    clients: MagnumClients,
    cluster: ClusterSummary,
    startTimeoutMs = START_TIMEOUT_MS,
  ): Promise<MagnumDriver> {
    const minor = await clients.magnum.newestMinor();
    if (minor < MICROVERSIONS.groups) {
      throw new RolloutError(
        "UnsupportedByDriver",
        `This cloud's Magnum offers API version 1.${minor}, and node groups need 1.${MICROVERSIONS.groups} or later. ` +
          "Ask the cloud's operator to upgrade Magnum.",
      );
    }
    const observer = new MagnumObserver(clients, cluster);
    return new MagnumDriver(clients, observer, (await observer.readCluster()).cluster, startTimeoutMs);
  }

  private constructor(
    clients: MagnumClients,
    observer: MagnumObserver,
    cluster: ClusterRecord,
    startTimeoutMs: number,
  ) {
    this.#clients = clients;
    this.#observer = observer;
    this.#uuid = cluster.uuid;
    this.#writes = new GroupWrites(clients.magnum, cluster.uuid);
    this.#helmRelease =
      driverByStackId(cluster) === "helm"
        ? new HelmRelease({ clients, observer, writes: this.#writes }, cluster.uuid, startTimeoutMs)
        : undefined;
    this.#startTimeoutMs = startTimeoutMs;
    this.#sizeLimits = new SizeLimitWriter({
      read: (uuid) => this.#require(uuid),
      send: (uuid, limits) => clients.magnum.setLimits(cluster.uuid, uuid, limits),
      sendAndConfirm: (record, write) => this.#write(record.name, write).finally(() => observer.forgetDetails(record)),
    });
  }

  observe(nodes: readonly Node[]): Promise<CloudView> {
    return this.#observer.observe(nodes);
  }

  preflight(change: PoolChange): Promise<PreparedPool> {
    return prepareMagnumPool(this.#clients, this.#observer, change);
  }

  create(request: GroupRequest): Promise<void> {
    const { name } = request;
    const { creating } = this.#observer;
    return this.#enqueueWrite(name, async () => {
      if (this.#helmRelease) creating.add(name);
      try {
        const { autoscaled } = await this.#create(request);
        if (this.#helmRelease && !autoscaled) await this.#createAgainIfAutoscaled(request);
      } finally {
        creating.delete(name);
      }
    });
  }

  grow({ name, members }: Group, size: number): Promise<void> {
    return this.#enqueueWrite(name, async () => {
      let target = await this.#target(name);
      if (await this.#observer.isStuck(target, members, size)) {
        throw new RolloutError(
          "ImageOrFlavorUnavailable",
          `Heat cannot grow node group ${name}, because its stack uses a retired image or flavor. Roll the pool to a new image.`,
        );
      }
      if (target.record.node_count >= size) return;
      if (await this.#widenLimits(target, size)) target = await this.#target(name);
      if (target.record.node_count < size) await this.#resize(target, size, []);
    });
  }

  async remove(group: Group, members: readonly Member[]): Promise<void> {
    const leaving = new Set(members.map(({ id }) => id.toLowerCase()));
    if (leaving.size === 0) return;
    const count = Math.min(group.size, notDeleting(group.members).length) - leaving.size;
    const check = async (): Promise<{ target: WriteTarget; names: string[] }> => {
      const target = await this.#target(group.name);
      const { record, backend } = target;
      requireResizable(target, count);
      if (count > 0 && !capabilitiesOf(backend, record).removeByName) {
        throw new RolloutError(
          "UnsupportedByDriver",
          `This cluster's Magnum driver cannot remove chosen servers from ${group.name}.`,
        );
      }
      const { driver } = backend;
      const fresh = await this.#observer.members(record);
      // The size is read last, because the new count is worked out from it and it must be as fresh as possible.
      const latest = await this.#require(group.name);
      const unsafeReason = unsafeScaleDownReason({
        driver,
        given: group,
        size: latest.node_count,
        members: fresh,
        leaving,
      });
      if (unsafeReason)
        throw transientError("ConcurrentChange", `Node group ${group.name} was not shrunk, because ${unsafeReason}.`);
      const chosen = fresh.filter(({ id }) => leaving.has(id));
      const present = notDeleting(fresh);
      // A stack whose update has failed may still hold the slots of servers that were deleted through Nova.
      const mayHaveVacancies = present.length < group.size || (driver === "heat" && hasFailed(latest));
      const vacant = mayHaveVacancies ? vacantIndexes(present) : [];
      return { target: { ...target, record: latest }, names: [...nodesToRemove(driver, chosen, count), ...vacant] };
    };
    await this.#enqueueWrite(group.name, async () => {
      if (await this.#observer.isStuck(await this.#target(group.name), group.members, count))
        return deleteThroughNova(this.#clients, members);
      let checked = await check();
      if (await this.#widenLimits(checked.target, count)) checked = await check();
      await this.#resize(checked.target, count, checked.names);
    });
  }

  async empty(group: Group): Promise<void> {
    const { name, members } = group;
    if (await this.#observer.canOnlyBeDeleted(name)) return this.delete(group);
    return this.#enqueueWrite(name, async () => {
      const [{ cluster, backend }, record] = await Promise.all([this.#observer.readCluster(), this.#read(name)]);
      if (!record || isDeleting(record)) return;
      if (await this.#observer.isStuck({ backend, record }, members, 0))
        return deleteThroughNova(this.#clients, members);
      // A scale-down that failed halfway or was lost leaves a count of 0 while some servers still exist, so it is sent again.
      const isUnfinished = (hasFailed(record) && members.length > 0) || hasLostScaleDown(backend, record, members);
      if (record.node_count === 0 && !isUnfinished) return;
      let target = { cluster, backend, record };
      if (await this.#widenLimits(target, 0)) target = await this.#target(name);
      await this.#resize(target, 0, nodesToRemove(backend.driver, members, 0));
    });
  }

  delete({ name }: Group): Promise<void> {
    return this.#enqueueWrite(name, () => this.#delete(name), { deletes: true });
  }

  retry(group: Group, failed: readonly Member[]): Promise<void> {
    return this.#enqueueWrite(group.name, async () => {
      const read = async (): Promise<WriteTarget> => {
        const target = await this.#target(group.name);
        if (target.record.node_count === group.size) return target;
        throw transientError(
          "ConcurrentChange",
          `Node group ${group.name} was not retried, because its size has changed.`,
        );
      };
      const { backend, record } = await read();
      // Cluster API replaces a missing server by itself, and a resize that changes nothing would never show.
      const resizes = backend.driver === "heat" || hasFailed(record);
      // Only `updated_at` may tell this resize from the previous one, and it has a resolution of one second.
      const pauseMs = resizes && hasBeenResized(record) ? TIMESTAMP_RESOLUTION_MS : 0;
      const pause = sleep(monotonicClock, pauseMs, this.#clients.signal);
      // The failed servers are deleted first to stay within the quota, because Heat would build each replacement while
      // the old server still exists.
      await Promise.all([pause, ...failed.map((member) => deleteFailedServer(this.#clients, member))]);
      this.#clients.signal.throwIfAborted();
      if (!resizes) return;
      const members = await this.#observer.members(record);
      const target = await read();
      const names = backend.driver === "heat" ? this.#vacantSlots(target.record, members, failed) : [];
      const hasNewServer = async (): Promise<boolean> =>
        (await this.#observer.members(record)).some(({ id }) => !members.some((known) => known.id === id));
      await this.#resize(target, group.size, names, hasNewServer);
    });
  }

  setRange({ name }: Group, range: SizeRange | undefined): Promise<void> {
    return this.#enqueueWrite(name, async () => {
      if (!range && !(await this.#read(name))) return;
      const { backend, record } = await this.#target(name);
      if (!range && !rangeOf(backend, record)) return;
      const readSize = async (): Promise<number> =>
        sizeOf(backend, record, isLeftToAutoscaler(backend, record) ? await this.#observer.members(record) : []);
      const size = await readSize();
      const limits = limitsForRange(backend, record, size, range);
      if (!allowsCount(limits, record.node_count)) {
        // Magnum checks new limits against its own count, which is stale. This resize corrects the count, and it
        // changes no server while the minimum and the maximum differ.
        await this.#sizeLimits.widen(record, size);
        await this.#sendResize(record, size, []);
        if ((await readSize()) !== size)
          throw transientError("ConcurrentChange", `The autoscaler has just resized node group ${name}.`);
      }
      await this.#sizeLimits.set(await this.#require(name), limits);
    });
  }

  rebuildServer(id: string, imageId: string): Promise<void> {
    return this.#clients.nova.rebuild(id, imageId);
  }

  rebootServer(id: string): Promise<void> {
    return this.#clients.nova.reboot(id);
  }

  stopServer(id: string): Promise<void> {
    return this.#clients.nova.stop(id);
  }

  startServer(id: string): Promise<void> {
    return this.#clients.nova.start(id);
  }

  async readServer(id: string): Promise<Member | undefined> {
    const server = await this.#clients.nova.server(id);
    return server && this.#observer.memberTracker.asMember(server);
  }

  consoleLog(id: string): Promise<string> {
    return this.#clients.nova.consoleLog(id);
  }

  /** Returns the backend for which the request was worded. */
  async #create(request: GroupRequest): Promise<MagnumBackend> {
    const { name, size } = request;
    const { backend } = await this.#observer.readCluster();
    if (backend.autoscaled && size === 0) {
      throw new RolloutError(
        "UnsupportedByDriver",
        `Node group ${name} cannot be empty in a cluster with auto_scaling_enabled.`,
      );
    }
    await this.#write(name, this.#writes.creation(request, backend));
    return backend;
  }

  /** Magnum never changes the limits of a group whose creation has failed, so the group is made afresh. */
  async #createAgainIfAutoscaled(request: GroupRequest): Promise<void> {
    const record = await this.#read(request.name);
    if (record?.status !== "CREATE_FAILED" || !showsAutoscalingByDefault(record)) return;
    this.#observer.learnFrom(record);
    await this.#delete(record.name);
    await pollUntil(async () => !(await this.#read(record.uuid)), this.#startTimeoutMs, this.#clients.signal);
    await this.#create(request);
  }

  async #delete(name: string): Promise<void> {
    const before = await this.#read(name);
    if (!before || before.status === "DELETE_IN_PROGRESS") return;
    if (before.is_default)
      throw new RolloutError("UnsupportedByDriver", `Magnum never deletes ${name}, as it is a default node group.`);
    await this.#awaitStack(before);
    await this.#helmRelease?.requireSafe();
    await this.#sendAndConfirm(name, this.#writes.deletion(before));
  }

  /**
   * Heat keeps the slot of a deleted server until a resize names it. An id that Heat does not know is harmless if the
   * count stays the same:
   * https://github.com/openstack/heat/blob/0009dbc48fe2131da7c22a7224c248dc1240908d/heat/engine/resources/openstack/heat/resource_group.py
   */
  #vacantSlots(record: GroupRecord, members: readonly Member[], discarded: readonly Member[]): string[] {
    const ids = new Set([...discarded.map(({ id }) => id), ...this.#observer.memberTracker.deletedServerIds(record)]);
    const heatSeesNoError = statusOf(record) === "stable" && members.length < record.node_count;
    return [...ids, ...(heatSeesNoError ? vacantIndexes(members) : [])];
  }

  /**
   * Magnum lists a group before the group has a Heat stack. A deletion at that time drops only the record, and leaves
   * the servers behind. See delete_nodegroup in
   * https://github.com/openstack/magnum/blob/22.0.0/magnum/drivers/heat/driver.py
   */
  async #awaitStack(record: GroupRecord): Promise<void> {
    const awaitsStack = (now?: GroupRecord): boolean => now?.status === "CREATE_IN_PROGRESS" && !now.stack_id;
    if (!awaitsStack(record) || (await this.#observer.readCluster()).backend.driver !== "heat") return;
    await pollUntil(
      async () => !awaitsStack(await this.#read(record.uuid)),
      this.#startTimeoutMs,
      this.#clients.signal,
    );
  }

  /** Widens the group's limits to allow this count, and returns true if they had to change. */
  async #widenLimits(target: WriteTarget, count: number): Promise<boolean> {
    requireResizable(target, count);
    return this.#sizeLimits.widen(target.record, count);
  }

  async #resize(
    target: WriteTarget,
    count: number,
    remove: string[],
    alsoConfirmedBy?: () => Promise<boolean>,
  ): Promise<void> {
    requireResizable(target, count);
    await this.#sendResize(target.record, count, remove, alsoConfirmedBy);
    await this.#sizeLimits.restore(target.record, count);
  }

  async #sendResize(
    before: GroupRecord,
    count: number,
    remove: string[],
    alsoConfirmedBy?: () => Promise<boolean>,
  ): Promise<void> {
    await this.#write(before.name, this.#writes.resize(before, count, remove, alsoConfirmedBy));
  }

  #write(group: string, write: MagnumWrite): Promise<void> {
    const send = (each: MagnumWrite): Promise<void> => this.#sendAndConfirm(group, each);
    return this.#helmRelease ? this.#helmRelease.upgrade(group, write, send) : send(write);
  }

  async #sendAndConfirm(group: string, write: MagnumWrite): Promise<void> {
    const { writeTracker } = this.#observer;
    writeTracker.beginWrite(group);
    try {
      await sendAndConfirm(write, this.#startTimeoutMs, this.#clients.signal);
    } finally {
      writeTracker.endWrite(performance.now());
    }
  }

  /**
   * Magnum takes no lock and a resize gives an absolute count, so two of our writes to one group or one Helm release
   * must not overlap.
   */
  #enqueueWrite(group: string, write: () => Promise<void>, { deletes } = { deletes: false }): Promise<void> {
    const release = this.#helmRelease;
    const key = release ? "" : group;
    const queue = this.#queues.get(key) ?? new PQueue({ concurrency: 1 });
    this.#queues.set(key, queue);
    return queue.add(release ? () => release.change({ group, deletes, write }) : write);
  }

  async #target(name: string): Promise<WriteTarget> {
    const [{ cluster, backend }, record] = await Promise.all([this.#observer.readCluster(), this.#require(name)]);
    if (isMaster(record))
      throw new RolloutError("UnsupportedByDriver", `Node group ${name} is the control plane, which is never changed.`);
    return { cluster, backend, record };
  }

  #require(nameOrUuid: string): Promise<GroupRecord> {
    return this.#writes.requireGroup(nameOrUuid);
  }

  #read(nameOrUuid: string): Promise<GroupRecord | undefined> {
    return this.#clients.magnum.group(this.#uuid, nameOrUuid);
  }
}
