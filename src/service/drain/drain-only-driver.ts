import { type CloudView, EVERY_CAPABILITY, type Group, type Member, type SizeRange } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { GroupRequest, PoolDriver } from "../../engine/ports.ts";

/** The engine sees this as the pool `name`. It holds a node group, one server, or nothing if both are absent. */
export interface GuardedPool {
  readonly name: string;
  readonly group?: string;
  readonly server?: { readonly id: string; read(): Promise<Member | undefined> };
}

const SETTINGS = { role: "worker", labels: {}, nodeLabels: {}, taints: [] };

const EMPTY_CLOUD_VIEW: CloudView = {
  groups: new Map(),
  serverIds: new Set(),
  quota: { instances: 0, vcpus: 0, ramMiB: 0 },
  defaults: { settings: SETTINGS, can: EVERY_CAPABILITY },
  forcedImageId: undefined,
  unavailable: undefined,
};

const groupOf = (name: string, member: Member | undefined): Group => ({
  name,
  size: member ? 1 : 0,
  status: "stable",
  statusReason: undefined,
  imageId: member?.imageId,
  flavorName: "",
  settings: SETTINGS,
  madeFor: name,
  controlPlane: false,
  can: EVERY_CAPABILITY,
  members: member ? [member] : [],
  staleNodes: [],
});

/** This wraps the cluster's drivers, if the run has any, and shows each guard's target as a pool of its own. */
export class GuardAwareDriver implements PoolDriver {
  readonly #driver: PoolDriver | undefined;
  /** Each pool has the callback that resolves its `addGuardedPool`. */
  readonly #guardedPools = new Map<GuardedPool, () => void>();
  #hasBeenRead = false;

  constructor(driver: PoolDriver | undefined) {
    this.#driver = driver;
  }

  /** Resolves once every later read includes the pool. On a read without it, the loop would find nothing to drain. */
  addGuardedPool(guardedPool: GuardedPool): Promise<void> {
    return new Promise((resolve) => {
      this.#guardedPools.set(guardedPool, resolve);
      if (!this.#hasBeenRead) resolve();
    });
  }

  removeGuardedPool(guardedPool: GuardedPool): void {
    this.#guardedPools.delete(guardedPool);
  }

  async observe(nodes: readonly Node[]): Promise<CloudView> {
    this.#hasBeenRead = true;
    const guardedPools = [...this.#guardedPools.keys()];
    const [view = EMPTY_CLOUD_VIEW, ...members] = await Promise.all([
      this.#driver?.observe(nodes),
      ...guardedPools.map((guardedPool) => this.#read(guardedPool)),
    ]);
    if (guardedPools.length === 0) return view;
    const groups = new Map(view.groups);
    for (const [index, guardedPool] of guardedPools.entries()) {
      const real = guardedPool.group === undefined ? undefined : view.groups.get(guardedPool.group);
      const group = real ? { ...real, madeFor: guardedPool.name } : groupOf(guardedPool.name, members[index]);
      groups.set(group.name, group);
      this.#guardedPools.get(guardedPool)?.();
    }
    const serverIds = new Set([...view.serverIds, ...members.flatMap((member) => member?.id ?? [])]);
    return { ...view, groups, serverIds };
  }

  async readServer(id: string): Promise<Member | undefined> {
    const guardedPool = this.#guardedPools.keys().find(({ server }) => server?.id === id);
    return guardedPool ? guardedPool.server?.read() : this.#driver?.readServer(id);
  }

  async consoleLog(id: string): Promise<string> {
    return (await this.#driver?.consoleLog(id)) ?? "";
  }

  create(request: GroupRequest): Promise<void> {
    return this.#writerOf(request.pool).create(request);
  }

  grow(group: Group, size: number, request: GroupRequest): Promise<void> {
    return this.#writerOf(group.madeFor).grow(group, size, request);
  }

  remove(group: Group, members: readonly Member[]): Promise<void> {
    return this.#writerOf(group.madeFor).remove(group, members);
  }

  empty(group: Group): Promise<void> {
    return this.#writerOf(group.madeFor).empty(group);
  }

  delete(group: Group): Promise<void> {
    return this.#writerOf(group.madeFor).delete(group);
  }

  retry(group: Group, failed: readonly Member[], request: GroupRequest): Promise<void> {
    return this.#writerOf(group.madeFor).retry(group, failed, request);
  }

  async setRange(group: Group, range: SizeRange | undefined): Promise<void> {
    await this.#writerOf(group.madeFor).setRange?.(group, range);
  }

  rebuildServer(id: string, imageId: string): Promise<void> {
    return this.#writerOf(undefined).rebuildServer(id, imageId);
  }

  stopServer(id: string): Promise<void> {
    return this.#writerOf(undefined).stopServer(id);
  }

  async #read(guardedPool: GuardedPool): Promise<Member | undefined> {
    try {
      return await guardedPool.server?.read();
    } catch (error) {
      // A guard that has finished closes its connection, which must not fail the read for the others.
      if (this.#guardedPools.has(guardedPool)) throw error;
      return undefined;
    }
  }

  #writerOf(pool: string | undefined): PoolDriver {
    if (this.#driver && !this.#guardedPools.keys().some(({ name }) => name === pool)) return this.#driver;
    throw new Error(`The engine tried to change the servers of ${pool ?? "a guard"}, which it may only drain.`);
  }
}
