import type { NovaPoolDriver } from "../../drivers/nova/driver.ts";
import type { NovaPool } from "../../drivers/nova/pool.ts";
import { RolloutError } from "../../lib/errors.ts";
import { novaPoolScopeOf } from "../../engine/model/nova-pool.ts";
import type { CloudView, Group, Member, SizeRange } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { GroupRequest, PoolDriver } from "../../engine/ports.ts";

/** While Magnum upgrades a cluster, its Nova pools wait too. */
export function mergeViews(magnum: CloudView | undefined, nova: CloudView): CloudView {
  if (!magnum) return nova;
  const { unavailable } = magnum;
  return {
    ...magnum,
    groups: new Map([...magnum.groups, ...nova.groups]),
    serverIds: new Set([...magnum.serverIds, ...nova.serverIds]),
    forPool: new Map([...(nova.forPool ?? [])].map(([pool, traits]) => [pool, { ...traits, unavailable }])),
  };
}

/** One cluster's Magnum groups and Nova groups, as one driver. Nova's are read only once a Nova pool is enlisted. */
export class CompositeDriver implements PoolDriver {
  readonly #magnum: PoolDriver | undefined;
  readonly #openNova: () => NovaPoolDriver;
  #nova: NovaPoolDriver | undefined;
  /** Each is told once a reading has included its pools. */
  readonly #waiting = new Set<() => void>();
  #hasBeenRead = false;

  constructor(magnum: PoolDriver | undefined, openNova: () => NovaPoolDriver) {
    this.#magnum = magnum;
    this.#openNova = openNova;
  }

  /** Resolves once the loop can have no reading without these pools. On such a one it would find no servers. */
  async registerPools(pools: readonly NovaPool[]): Promise<void> {
    for (const pool of pools) (this.#nova ??= this.#openNova()).registerPool(pool);
    if (this.#hasBeenRead && pools.some(({ specs }) => specs.length > 0)) {
      await new Promise<void>((resolve) => this.#waiting.add(resolve));
    }
  }

  async observe(nodes: readonly Node[]): Promise<CloudView> {
    this.#hasBeenRead = true;
    if (this.#magnum && !this.#nova) return this.#magnum.observe(nodes);
    const waiting = [...this.#waiting];
    const [magnum, nova] = await Promise.all([this.#magnum?.observe(nodes), this.#novaDriver().observe(nodes)]);
    // After the loop has taken the reading in.
    setImmediate(() => {
      for (const notify of waiting) if (this.#waiting.delete(notify)) notify();
    });
    return mergeViews(magnum, nova);
  }

  async create(request: GroupRequest): Promise<void> {
    await this.#driverFor(request).create(request);
  }

  async grow(group: Group, size: number, request: GroupRequest): Promise<void> {
    await this.#driverFor(group).grow(group, size, request);
  }

  async remove(group: Group, members: readonly Member[]): Promise<void> {
    await this.#driverFor(group).remove(group, members);
  }

  async empty(group: Group): Promise<void> {
    await this.#driverFor(group).empty(group);
  }

  async delete(group: Group): Promise<void> {
    await this.#driverFor(group).delete(group);
  }

  async retry(group: Group, failed: readonly Member[], request: GroupRequest): Promise<void> {
    await this.#driverFor(group).retry(group, failed, request);
  }

  async setRange(group: Group, range: SizeRange | undefined): Promise<void> {
    await this.#driverFor(group).setRange?.(group, range);
  }

  rebuildServer(id: string, imageId: string): Promise<void> {
    return this.#serverDriver().rebuildServer(id, imageId);
  }

  stopServer(id: string): Promise<void> {
    return this.#serverDriver().stopServer(id);
  }

  readServer(id: string): Promise<Member | undefined> {
    return this.#serverDriver().readServer(id);
  }

  consoleLog(id: string): Promise<string> {
    return this.#serverDriver().consoleLog(id);
  }

  #novaDriver(): NovaPoolDriver {
    return (this.#nova ??= this.#openNova());
  }

  /** Nova's where there is one, as it keeps the pools' secrets out of what it returns. */
  #serverDriver(): PoolDriver {
    return this.#nova ?? this.#magnum ?? this.#novaDriver();
  }

  #driverFor({ name, settings }: Group | GroupRequest): PoolDriver {
    if (novaPoolScopeOf(settings)) return this.#novaDriver();
    if (this.#magnum) return this.#magnum;
    throw new RolloutError("Unassigned", `Node group ${name} needs Magnum, which does not know this cluster.`);
  }
}
