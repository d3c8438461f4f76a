import type { MagnumCluster } from "../openstack/index.ts";
import type { Goal, Observer, Outcome } from "../rollout/goal.ts";
import type { Adapters, Loop, Place } from "./adapters.ts";
import { Connections } from "./connections.ts";
import { evidenceFiles } from "./evidence.ts";
import { fileWitnesses } from "./report.ts";

interface Run {
  readonly loop: Loop;
  /** The lock is released, and the next run may start. */
  readonly closed: Promise<void>;
}

/** One loop per cluster, which every pool of this process joins. */
export class Runs {
  readonly #adapters: Adapters;
  readonly #signal: AbortSignal;
  /** By the cluster's uuid. Pools that arrive while a run is opening all join it in the same instant. */
  readonly #runs = new Map<string, Promise<Run>>();

  constructor(adapters: Adapters, signal: AbortSignal) {
    this.#adapters = adapters;
    this.#signal = signal;
  }

  async join(cluster: MagnumCluster, place: Place, goal: Goal, observer: Observer): Promise<Outcome> {
    const opening = this.#runs.get(cluster.uuid) ?? this.#open(cluster, place);
    this.#runs.set(cluster.uuid, opening);
    const { loop, closed } = await opening;
    const hasEnded = (): boolean => !loop.accepting;
    if (hasEnded()) {
      await closed;
      return this.join(cluster, place, goal, observer);
    }
    try {
      return await loop.join(goal, observer);
    } finally {
      // The caller may end the process as soon as it has its outcome, and would leave the lock held.
      if (hasEnded()) await closed;
    }
  }

  async allClosed(): Promise<void> {
    await Promise.allSettled([...this.#runs.values()].map(async (opening) => (await opening).closed));
  }

  /** A run has connections of its own: another reader of its journal port would upset the check on its writes. */
  async #open(cluster: MagnumCluster, place: Place): Promise<Run> {
    const adapters = this.#adapters;
    const connections = new Connections(adapters, place, this.#signal);
    const { signal } = connections;
    const close = async (): Promise<void> => {
      await connections.close();
      this.#runs.delete(cluster.uuid);
    };
    try {
      const [driver, kubernetes] = await Promise.all([
        connections.openStack().then((cloud) => cloud.driverFor(cluster)),
        connections.kubernetes(),
      ]);
      const ports = {
        clock: adapters.clock,
        cluster: kubernetes.cluster,
        journal: kubernetes.journal,
        lock: kubernetes.lock,
        driver,
        hooks: adapters.hooks(place, signal),
        evidence: evidenceFiles(place),
        control: kubernetes.control,
        witnesses: [...(kubernetes.witnesses ?? []), ...fileWitnesses(place, adapters.clock)],
      };
      const loop = await adapters.loop(ports, { cluster: cluster.name, signal });
      return { loop, closed: loop.finished.then(close) };
    } catch (error) {
      await close();
      throw error;
    }
  }
}
