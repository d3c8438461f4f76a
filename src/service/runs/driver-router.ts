import type { Cluster, ClusterDriver, DriverPool } from "../../drivers/plugin.ts";
import type { DriverRegistry } from "../../drivers/registry.ts";
import type { CloudView, Group, Member, SizeRange } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { GroupRequest, PoolDriver } from "../../engine/ports.ts";
import { RolloutError } from "../../lib/errors.ts";
import { mergeViews, poolsOfDriver } from "../connection/driver-pools.ts";

export interface DriverRouterOptions {
  readonly drivers: DriverRegistry;
  readonly cluster: Cluster;
  /** The driver that knows the cluster. */
  readonly host: ClusterDriver;
  readonly openGuest: (name: string) => Promise<ClusterDriver>;
}

/** Shows the loop one cluster's drivers as one, and sends each write to the driver whose group it is. */
export class DriverRouter implements PoolDriver {
  readonly #options: DriverRouterOptions;
  /** By name, the drivers that were opened because a pool of theirs is in this cluster. */
  readonly #guests = new Map<string, ClusterDriver>();
  /** Each is called once a reading has included its pools. */
  readonly #waiting = new Set<() => void>();
  /** It keeps a server that has left its group, whose console log may still be asked for. */
  readonly #guestByServerId = new Map<string, PoolDriver>();
  #hasBeenRead = false;

  constructor(options: DriverRouterOptions) {
    this.#options = options;
  }

  /** Resolves once the loop can have no reading without these pools. On such a one it would find no servers. */
  async addPools(pools: readonly DriverPool[]): Promise<void> {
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

  async observe(nodes: readonly Node[]): Promise<CloudView> {
    this.#hasBeenRead = true;
    const waiting = [...this.#waiting];
    const [first, ...others] = await Promise.all([
      this.#options.host.observe(nodes),
      ...this.#guests.values().map((guest) => this.#observeGuest(guest, nodes)),
    ]);
    // The loop takes the reading in after this method has returned, and the pools must not join before that.
    for (const notify of waiting) if (this.#waiting.delete(notify)) setImmediate(notify);
    return mergeViews(first, others);
  }

  async create(request: GroupRequest): Promise<void> {
    await this.#driverOf(request).create(request);
  }

  async grow(group: Group, size: number, request: GroupRequest): Promise<void> {
    await this.#driverOf(group).grow(group, size, request);
  }

  async remove(group: Group, members: readonly Member[]): Promise<void> {
    await this.#driverOf(group).remove(group, members);
  }

  async empty(group: Group): Promise<void> {
    await this.#driverOf(group).empty(group);
  }

  async delete(group: Group): Promise<void> {
    await this.#driverOf(group).delete(group);
  }

  async retry(group: Group, failed: readonly Member[], request: GroupRequest): Promise<void> {
    await this.#driverOf(group).retry(group, failed, request);
  }

  async setRange(group: Group, range: SizeRange | undefined): Promise<void> {
    await this.#driverOf(group).setRange?.(group, range);
  }

  rebuildServer(id: string, imageId: string): Promise<void> {
    return this.#driverOfServer(id).rebuildServer(id, imageId);
  }

  stopServer(id: string): Promise<void> {
    return this.#driverOfServer(id).stopServer(id);
  }

  readServer(id: string): Promise<Member | undefined> {
    return this.#driverOfServer(id).readServer(id);
  }

  consoleLog(id: string): Promise<string> {
    return this.#driverOfServer(id).consoleLog(id);
  }

  async #observeGuest(guest: PoolDriver, nodes: readonly Node[]): Promise<CloudView> {
    const view = await guest.observe(nodes);
    for (const { members } of view.groups.values()) for (const { id } of members) this.#guestByServerId.set(id, guest);
    return view;
  }

  /** A server's own driver has to answer, because only that one knows which secrets to keep out of the answer. */
  #driverOfServer(id: string): PoolDriver {
    return this.#guestByServerId.get(id) ?? this.#options.host;
  }

  #driverOf({ name, settings }: Group | GroupRequest): PoolDriver {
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
