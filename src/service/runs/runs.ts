import type { NovaPool } from "../../drivers/nova/pool.ts";
import { waitingProgress } from "../../engine/decide/progress.ts";
import type { Goal, Observer, Outcome } from "../../engine/goal.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { Adapters, Loop, Place } from "../connection/adapters.ts";
import { ClusterDriver } from "./composite-driver.ts";
import { type Cluster, tagOf } from "../connection/cluster-identity.ts";
import { Connections } from "../connection/connections.ts";
import { evidenceFiles } from "./diagnostics-files.ts";
import { type Cover, GuardingDriver } from "../drain/drain-only-driver.ts";
import { fileWitnesses } from "./report-files.ts";

/** Where a goal is to be run. */
export interface Site {
  /** Absent for a guard that needs nothing of Magnum. */
  readonly cluster: Cluster | undefined;
  readonly nodes: readonly Node[];
}

export interface Participant {
  readonly site: Site;
  readonly place: Place;
  readonly goal: Goal;
  readonly observer: Observer;
  /** A guard's. */
  readonly cover?: Cover;
  /** A Nova pool, followed by the cluster's others. */
  readonly novaPools?: readonly NovaPool[];
}

interface Run {
  readonly loop: Loop;
  readonly driver: GuardingDriver;
  readonly groups: ClusterDriver | undefined;
  /** The lock is released, and the next run may start. */
  readonly closed: Promise<void>;
}

/** Without Magnum's word, it is their Nodes that show two kubeconfigs to lead to one cluster, and so to one lock. */
function isSameSite(a: Site, b: Site): boolean {
  if (a.cluster && b.cluster) return a.cluster.uuid === b.cluster.uuid;
  const uids = new Set(a.nodes.map(({ uid }) => uid));
  return b.nodes.some(({ uid }) => uids.has(uid));
}

/** Undefined if the run ends before it can take this participant. */
async function takePart(
  { loop, driver, groups, closed }: Run,
  { goal, observer, cover, novaPools = [] }: Participant,
): Promise<Outcome | undefined> {
  const hasEnded = (): boolean => !loop.accepting;
  try {
    if (cover && !hasEnded()) await Promise.race([driver.show(cover), closed]);
    if (novaPools.length > 0 && !hasEnded()) await Promise.race([groups?.enlist(novaPools), closed]);
    return hasEnded() ? undefined : await loop.join(goal, observer);
  } finally {
    if (cover) driver.hide(cover);
    // The caller may end the process as soon as it has its outcome, and would leave the lock held.
    if (hasEnded()) await closed;
  }
}

async function openDriver(connections: Connections, cluster: Cluster): Promise<ClusterDriver> {
  const cloud = await connections.openStack();
  const magnum = cluster.free ? undefined : await cloud.driverFor(cluster);
  return new ClusterDriver(magnum, () => cloud.novaPools({ tag: tagOf(cluster), name: cluster.name }));
}

/** One loop per cluster, which every pool and guard of this process joins. */
export class Runs {
  readonly #adapters: Adapters;
  readonly #signal: AbortSignal;
  /** Those that arrive while a run is opening all join it in the same instant. */
  readonly #runs = new Map<Site, Promise<Run>>();

  constructor(adapters: Adapters, signal: AbortSignal) {
    this.#adapters = adapters;
    this.#signal = signal;
  }

  async join(participant: Participant): Promise<Outcome> {
    const { site, place, observer } = participant;
    const host = this.#runs.keys().find((other) => isSameSite(other, site)) ?? site;
    const opening = this.#runs.get(host) ?? this.#open(site, place);
    this.#runs.set(host, opening);
    const run = await opening;
    if (host.cluster || !site.cluster) return (await takePart(run, participant)) ?? this.join(participant);
    // That run has no Magnum driver.
    observer.progress(waitingProgress("Waiting for the drains of this update's guards."));
    await run.closed;
    return this.join(participant);
  }

  async allClosed(): Promise<void> {
    await Promise.allSettled([...this.#runs.values()].map(async (opening) => (await opening).closed));
  }

  /** A run has connections of its own: another reader of its journal port would upset the check on its writes. */
  async #open(site: Site, place: Place): Promise<Run> {
    const { cluster } = site;
    const adapters = this.#adapters;
    const connections = new Connections(adapters, place, this.#signal);
    const { signal } = connections;
    const callOff = adapters.watchdog?.(place);
    const close = async (): Promise<void> => {
      callOff?.();
      await connections.close();
      this.#runs.delete(site);
    };
    try {
      const [groups, kubernetes] = await Promise.all([
        cluster && openDriver(connections, cluster),
        connections.kubernetes(),
      ]);
      const driver = new GuardingDriver(groups);
      const ports = {
        clock: adapters.clock,
        cluster: kubernetes.cluster,
        journal: kubernetes.journal,
        lock: kubernetes.lock,
        driver,
        hooks: adapters.hooks(place, signal, connections),
        etcd: adapters.etcd?.(place, signal),
        controllers: kubernetes.controllers,
        evidence: evidenceFiles(place),
        control: kubernetes.control,
        afterAbort: kubernetes.afterAbort,
        witnesses: [...(kubernetes.witnesses ?? []), ...fileWitnesses(place, adapters.clock)],
      };
      const loop = await adapters.loop(ports, { cluster: cluster?.name ?? place.access.context ?? "", signal });
      return { loop, driver, groups, closed: loop.finished.then(close) };
    } catch (error) {
      await close();
      throw error;
    }
  }
}
