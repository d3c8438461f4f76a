import { waitingProgress } from "../../engine/decide/progress.ts";
import type { Goal, ProgressObserver, Outcome } from "../../engine/goal.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { Adapters, LazyConnections, RolloutLoop, ConnectionConfig } from "../connection/adapters.ts";
import { DriverRouter } from "./driver-router.ts";
import type { Cluster, ClusterDriver, DriverPool } from "../../drivers/plugin.ts";
import { Connections } from "../connection/connections.ts";
import { diagnosticsFiles } from "./diagnostics-files.ts";
import type { DrainSource } from "../drain/drain-sources.ts";
import { reportFileRecorders } from "./report-files.ts";
import { runnerNameOf } from "./runner-name.ts";

/** Where a goal is to be run. */
export interface TargetCluster {
  /** Absent for a guard that names no cluster. */
  readonly cluster: Cluster | undefined;
  readonly nodes: readonly Node[];
}

export interface RunRequest {
  readonly targetCluster: TargetCluster;
  readonly connectionConfig: ConnectionConfig;
  readonly goal: Goal;
  readonly observer: ProgressObserver;
  /** Aborting it cancels this goal, and no other. */
  readonly signal?: AbortSignal | undefined;
  /** A guard's goal takes its servers from here. */
  readonly drainSource?: DrainSource;
  /** The goal's pool, followed by all that have a journal. */
  readonly pools?: readonly DriverPool[];
}

interface ClusterRun {
  readonly loop: RolloutLoop;
  readonly driver: DriverRouter;
  /** Maps each pool that has joined to the name of its driver. */
  readonly driverNames: Map<string, string>;
  /** It resolves once the lock is released and the next run may start. */
  readonly closed: Promise<void>;
}

/**
 * A shared Node shows that two kubeconfigs lead to one cluster and one lock. An id does not, because a cluster that no
 * API lists has only its name, which a cluster of another cloud may have too.
 */
function isSameTargetCluster(a: TargetCluster, b: TargetCluster): boolean {
  if (a.cluster && b.cluster && (a.cluster.uuid !== b.cluster.uuid || !a.cluster.standalone))
    return a.cluster.uuid === b.cluster.uuid;
  const uids = new Set(a.nodes.map(({ uid }) => uid));
  return b.nodes.some(({ uid }) => uids.has(uid));
}

/** Resolves when the first of the promises does, or when the signal aborts. */
async function firstOf(promises: readonly (Promise<void> | undefined)[], signal?: AbortSignal): Promise<void> {
  const aborted = Promise.withResolvers<undefined>();
  const onAbort = (): void => aborted.resolve(undefined);
  if (signal?.aborted) onAbort();
  signal?.addEventListener("abort", onAbort);
  await Promise.race([...promises, aborted.promise]).finally(() => signal?.removeEventListener("abort", onAbort));
}

/** Resolves to undefined if the run ends before it can take this goal. */
async function joinRun(
  { loop, driver, driverNames, closed }: ClusterRun,
  { goal, observer, drainSource, pools = [], signal }: RunRequest,
): Promise<Outcome | undefined> {
  const hasEnded = (): boolean => !loop.accepting;
  if (pools[0]) driverNames.set(goal.spec.name, pools[0].driver);
  try {
    if (drainSource && !hasEnded()) await firstOf([driver.drainSources.add(drainSource), closed], signal);
    if (pools.length > 0 && !hasEnded()) await firstOf([driver.addPools(pools), closed], signal);
    return hasEnded() ? undefined : await loop.join(goal, observer, signal);
  } finally {
    if (drainSource) driver.drainSources.remove(drainSource);
    // The caller may end the process as soon as it has its outcome, and would leave the lock held.
    if (hasEnded()) await closed;
  }
}

async function openRouter({ drivers }: Adapters, connections: Connections, cluster: Cluster): Promise<DriverRouter> {
  const open = async (name: string): Promise<ClusterDriver> => (await connections.driver(name)).openCluster(cluster);
  return new DriverRouter({ drivers, cluster, host: await open(cluster.driver), openGuest: open });
}

/** One loop per cluster, which every pool and guard of this process joins. */
export class RunManager {
  readonly #adapters: Adapters;
  readonly #signal: AbortSignal;
  /** Requests that arrive while a run is opening all join it in the same instant. */
  readonly #runs = new Map<TargetCluster, Promise<ClusterRun>>();

  constructor(adapters: Adapters, signal: AbortSignal) {
    this.#adapters = adapters;
    this.#signal = signal;
  }

  async join(request: RunRequest): Promise<Outcome> {
    const { targetCluster, connectionConfig, observer, signal } = request;
    signal?.throwIfAborted();
    const host = this.#runs.keys().find((other) => isSameTargetCluster(other, targetCluster)) ?? targetCluster;
    const opening = this.#runs.get(host) ?? this.#open(targetCluster, connectionConfig);
    this.#runs.set(host, opening);
    const run = await opening;
    if (host.cluster || !targetCluster.cluster) return (await joinRun(run, request)) ?? this.join(request);
    // Guards opened that run without a cluster, so it has no driver that a pool could use.
    observer.progress(waitingProgress("WaitingForDependency", "Waiting for the drains of this update's guards."));
    await firstOf([run.closed], signal);
    return this.join(request);
  }

  async allClosed(): Promise<void> {
    await Promise.allSettled([...this.#runs.values()].map(async (opening) => (await opening).closed));
  }

  /** A run has its own connections, because its journal port remembers what it has read, to detect a conflicting write. */
  async #open(targetCluster: TargetCluster, connectionConfig: ConnectionConfig): Promise<ClusterRun> {
    const { cluster } = targetCluster;
    const adapters = this.#adapters;
    const connections = new Connections(adapters, connectionConfig, this.#signal);
    const { signal } = connections;
    const cancelWatchdog = adapters.watchdog?.(connectionConfig);
    const close = async (): Promise<void> => {
      cancelWatchdog?.();
      await connections.close();
      this.#runs.delete(targetCluster);
    };
    try {
      const [driver, kubernetes] = await Promise.all([
        cluster ? openRouter(adapters, connections, cluster) : new DriverRouter(undefined),
        connections.kubernetes(),
      ]);
      const driverNames = new Map<string, string>();
      const hookConnections: LazyConnections = {
        kubernetes: () => connections.kubernetes(),
        driverOf: async (pool) => (driverNames.has(pool) ? connections.driver(driverNames.get(pool)) : undefined),
      };
      const ports = {
        runner: adapters.runner ?? runnerNameOf(connectionConfig.env),
        clock: adapters.clock,
        cluster: kubernetes.cluster,
        journal: kubernetes.journal,
        lock: kubernetes.lock,
        driver,
        hooks: adapters.hooks(connectionConfig, signal, hookConnections),
        etcd: adapters.etcd?.(connectionConfig, signal),
        controllers: kubernetes.controllers,
        diagnostics: diagnosticsFiles(connectionConfig),
        control: kubernetes.control,
        afterAbort: kubernetes.afterAbort,
        eventRecorders: [
          ...kubernetes.eventRecorders,
          ...reportFileRecorders(connectionConfig, adapters.clock, kubernetes.reports),
        ],
      };
      const loop = await adapters.loop(ports, {
        cluster: cluster?.name ?? connectionConfig.access.context ?? "",
        signal,
      });
      return { loop, driver, driverNames, closed: loop.finished.then(close) };
    } catch (error) {
      await close();
      throw error;
    }
  }
}
