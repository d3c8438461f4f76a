import type { GroupCapabilities, Quota } from "../../../src/engine/model/cloud.ts";
import type { DisruptionBudget, Taint } from "../../../src/engine/model/cluster.ts";
import { selectorOf } from "../../../src/engine/model/selectors.ts";
import type { PortCall } from "../../../src/engine/simulation/port-calls.ts";
import { DEFAULT_CLOUD } from "../../../src/engine/simulation/cloud.ts";
import type { SimulationTiming } from "../../../src/engine/simulation/settings.ts";
import type { PoolConfig } from "../../../src/config/schema/pool.ts";
import { changeOf, ZONE } from "../objects.ts";
import type { FaultyImage, FaultyWorkload } from "./faulty-kubelets.ts";
import type { FaultyCloudBehaviour } from "./faulty-cloud.ts";
import { FaultyWorld } from "./faulty-world.ts";
import { flavorNamed, goalOf, OLD_IMAGE, type GoalOptions } from "./goals.ts";
import { InvariantChecker } from "./invariant-checker.ts";
import { CSI_DRIVER, idOf, localVolumesOf, objectsOf, templateOf, type WorkloadSpec } from "./workloads.ts";

export interface ScenarioPool {
  size: number;
  /** "<pool>-blue" by default. Its nodes are "<group>-0" and so on. */
  group?: string;
  image?: string;
  flavor?: string;
  nodeLabels?: Record<string, string>;
  taints?: Taint[];
  can?: Partial<GroupCapabilities>;
  controlPlane?: boolean;
}

export interface ScenarioSpec {
  /** One group for each, which no journal owns yet. A number is its size. */
  pools: Record<string, number | ScenarioPool>;
  workloads?: WorkloadSpec[];
  /** Besides the workloads' own. Their status is worked out. */
  budgets?: DisruptionBudget[];
  timing?: Partial<SimulationTiming>;
  cloud?: Partial<FaultyCloudBehaviour>;
  images?: Record<string, FaultyImage>;
  /** The quota that is free once the pools exist. */
  quota?: Partial<Quota>;
}

/** For `cloud`: a driver that cannot remove chosen servers. */
export const NO_REMOVE_BY_NAME = { can: { ...DEFAULT_CLOUD.can, removeByName: false } };

export const scenario = (plan: ScenarioSpec) => new Scenario(plan);

/** A world at rest, with every pod scheduled and started, and an invariant checker that watches it. */
export class Scenario {
  readonly world: FaultyWorld;
  checker: InvariantChecker;
  readonly #pools = new Map<string, ScenarioPool & { group: string }>();

  constructor({ pools, workloads = [], budgets = [], timing, cloud, images = {}, quota }: ScenarioSpec) {
    const template = { drivers: [CSI_DRIVER], perNodeLabels: workloads.flatMap(({ localBy }) => localBy ?? []) };
    const world = new FaultyWorld({ timing, cloud: { nodeTemplate: () => template, ...cloud } });
    this.world = world;
    for (const [id, traits] of Object.entries(images)) world.servers.images.set(id, traits);
    world.clock.runInPast(() => {
      for (const [name, pool] of Object.entries(pools))
        this.#addPool(name, typeof pool === "number" ? { size: pool } : pool);
      for (const plan of workloads) if (plan.kind === "DaemonSet") this.deploy(plan);
    });
    world.clock.runInPast(() => {
      for (const plan of workloads) if (plan.kind !== "DaemonSet") this.deploy(plan);
      world.seed({ objects: budgets.map(changeOf) });
    });
    this.#datePodsBack();
    this.#tieVolumesToZones();
    world.servers.quota = { ...world.servers.quota, ...quota };
    this.checker = this.resetChecker();
  }

  get clock() {
    return this.world.clock;
  }

  /** Starts a fresh record, as between one rollout and the next. */
  resetChecker() {
    const poolOfGroup = new Map([...this.#pools].map(([name, { group }]) => [group, name]));
    return (this.checker = new InvariantChecker(this.world, poolOfGroup));
  }

  /** Adds a workload, whose pods then take their usual time to start. */
  deploy(plan: WorkloadSpec) {
    const { world } = this;
    const { startMs, stopMs, detachMs, runMs, neverReady, dependsOn } = plan;
    const behaviour: FaultyWorkload = { startMs, stopMs, detachMs, runMs, neverReady, dependsOn };
    world.behaviours.set(idOf(plan), behaviour);
    for (const volume of localVolumesOf(plan)) world.provisioner.expect(volume);
    if (plan.kind === "DaemonSet") world.controllers.adopt(templateOf(plan));
    world.seed({ objects: objectsOf(plan, world.clock.now()) });
  }

  /** Adopts the pool's group and asks for the new image, at the same size and flavor, unless `config` differs. */
  goal(pool: string, config: Partial<PoolConfig> = {}, rest: GoalOptions = {}) {
    const plan = this.#pools.get(pool);
    const { size, group: adopt, flavor, nodeLabels, taints } = plan ?? {};
    return goalOf(
      pool,
      plan ? { size, adopt, flavor: flavorNamed(flavor).name, nodeLabels, taints, ...config } : config,
      rest,
    );
  }

  /** The goal that the pool already meets, for the run that adopts it. */
  adoption(pool: string, config: Partial<PoolConfig> = {}) {
    return this.goal(pool, { image: this.#pools.get(pool)?.image ?? OLD_IMAGE, ...config });
  }

  /** One runner's ports. `killAt` counts that runner's writes from 1, and kills it before or after the effect. */
  runner(options: { killAt?: number; phase?: PortCall["phase"]; graceful?: boolean } = {}) {
    const { killAt, phase = "after", graceful } = options;
    const controller = new AbortController();
    const { signal } = controller;
    const kill = () => controller.abort(new Error("The runner was killed."));
    let writes = 0;
    if (killAt !== undefined) {
      this.world.calls.intercept((call) => {
        if (call.signal !== signal) return;
        if (call.phase === "before") writes += 1;
        if (writes === killAt && call.phase === phase) kill();
      });
    }
    return { ports: this.world.portsFor(signal, { graceful }), signal, kill };
  }

  /** By name, with those that are terminating or finished. */
  pods(app?: string) {
    const pods = [...this.world.store.pods.values()].filter(({ labels }) => app === undefined || labels.app === app);
    return pods.sort((a, b) => a.name.localeCompare(b.name));
  }

  /** How many servers there are of each image. */
  images() {
    const byImage = Map.groupBy(this.world.servers.all.values(), ({ imageId }) => imageId);
    return Object.fromEntries([...byImage].map(([imageId, servers]) => [imageId, servers.length]));
  }

  #addPool(pool: string, plan: ScenarioPool) {
    const {
      size,
      group = `${pool}-blue`,
      image = OLD_IMAGE,
      nodeLabels = {},
      taints = [],
      controlPlane = false,
    } = plan;
    const { cloud } = this.world;
    this.#pools.set(pool, { ...plan, group });
    const settings = { ...cloud.traits.defaultSettings, nodeLabels, taints };
    cloud.create(
      { name: group, pool, size, imageId: image, flavor: flavorNamed(plan.flavor), settings },
      { madeFor: undefined, controlPlane, can: { ...cloud.traits.can, ...plan.can } },
    );
  }

  /** The past took no time, but a real pod's timestamps show how long it took to start. */
  #datePodsBack() {
    const { store, behaviours, timing } = this.world;
    for (const { uid, owner, createdAt } of [...store.pods.values()])
      store.updatePod(uid, { createdAt: createdAt - (behaviours.get(owner?.id ?? "")?.startMs ?? timing.podStartMs) });
  }

  #tieVolumesToZones() {
    const { store } = this.world;
    for (const pod of store.pods.values()) {
      const zone = store.nodes.get(pod.nodeName ?? "")?.labels[ZONE];
      if (zone === undefined) continue;
      for (const volume of store.index.volumesOf(pod).filter(({ nodeAffinity }) => !nodeAffinity)) {
        store.apply({ kind: "volume", object: { ...volume, nodeAffinity: [selectorOf({ [ZONE]: zone })] } });
      }
    }
  }
}
