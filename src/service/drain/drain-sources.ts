/** Tells a run which servers its drain goals are about. Nothing here can change a server. */
import { type CloudView, EVERY_CAPABILITY, type Group, type Member } from "../../engine/model/cloud.ts";

/** Says where the servers of the goal `name` come from. With neither a group nor a server, the goal has none. */
export interface DrainSource {
  readonly name: string;
  /** A node group that the run's drivers show. */
  readonly group?: string;
  /** One server, which is read with the guard's own credentials. */
  readonly server?: { readonly id: string; read(): Promise<Member | undefined> };
}

const NO_SETTINGS = { role: "worker", labels: {}, nodeLabels: {}, taints: [] };

/** This is the view of a run that has no driver, because its guards name no cluster. */
const EMPTY_CLOUD_VIEW: CloudView = {
  groups: new Map(),
  serverIds: new Set(),
  quota: { instances: 0, vcpus: 0, ramMiB: 0 },
  defaults: { settings: NO_SETTINGS, can: EVERY_CAPABILITY },
  forcedImageId: undefined,
  unavailable: undefined,
};

/** A journal lists servers by group, so a single server is stored as a group of one that has its goal's name. */
const singleServerGroup = (name: string, member: Member | undefined): Group => ({
  name,
  size: member ? 1 : 0,
  status: "stable",
  statusReason: undefined,
  imageId: member?.imageId,
  flavorName: "",
  settings: NO_SETTINGS,
  madeFor: name,
  controlPlane: false,
  can: EVERY_CAPABILITY,
  members: member ? [member] : [],
  staleNodes: [],
});

export class DrainSources {
  /** Each source has the callback that resolves its `add`. */
  readonly #sources = new Map<DrainSource, () => void>();
  #hasBeenRead = false;

  /** Resolves once every later read includes the source. On a read without it, the loop would find nothing to drain. */
  add(source: DrainSource): Promise<void> {
    return new Promise((resolve) => {
      this.#sources.set(source, resolve);
      if (!this.#hasBeenRead) resolve();
    });
  }

  remove(source: DrainSource): void {
    this.#sources.delete(source);
  }

  hasGoal(name: string | undefined): boolean {
    return this.#sources.keys().some((source) => source.name === name);
  }

  findServer(id: string): DrainSource["server"] {
    return this.#sources.keys().find(({ server }) => server?.id === id)?.server;
  }

  /** Reads the servers to drain while the drivers are being read, and returns the drivers' view with them added. */
  async addToView(driversView: Promise<CloudView> | undefined): Promise<CloudView> {
    this.#hasBeenRead = true;
    const sources = [...this.#sources.keys()];
    const [view = EMPTY_CLOUD_VIEW, ...members] = await Promise.all([
      driversView,
      ...sources.map((source) => this.#read(source)),
    ]);
    if (sources.length === 0) return view;
    const groups = new Map(view.groups);
    for (const [index, source] of sources.entries()) {
      const named = source.group === undefined ? undefined : view.groups.get(source.group);
      const group = named ? { ...named, madeFor: source.name } : singleServerGroup(source.name, members[index]);
      groups.set(group.name, group);
      this.#sources.get(source)?.();
    }
    const serverIds = new Set([...view.serverIds, ...members.flatMap((member) => member?.id ?? [])]);
    return { ...view, groups, serverIds };
  }

  async #read(source: DrainSource): Promise<Member | undefined> {
    try {
      return await source.server?.read();
    } catch (error) {
      // A guard that has finished closes its connection, which must not fail the read for the others.
      if (this.#sources.has(source)) throw error;
      return undefined;
    }
  }
}
