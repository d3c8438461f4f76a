import { setTimeout as delay } from "node:timers/promises";
import PQueue from "p-queue";
import { notNow, RolloutError } from "../../lib/errors.ts";
import type { CloudView, Group, Member, Range } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { GroupRequest, PoolDriver } from "../../engine/ports.ts";
import { hasStatus } from "../../clients/openstack/http/reply.ts";
import { describeLifecycle } from "./upgrade-detection.ts";
import type { Clients } from "./clients.ts";
import { carryOut, eventually, type Order } from "./confirmed-write.ts";
import { capabilitiesOf, type Dialect, driverByStackId, isLeftToAutoscaler, MINOR } from "./backend.ts";
import { creationBody, POOL_MARK, reasonOf, statusOf } from "./group-mapping.ts";
import { Limiter } from "./size-limit-writer.ts";
import { admits, offering, rangeOf, sizeOf } from "./size-limits.ts";
import { Observer } from "./observer.ts";
import {
  type ClusterRecord,
  type ClusterSummary,
  type GroupRecord,
  hasFailed,
  isDeleting,
  isInProgress,
  isMaster,
} from "../../clients/openstack/magnum/records.ts";
import { Release } from "./helm-release.ts";
import { namesFor, objectionTo, staying, vacantIndexes } from "./scale-down.ts";

/** Under Heat a delete shows only at the next status refresh, which is up to 10 s away. */
const START_TIMEOUT_MS = 25_000;
const SERVER_DELETE_TIMEOUT_MS = 120_000;
const TIMESTAMP_RESOLUTION_MS = 1000;

interface Target {
  readonly cluster: ClusterRecord;
  readonly dialect: Dialect;
  readonly record: GroupRecord;
}

const hasBeenResized = ({ status }: GroupRecord): boolean => status.startsWith("UPDATE_");
const hasMoved = (a: GroupRecord, b: GroupRecord): boolean => a.status !== b.status || a.updated_at !== b.updated_at;

/** The node groups of one Magnum cluster. */
export class MagnumDriver implements PoolDriver {
  readonly #clients: Clients;
  readonly #uuid: string;
  readonly #observer: Observer;
  readonly #startTimeoutMs: number;
  readonly #queues = new Map<string, PQueue>();
  readonly #release: Release | undefined;
  readonly #limiter: Limiter;

  static async open(
    clients: Clients,
    cluster: ClusterSummary,
    startTimeoutMs = START_TIMEOUT_MS,
  ): Promise<MagnumDriver> {
    const minor = await clients.magnum.newestMinor();
    if (minor < MINOR.groups) {
      throw new RolloutError(
        `This cloud's Magnum offers API version 1.${minor}, and node groups need 1.${MINOR.groups} or later. ` +
          "Ask the cloud's operator to upgrade Magnum.",
      );
    }
    const observer = new Observer(clients, cluster);
    return new MagnumDriver(clients, observer, (await observer.readCluster()).cluster, startTimeoutMs);
  }

  private constructor(clients: Clients, observer: Observer, cluster: ClusterRecord, startTimeoutMs: number) {
    this.#clients = clients;
    this.#observer = observer;
    this.#uuid = cluster.uuid;
    this.#release =
      driverByStackId(cluster) === "helm" ? new Release(clients, cluster.uuid, startTimeoutMs) : undefined;
    this.#startTimeoutMs = startTimeoutMs;
    this.#limiter = new Limiter({
      read: (uuid) => this.#require(uuid),
      send: (uuid, limits) => clients.magnum.setLimits(cluster.uuid, uuid, limits),
      carryOut: (record, order) => this.#carryOut(record.name, order).finally(() => observer.forgetDetails(record)),
    });
  }

  observe(nodes: readonly Node[]): Promise<CloudView> {
    return this.#observer.observe(nodes);
  }

  create(request: GroupRequest): Promise<void> {
    const { name, pool, size } = request;
    return this.#inTurn(name, async () => {
      const { dialect } = await this.#observer.readCluster();
      if (dialect.autoscaled && size === 0) {
        throw new RolloutError(`Node group ${name} cannot be empty in a cluster with auto_scaling_enabled.`);
      }
      const send = async (): Promise<void> => {
        try {
          await this.#clients.magnum.createGroup(this.#uuid, creationBody(request, dialect));
        } catch (error) {
          if (!hasStatus(error, 409) || !(await this.#read(name))) throw error;
        }
      };
      const tookEffect = async (): Promise<boolean> => {
        const record = await this.#read(name);
        if (record && record.labels[POOL_MARK] !== pool) {
          throw new RolloutError(`Node group ${name} exists, and was not made for pool ${pool}. Rename the pool.`);
        }
        if (record && isDeleting(record)) throw notNow(`An earlier node group ${name} is still being deleted.`);
        return record !== undefined;
      };
      await this.#carryOut(name, { what: `create node group ${name}`, send, tookEffect });
    });
  }

  grow({ name }: Group, size: number): Promise<void> {
    return this.#inTurn(name, async () => {
      let target = await this.#target(name);
      if (target.record.node_count >= size) return;
      if (await this.#widenLimits(target, size)) target = await this.#target(name);
      if (target.record.node_count < size) await this.#resize(target, size, []);
    });
  }

  async remove(group: Group, members: readonly Member[]): Promise<void> {
    const leaving = new Set(members.map(({ id }) => id.toLowerCase()));
    if (leaving.size === 0) return;
    const count = Math.min(group.size, staying(group.members).length) - leaving.size;
    const check = async (): Promise<{ target: Target; names: string[] }> => {
      const target = await this.#target(group.name);
      const { record, dialect } = target;
      requireResizable(target, count);
      if (count > 0 && !capabilitiesOf(dialect, record).removeByName) {
        throw new RolloutError(`This cluster's Magnum driver cannot remove chosen servers from ${group.name}.`);
      }
      const { driver } = dialect;
      const fresh = await this.#observer.members(record);
      // The size is read last, as it is what the new count is worked out from.
      const latest = await this.#require(group.name);
      const objection = objectionTo({ driver, given: group, size: latest.node_count, members: fresh, leaving });
      if (objection) throw notNow(`Node group ${group.name} was not shrunk, because ${objection}.`);
      const chosen = fresh.filter(({ id }) => leaving.has(id));
      const present = staying(fresh);
      const vacant = present.length < group.size ? vacantIndexes(present) : [];
      return { target: { ...target, record: latest }, names: [...namesFor(driver, chosen, count), ...vacant] };
    };
    await this.#inTurn(group.name, async () => {
      let checked = await check();
      if (await this.#widenLimits(checked.target, count)) checked = await check();
      await this.#resize(checked.target, count, checked.names);
    });
  }

  empty({ name, members }: Group): Promise<void> {
    return this.#inTurn(name, async () => {
      const [{ cluster, dialect }, record] = await Promise.all([this.#observer.readCluster(), this.#read(name)]);
      if (!record || isDeleting(record)) return;
      // A shrink that failed half-way leaves the count at 0 and servers standing.
      if (record.node_count === 0 && !(hasFailed(record) && members.length > 0)) return;
      let target = { cluster, dialect, record };
      if (await this.#widenLimits(target, 0)) target = await this.#target(name);
      await this.#resize(target, 0, namesFor(dialect.driver, members, 0));
    });
  }

  delete({ name }: Group): Promise<void> {
    const write = async (): Promise<void> => {
      const before = await this.#read(name);
      if (!before || before.status === "DELETE_IN_PROGRESS") return;
      if (before.is_default) throw new RolloutError(`Magnum never deletes ${name}, as it is a default node group.`);
      await this.#awaitStack(before);
      await this.#carryOut(name, {
        what: `delete node group ${name}`,
        send: () => this.#clients.magnum.deleteGroup(this.#uuid, before.uuid),
        tookEffect: async () => {
          const record = await this.#read(before.uuid);
          return !record || (isDeleting(record) && hasMoved(record, before));
        },
      });
    };
    return this.#inTurn(name, write, { deletes: true });
  }

  retry(group: Group, failed: readonly Member[]): Promise<void> {
    return this.#inTurn(group.name, async () => {
      const read = async (): Promise<Target> => {
        const target = await this.#target(group.name);
        if (target.record.node_count === group.size) return target;
        throw notNow(`Node group ${group.name} was not retried, because its size has changed.`);
      };
      const { dialect, record } = await read();
      // Cluster API replaces a missing server by itself, and a resize that changes nothing would never show.
      const resizes = dialect.driver === "heat" || hasFailed(record);
      // Only `updated_at` may tell this resize from the last, and it counts whole seconds.
      const pauseMs = resizes && hasBeenResized(record) ? TIMESTAMP_RESOLUTION_MS : 0;
      const pause = delay(pauseMs, undefined, { signal: this.#clients.signal });
      // Deleting first keeps within the quota: Heat would build the new server while the old one stands.
      await Promise.all([pause, ...failed.map((member) => this.#discard(member))]);
      if (!resizes) return;
      const members = await this.#observer.members(record);
      const target = await read();
      const names = dialect.driver === "heat" ? this.#emptyPlaces(target.record, members, failed) : [];
      const hasNewServer = async (): Promise<boolean> =>
        (await this.#observer.members(record)).some(({ id }) => !members.some((known) => known.id === id));
      await this.#resize(target, group.size, names, hasNewServer);
    });
  }

  setRange({ name }: Group, range: Range | undefined): Promise<void> {
    return this.#inTurn(name, async () => {
      if (!range && !(await this.#read(name))) return;
      const { dialect, record } = await this.#target(name);
      if (!range && !rangeOf(dialect, record)) return;
      const readSize = async (): Promise<number> =>
        sizeOf(dialect, record, isLeftToAutoscaler(dialect, record) ? await this.#observer.members(record) : []);
      const size = await readSize();
      const limits = offering(dialect, record, size, range);
      if (!admits(limits, record.node_count)) {
        // Magnum checks limits against its own stale count. While they differ, this resize moves no server.
        await this.#limiter.widen(record, size);
        await this.#sendResize(record, size, []);
        if ((await readSize()) !== size) throw notNow(`The autoscaler has just resized node group ${name}.`);
      }
      await this.#limiter.set(await this.#require(name), limits);
    });
  }

  rebuildServer(id: string, imageId: string): Promise<void> {
    return this.#clients.nova.rebuild(id, imageId);
  }

  stopServer(id: string): Promise<void> {
    return this.#clients.nova.stop(id);
  }

  async readServer(id: string): Promise<Member | undefined> {
    const server = await this.#clients.nova.server(id);
    return server && this.#observer.roster.asMember(server);
  }

  consoleLog(id: string): Promise<string> {
    return this.#clients.nova.consoleLog(id);
  }

  /** Heat keeps the place of a deleted server until it is named. At the same count, an id it does not know is harmless. */
  #emptyPlaces(record: GroupRecord, members: readonly Member[], discarded: readonly Member[]): string[] {
    const ids = new Set([...discarded.map(({ id }) => id), ...this.#observer.roster.departedFrom(record)]);
    const heatSeesNoFault = statusOf(record) === "stable" && members.length < record.node_count;
    return [...ids, ...(heatSeesNoFault ? vacantIndexes(members) : [])];
  }

  /** Magnum lists a group before it has a Heat stack. Deleted then, the group would leave its servers behind. */
  async #awaitStack(record: GroupRecord): Promise<void> {
    const awaitsStack = (now?: GroupRecord): boolean => now?.status === "CREATE_IN_PROGRESS" && !now.stack_id;
    if (!awaitsStack(record) || (await this.#observer.readCluster()).dialect.driver !== "heat") return;
    await eventually(
      async () => !awaitsStack(await this.#read(record.uuid)),
      this.#startTimeoutMs,
      this.#clients.signal,
    );
  }

  async #discard({ id, name, status }: Member): Promise<void> {
    const { nova, signal } = this.#clients;
    const server = await nova.server(id);
    if (!server) return;
    if (![status, "failed", "deleting"].includes(server.status)) {
      throw notNow(`Server ${name} was not discarded, because it is now ${server.status}.`);
    }
    await nova.deleteServer(id);
    if (!(await eventually(async () => !(await nova.server(id)), SERVER_DELETE_TIMEOUT_MS, signal))) {
      throw notNow(`Nova has not finished deleting the failed server ${name} (${id}).`);
    }
  }

  /** Makes the group's limits admit this count. True if that took a change. */
  async #widenLimits(target: Target, count: number): Promise<boolean> {
    requireResizable(target, count);
    return this.#limiter.widen(target.record, count);
  }

  async #resize(target: Target, count: number, remove: string[], otherSign?: () => Promise<boolean>): Promise<void> {
    requireResizable(target, count);
    await this.#sendResize(target.record, count, remove, otherSign);
    await this.#limiter.restore(target.record, count);
  }

  async #sendResize(
    before: GroupRecord,
    count: number,
    remove: string[],
    otherSign?: () => Promise<boolean>,
  ): Promise<void> {
    const { name, uuid } = before;
    await this.#carryOut(name, {
      what: `resize node group ${name} to ${count}`,
      send: () => this.#clients.magnum.resize(this.#uuid, { group: uuid, count, remove }),
      tookEffect: async () => {
        const record = await this.#require(uuid);
        if (before.node_count === count) {
          return (hasBeenResized(record) && hasMoved(record, before)) || ((await otherSign?.()) ?? false);
        }
        if (record.node_count === count) return true;
        // When the driver throws, the conductor puts the old count back.
        if (record.status !== "UPDATE_FAILED" || !hasMoved(record, before)) return false;
        // An earlier change may be what failed, with ours still queued, so the same request is worth repeating.
        throw notNow(`Magnum could not resize node group ${name} to ${count}: ${reasonOf(record) ?? record.status}`);
      },
    });
  }

  async #carryOut(group: string, order: Order): Promise<void> {
    const { activity } = this.#observer;
    activity.beginWrite(group);
    try {
      await carryOut(order, this.#startTimeoutMs, this.#clients.signal);
    } finally {
      activity.endWrite(performance.now());
    }
  }

  /** Magnum locks nothing and its counts are absolute, so two of our writes to one group or release must not overlap. */
  #inTurn(group: string, write: () => Promise<void>, { deletes } = { deletes: false }): Promise<void> {
    const release = this.#release;
    const key = release ? "" : group;
    const queue = this.#queues.get(key) ?? new PQueue({ concurrency: 1 });
    this.#queues.set(key, queue);
    return queue.add(release ? () => release.change({ group, deletes, write }) : write);
  }

  async #target(name: string): Promise<Target> {
    const [{ cluster, dialect }, record] = await Promise.all([this.#observer.readCluster(), this.#require(name)]);
    if (isMaster(record)) throw new RolloutError(`Node group ${name} is the control plane, which is never changed.`);
    return { cluster, dialect, record };
  }

  async #require(nameOrUuid: string): Promise<GroupRecord> {
    const record = await this.#read(nameOrUuid);
    if (!record) throw notNow(`Node group ${nameOrUuid} no longer exists.`);
    return record;
  }

  #read(nameOrUuid: string): Promise<GroupRecord | undefined> {
    return this.#clients.magnum.group(this.#uuid, nameOrUuid);
  }
}

/** Throws wherever Magnum would accept a resize and then drop it, ignore it or fail the group over it. */
function requireResizable({ cluster, dialect, record }: Target, count: number): void {
  const cannot = `Node group ${record.name} cannot be resized to ${count}`;
  const lifecycle = describeLifecycle(cluster);
  if (lifecycle) throw new RolloutError(`${cannot}: ${lifecycle}.`, { transient: isInProgress(cluster) });
  if (isDeleting(record)) throw notNow(`${cannot}: it is being deleted.`);
  const can = capabilitiesOf(dialect, record);
  if (!can.resize || (count === 0 && !can.reachZero)) {
    const tooOld = `that needs Magnum API version 1.${MINOR.zero}.`;
    const autoscaled = "the cluster label auto_scaling_enabled leaves its size to the autoscaler.";
    const reason = dialect.autoscaled ? autoscaled : can.resize ? tooOld : reasonOf(record);
    throw new RolloutError(`${cannot}: ${reason ?? "it is the control plane."}`);
  }
  if (dialect.driver === "heat" && !record.stack_id) throw notNow(`${cannot}: Heat has not made its stack yet.`);
}
