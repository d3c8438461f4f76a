/** A cloud, a cluster and a loop that only answer and keep count. */
import type { Adapters } from "../../../src/service/connection/adapters.ts";
import { systemClock } from "../../../src/lib/system-clock.ts";
import { PoolService } from "../../../src/service/pool-service.ts";
import { ConfigError } from "../../../src/lib/errors.ts";
import { buildTemplate } from "../../../src/drivers/index.ts";
import { POOL_LABEL } from "../../../src/engine/model/node-state.ts";
import { parsePool } from "../../../src/config/schema/pool.ts";
import { node } from "../../support/objects.ts";
import { onFakeOpenStack } from "../../support/fake-openstack.ts";
import { novaLabels } from "../../../src/drivers/nova/stored-settings.ts";

export const LARGE = { id: "4", name: "m1.large", vcpus: 4, ramMiB: 8192 };
export const OWNER = { id: "owner-1", name: "workers", scope: "test" };
const POOL = { image: "ubuntu", flavor: "m1.large", size: 2 };

export const request = (pool = {}, { name = "workers", ...rest } = {}) => ({
  access: { cluster: "prod" },
  spec: parsePool(name, { ...POOL, ...pool }),
  owner: OWNER,
  env: {},
  cwd: "/",
  ...rest,
});

export const group = (name, serverIds, rest = {}) => ({
  name,
  size: serverIds.length,
  status: "stable",
  settings: { labels: {} },
  can: { resize: true, removeByName: true, reachZero: true, delete: true },
  members: serverIds.map((id) => ({ id, name: `server-${id}`, status: "running" })),
  ...rest,
});

export const journal = (pool = "workers", imageId = "image-1", config = {}) => {
  const template = buildTemplate(parsePool(pool, { ...POOL, ...config }), imageId, LARGE);
  return {
    version: 1,
    pool,
    owner: OWNER,
    inherited: {
      role: "worker",
      labels: "nova" in config ? novaLabels({ cluster: "prod", project: "shop" }) : {},
      nodeLabels: {},
      taints: [],
    },
    generations: [{ group: "blue", hash: template.hash }],
    settled: { ...template, group: "blue" },
  };
};

const configError = (path, message) => new ConfigError([{ path, message }]);

class FakeLoop {
  accepting = true;
  joined = [];
  #open = 0;
  #end = Promise.withResolvers();
  finished = this.#end.promise;

  constructor(world, signal) {
    this.world = world;
    this.signal = signal;
  }

  async join(goal) {
    this.joined.push(goal);
    this.#open++;
    try {
      return await this.world.outcome(goal, this.signal);
    } finally {
      if (--this.#open === 0) {
        this.accepting = false;
        void this.world.lockReleased().then(this.#end.resolve);
      }
    }
  }
}

export class World {
  clusters = [{ uuid: "uuid-1", name: "prod" }];
  images = [{ id: "image-1", name: "ubuntu", kubernetesVersion: "v1.34.3" }];
  flavors = [LARGE];
  groups = [group("blue", ["a", "b"])];
  nodes = ["a", "b"].map((serverId) => node(`node-${serverId}`, { serverId, labels: { [POOL_LABEL]: "workers" } }));
  journals = [];
  scope = { projectId: "shop", region: "one" };
  cloudError;
  kubernetesError;
  outcome = async () => ({ kind: "done", journal: undefined, nodes: [] });
  lockReleased = async () => undefined;

  calls = [];
  loops = [];
  openConnections = 0;
  notices = [];
  observer = { progress: () => undefined, notice: (_, text) => void this.notices.push(text) };

  get goals() {
    return this.loops.flatMap((loop) => loop.joined);
  }

  count(call) {
    return this.calls.filter((made) => made === call).length;
  }

  poolService(lingerMs = 0, clock = systemClock, ...morePlugins) {
    return new PoolService(this.adapters(clock, ...morePlugins), lingerMs);
  }

  adapters(clock = systemClock, ...morePlugins) {
    const adapters = {
      clock,
      ...onFakeOpenStack(async () => this.#open(this.cloudError, this.#cloud()), ...morePlugins),
      kubernetes: async () =>
        this.#open(this.kubernetesError, {
          eventRecorders: [],
          cluster: { listNodes: async () => this.nodes },
          journal: { readAll: async () => new Map(this.journals.map((entry) => [entry.pool, JSON.stringify(entry)])) },
        }),
      hooks: () => ({}),
      loop: async (_, { signal }) => this.loops[this.loops.push(new FakeLoop(this, signal)) - 1],
    };
    return adapters as Adapters;
  }

  #open(error, connection) {
    if (error) throw error;
    this.openConnections++;
    return { ...connection, close: () => void this.openConnections-- };
  }

  #cloud() {
    const find = (path, items) => async (reference) => {
      const found = items().find(({ id, name }) => id === reference || name === reference);
      if (!found) throw configError(path, `no ${reference}.`);
      return found;
    };
    const driver = {
      observe: async () => {
        this.calls.push("observe");
        return { groups: new Map(this.groups.map((each) => [each.name, each])) };
      },
      delete: async ({ name }) => {
        this.calls.push(`delete ${name}`);
        this.groups = this.groups.filter((each) => each.name !== name);
      },
      empty: async ({ name }) => {
        this.calls.push(`empty ${name}`);
        this.groups = this.groups.map((each) => (each.name === name ? { ...each, size: 0, members: [] } : each));
      },
    };
    return {
      source: "the test",
      ...this.scope,
      catalog: { image: find("image", () => this.images), flavor: find("flavor", () => this.flavors) },
      findCluster: async (reference) => this.clusters.find(({ uuid, name }) => [uuid, name].includes(reference)),
      listClusterNames: async () => this.clusters.map(({ name }) => name),
      driverFor: async () => driver,
    };
  }
}
