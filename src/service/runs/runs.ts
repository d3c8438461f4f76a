import type { NovaPool } from "../../drivers/nova/pool.ts";
import { waitingProgress } from "../../engine/decide/progress.ts";
import type { Goal, ProgressObserver, Outcome } from "../../engine/goal.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { Adapters, RolloutLoop, ConnectionConfig } from "../connection/adapters.ts";
import { CompositeDriver } from "./composite-driver.ts";
import { type Cluster, clusterTagOf } from "../connection/cluster-identity.ts";
import { Connections } from "../connection/connections.ts";
import { diagnosticsFiles } from "./diagnostics-files.ts";
import { type GuardedPool, GuardAwareDriver } from "../drain/drain-only-driver.ts";
import { reportFileRecorders } from "./report-files.ts";

/** Where a goal is to be run. */
export interface TargetCluster {
  /** Absent for a guard that needs nothing of Magnum. */
  readonly cluster: Cluster | undefined;
  readonly nodes: readonly Node[];
}

export interface RunRequest {
  readonly targetCluster: TargetCluster;
  readonly connectionConfig: ConnectionConfig;
  readonly goal: Goal;
  readonly observer: ProgressObserver;
  /** A guard's. */
  readonly guardedPool?: GuardedPool;
  /** A Nova pool, followed by the cluster's others. */
  readonly novaPools?: readonly NovaPool[];
}

interface ClusterRun {
  readonly loop: RolloutLoop;
  readonly driver: GuardAwareDriver;
  readonly groups: CompositeDriver | undefined;
  /** The lock is released, and the next run may start. */
  readonly closed: Promise<void>;
}

/** Without Magnum's word, it is their Nodes that show two kubeconfigs to lead to one cluster, and so to one lock. */
function isSameTargetCluster(a: TargetCluster, b: TargetCluster): boolean {
  if (a.cluster && b.cluster) return a.cluster.uuid === b.cluster.uuid;
  const uids = new Set(a.nodes.map(({ uid }) => uid));
  return b.nodes.some(({ uid }) => uids.has(uid));
}

/** Undefined if the run ends before it can take this participant. */
async function joinRun(
  { loop, driver, groups, closed }: ClusterRun,
  { goal, observer, guardedPool, novaPools = [] }: RunRequest,
): Promise<Outcome | undefined> {
  const hasEnded = (): boolean => !loop.accepting;
  try {
    if (guardedPool && !hasEnded()) await Promise.race([driver.addGuardedPool(guardedPool), closed]);
    if (novaPools.length > 0 && !hasEnded()) await Promise.race([groups?.registerPools(novaPools), closed]);
    return hasEnded() ? undefined : await loop.join(goal, observer);
  } finally {
    if (guardedPool) driver.removeGuardedPool(guardedPool);
    // The caller may end the process as soon as it has its outcome, and would leave the lock held.
    if (hasEnded()) await closed;
  }
}

async function openDriver(connections: Connections, cluster: Cluster): Promise<CompositeDriver> {
  const cloud = await connections.openStack();
  const magnum = cluster.standalone ? undefined : await cloud.driverFor(cluster);
  return new CompositeDriver(magnum, () => cloud.novaPools({ tag: clusterTagOf(cluster), name: cluster.name }));
}

/** One loop per cluster, which every pool and guard of this process joins. */
export class RunManager {
  readonly #adapters: Adapters;
  readonly #signal: AbortSignal;
  /** Those that arrive while a run is opening all join it in the same instant. */
  readonly #runs = new Map<TargetCluster, Promise<ClusterRun>>();

  constructor(adapters: Adapters, signal: AbortSignal) {
    this.#adapters = adapters;
    this.#signal = signal;
  }

  async join(request: RunRequest): Promise<Outcome> {
    const { targetCluster, connectionConfig, observer } = request;
    const host = this.#runs.keys().find((other) => isSameTargetCluster(other, targetCluster)) ?? targetCluster;
    const opening = this.#runs.get(host) ?? this.#open(targetCluster, connectionConfig);
    this.#runs.set(host, opening);
    const run = await opening;
    if (host.cluster || !targetCluster.cluster) return (await joinRun(run, request)) ?? this.join(request);
    // That run has no Magnum driver.
    observer.progress(waitingProgress("WaitingForDependency", "Waiting for the drains of this update's guards."));
    await run.closed;
    return this.join(request);
  }

  async allClosed(): Promise<void> {
    await Promise.allSettled([...this.#runs.values()].map(async (opening) => (await opening).closed));
  }

  /** A run has connections of its own: another reader of its journal port would upset the check on its writes. */
  async #open(site: TargetCluster, place: ConnectionConfig): Promise<ClusterRun> {
    const { cluster } = site;
    const adapters = this.#adapters;
    const connections = new Connections(adapters, place, this.#signal);
    const { signal } = connections;
    const cancelWatchdog = adapters.watchdog?.(place);
    const close = async (): Promise<void> => {
      cancelWatchdog?.();
      await connections.close();
      this.#runs.delete(site);
    };
    try {
      const [groups, kubernetes] = await Promise.all([
        cluster && openDriver(connections, cluster),
        connections.kubernetes(),
      ]);
      const driver = new GuardAwareDriver(groups);
      const ports = {
        clock: adapters.clock,
        cluster: kubernetes.cluster,
        journal: kubernetes.journal,
        lock: kubernetes.lock,
        driver,
        hooks: adapters.hooks(place, signal, connections),
        etcd: adapters.etcd?.(place, signal),
        controllers: kubernetes.controllers,
        diagnostics: diagnosticsFiles(place),
        control: kubernetes.control,
        afterAbort: kubernetes.afterAbort,
        eventRecorders: [...(kubernetes.eventRecorders ?? []), ...reportFileRecorders(place, adapters.clock)],
      };
      const loop = await adapters.loop(ports, { cluster: cluster?.name ?? place.access.context ?? "", signal });
      return { loop, driver, groups, closed: loop.finished.then(close) };
    } catch (error) {
      await close();
      throw error;
    }
  }
}
