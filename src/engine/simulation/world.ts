import type { Flavor, Group, Quota } from "../model/cloud.ts";
import type { ClusterChange } from "../model/cluster.ts";
import type { Ports } from "../ports.ts";
import { PortCalls } from "./port-calls.ts";
import { VirtualClock } from "./virtual-clock.ts";
import { Cloud, type CloudBehaviour } from "./cloud.ts";
import { clusterPort } from "./cluster-port.ts";
import { WorkloadControllers } from "./workload-controllers.ts";
import { DisruptionController } from "./disruption.ts";
import { driverPort } from "./driver-port.ts";
import { Etcd } from "./etcd.ts";
import { Hooks } from "./hooks.ts";
import { Journals } from "./journals.ts";
import { Kubelets } from "./kubelets.ts";
import { Lock } from "./lock.ts";
import { NodeLifecycle } from "./node-lifecycle.ts";
import { VolumeProvisioner } from "./volume-provisioner.ts";
import { Scheduler } from "./scheduler.ts";
import { Servers } from "./servers.ts";
import { type WorkloadBehaviour, DEFAULT_TIMING, type SimulationTiming } from "./settings.ts";
import { type SimulationEnv, Store } from "./store.ts";
import { Watches } from "./watches.ts";

export interface WorldOptions {
  /** Epoch milliseconds. */
  readonly now?: number;
  readonly timing?: Partial<SimulationTiming> | undefined;
  readonly cloud?: Partial<CloudBehaviour>;
  /** The prefix keeps generated names and ids apart from those of the seeded objects. */
  readonly serialPrefix?: string;
}

/** A cluster and a cloud as they were read. */
export interface Seed {
  readonly objects: Iterable<ClusterChange>;
  readonly groups?: Iterable<{ readonly group: Group; readonly flavor: Flavor }>;
  readonly quota?: Quota;
  readonly journals?: ReadonlyMap<string, string>;
}

/** Tests replace these parts with subclasses that inject faults. */
const DEFAULT_PARTS = { PortCalls, Kubelets, Servers, Cloud, Watches, Lock, Etcd };

/** A cluster and its cloud, in memory and on a virtual clock. */
export class World implements SimulationEnv {
  readonly clock: VirtualClock;
  readonly store: Store;
  readonly timing: SimulationTiming;
  readonly behaviours = new Map<string, WorkloadBehaviour>();
  readonly calls: PortCalls;
  readonly controllers: WorkloadControllers;
  readonly disruption: DisruptionController;
  readonly scheduler: Scheduler;
  readonly provisioner: VolumeProvisioner;
  readonly servers: Servers;
  readonly cloud: Cloud;
  readonly watches: Watches;
  readonly journals: Journals;
  readonly lock: Lock;
  readonly hooks: Hooks;
  readonly etcd: Etcd;
  /** By file name. */
  readonly diagnostics = new Map<string, string>();
  /** The API server's version. */
  version = "v1.34.3";
  readonly #kubelets: Kubelets;

  constructor({ now, timing, cloud, serialPrefix }: WorldOptions = {}, parts = DEFAULT_PARTS) {
    this.clock = new VirtualClock(now);
    this.store = new Store(this.clock, serialPrefix);
    this.timing = { ...DEFAULT_TIMING, ...timing };
    this.calls = new parts.PortCalls(this.clock);
    this.controllers = new WorkloadControllers(this);
    this.disruption = new DisruptionController(this, this.controllers);
    this.scheduler = new Scheduler(this);
    this.provisioner = new VolumeProvisioner(this);
    this.#kubelets = new parts.Kubelets(this);
    this.servers = new parts.Servers(this, this.#kubelets, new NodeLifecycle(this, this.#kubelets));
    this.cloud = new parts.Cloud(this, this.servers, cloud);
    this.watches = new parts.Watches(this);
    this.journals = new Journals(this.calls, this.timing);
    this.lock = new parts.Lock(this.calls, this.timing);
    this.hooks = new Hooks(this, this.calls);
    this.etcd = new parts.Etcd(this, (nodeName) => this.#kubelets.isUnreachable(nodeName));
  }

  /** Controllers take their templates from the seeded pods. A node that is not Ready stays unreachable. */
  seed({ objects, groups = [], quota, journals = new Map<string, string>() }: Seed): this {
    for (const change of objects) {
      if (change.kind === "pod") this.controllers.adopt(change.object);
      if (change.kind === "node" && !change.object.ready) this.#kubelets.disconnect(change.object.name);
      this.store.apply(change);
    }
    for (const { group, flavor } of groups) this.cloud.adopt(group, flavor);
    for (const [pool, text] of journals) this.journals.texts.set(pool, text);
    if (quota) this.servers.quota = quota;
    return this;
  }

  /**
   * Returns the ports for one runner. An abort kills the runner: its calls reject and have no further effect, and its
   * lock is left to expire. If `graceful` is set, the runner can still wind down and release the lock.
   */
  portsFor(signal: AbortSignal, { graceful = false } = {}): Ports {
    const { clock, calls } = this;
    return {
      clock: { now: () => clock.now(), after: (delayMs, callback) => clock.after(delayMs, callback) },
      cluster: clusterPort(this, signal),
      driver: driverPort(this, signal),
      journal: this.journals.portFor(signal),
      lock: this.lock.portFor(signal, graceful),
      hooks: this.hooks.portFor(signal),
      etcd: this.etcd.portFor(signal),
      afterAbort: graceful ? () => this.portsFor(AbortSignal.any([])) : undefined,
      diagnostics: {
        save: (name, text) =>
          calls.make({ kind: "diagnostics.save", subject: name, signal, latencyMs: 0 }, () => {
            this.diagnostics.set(name, text);
            return `evidence/${name}`;
          }),
      },
    };
  }
}
