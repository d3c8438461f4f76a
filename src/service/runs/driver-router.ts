import type { Cluster, ClusterDriver, DriverPool } from "../../drivers/plugin.ts";
import type { DriverRegistry } from "../../drivers/registry.ts";
import type { CloudView, Group, Member, SizeRange } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { GroupRequest, PoolDriver } from "../../engine/ports.ts";
import { RolloutError } from "../../lib/errors.ts";
import { DrainSources } from "../drain/drain-sources.ts";
import { mergeViews, poolsOfDriver } from "../connection/driver-pools.ts";

export interface DriverRouterOptions {
  readonly drivers: DriverRegistry;
  readonly cluster: Cluster;
  /** The driver that knows the cluster. */
  readonly host: ClusterDriver;
  readonly openGuest: (name: string) => Promise<ClusterDriver>;
}

const drainOnlyError = (name: string): Error =>
  new Error(`The engine tried to change the servers of ${name}, which it may only drain.`);

/**
 * Shows the loop one cluster's drivers and the servers to drain as one cloud, and sends each write to the driver whose
 * group it is.
 */
export class DriverRouter implements PoolDriver {
  readonly drainSources = new DrainSources();
  /** A run whose guards name no cluster has no drivers. */
  readonly #options: DriverRouterOptions | undefined;
  /** These drivers, keyed by name, were opened because a pool of theirs is in this cluster. */
  readonly #guests = new Map<string, ClusterDriver>();
  /** Each callback runs once a read has included the pools that its caller added. */
  readonly #waiting = new Set<() => void>();
  /** This map keeps a server that has left its group, whose console log may still be asked for. */
  readonly #guestByServerId = new Map<string, PoolDriver>();
  #hasBeenRead = false;

  constructor(options: DriverRouterOptions | undefined) {
    this.#options = options;
  }

  /** Resolves once every later read includes these pools. On a read without them, the loop would find no servers. */
  async addPools(pools: readonly DriverPool[]): Promise<void> {
    if (!this.#options) return;
    const { drivers, cluster, host, openGuest } = this.#options;
    for (const name of drivers.guestsIn(cluster, pools).filter((guest) => !this.#guests.has(guest))) {
      const opened = await openGuest(name);
      // Another pool may have opened this driver meanwhile, and told it of itself.
      if (!this.#guests.has(name)) this.#guests.set(name, opened);
    }
    let changesReading = false;
    for (const [name, driver] of [[cluster.driver, host] as const, ...this.#guests]) {
      const own = poolsOfDriver(name, pools);
      driver.registerPools?.(own);
      const isAlreadyShown = driver === host && !driver.registerPools;
      changesReading ||= !isAlreadyShown && own.some(({ specs }) => specs.length > 0);
    }
    if (this.#hasBeenRead && changesReading) await new Promise<void>((resolve) => this.#waiting.add(resolve));
  }

  observe(nodes: readonly Node[]): Promise<CloudView> {
    return this.drainSources.addToView(this.#options && this.#observeDrivers(this.#options.host, nodes));
  }

  async create(request: GroupRequest): Promise<void> {
    await this.#writerOf(request, request.pool).create(request);
  }

  async grow(group: Group, size: number, request: GroupRequest): Promise<void> {
    await this.#writerOf(group, group.madeFor).grow(group, size, request);
  }

  async remove(group: Group, members: readonly Member[]): Promise<void> {
    await this.#writerOf(group, group.madeFor).remove(group, members);
  }

  async empty(group: Group): Promise<void> {
    await this.#writerOf(group, group.madeFor).empty(group);
  }

  async delete(group: Group): Promise<void> {
    await this.#writerOf(group, group.madeFor).delete(group);
  }

  async retry(group: Group, failed: readonly Member[], request: GroupRequest): Promise<void> {
    await this.#writerOf(group, group.madeFor).retry(group, failed, request);
  }

  async setRange(group: Group, range: SizeRange | undefined): Promise<void> {
    await this.#writerOf(group, group.madeFor).setRange?.(group, range);
  }

  rebuildServer(id: string, imageId: string): Promise<void> {
    return this.#writerOfServer(id).rebuildServer(id, imageId);
  }

  rebootServer(id: string): Promise<void> {
    return this.#writerOfServer(id).rebootServer(id);
  }

  stopServer(id: string): Promise<void> {
    return this.#writerOfServer(id).stopServer(id);
  }

  startServer(id: string): Promise<void> {
    return this.#writerOfServer(id).startServer(id);
  }

  async readServer(id: string): Promise<Member | undefined> {
    const drained = this.drainSources.findServer(id);
    return drained ? drained.read() : this.#driverOfServer(id)?.readServer(id);
  }

  async consoleLog(id: string): Promise<string> {
    return (await this.#driverOfServer(id)?.consoleLog(id)) ?? "";
  }

  async #observeDrivers(host: PoolDriver, nodes: readonly Node[]): Promise<CloudView> {
    this.#hasBeenRead = true;
    const waiting = [...this.#waiting];
    const [first, ...others] = await Promise.all([
      host.observe(nodes),
      ...this.#guests.values().map((guest) => this.#observeGuest(guest, nodes)),
    ]);
    // The loop takes the reading in after this method has returned, and the pools must not join before that.
    for (const notify of waiting) if (this.#waiting.delete(notify)) setImmediate(notify);
    return mergeViews(first, others);
  }

  async #observeGuest(guest: PoolDriver, nodes: readonly Node[]): Promise<CloudView> {
    const view = await guest.observe(nodes);
    for (const { members } of view.groups.values()) for (const { id } of members) this.#guestByServerId.set(id, guest);
    return view;
  }

  /** A server's own driver has to answer, because only that one knows which secrets to keep out of the answer. */
  #driverOfServer(id: string): PoolDriver | undefined {
    return this.#guestByServerId.get(id) ?? this.#options?.host;
  }

  #writerOfServer(id: string): PoolDriver {
    const driver = this.#driverOfServer(id);
    if (!driver) throw drainOnlyError("a guard");
    return driver;
  }

  #writerOf({ name, settings }: Group | GroupRequest, pool: string | undefined): PoolDriver {
    if (!this.#options || this.drainSources.hasGoal(pool)) throw drainOnlyError(pool ?? "a guard");
    const { drivers, cluster, host } = this.#options;
    const plugin = drivers.ofSettings(settings);
    const driver = plugin.name === cluster.driver ? host : this.#guests.get(plugin.name);
    if (driver) return driver;
    throw new RolloutError(
      "ClusterNotFound",
      `Node group ${name} needs ${plugin.title}, which does not know this cluster.`,
    );
  }
}
