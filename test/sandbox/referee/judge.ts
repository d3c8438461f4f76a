import type { PowerOff } from "../servers.ts";
import { BalancerReplay } from "./balancers.ts";
import { LocalDataReplay } from "./local-data.ts";
import { NodeReplay } from "./nodes.ts";
import { PodReplay } from "./pods.ts";
import type { RefereeRecord, Removal, WorkloadRecord } from "./record.ts";
import type { Entry } from "./timeline.ts";

/** What the referee saw of the servers that it counts. */
export interface ServerLog {
  readonly old: ReadonlySet<string>;
  readonly requestedAtMs: ReadonlyMap<string, number>;
  readonly goneAtMs: ReadonlyMap<string, number>;
  readonly peak: number;
}

/** The state of a server at the moment when it lost power or was removed. */
export interface PowerLossState extends Omit<Removal, "pods"> {
  readonly action: PowerOff;
  readonly entry: Entry;
}

export interface Observations {
  readonly initial: readonly Entry[];
  readonly entries: readonly Entry[];
  readonly servers: ServerLog;
  readonly inspections: readonly PowerLossState[];
  readonly orphanedResources: readonly string[];
  readonly livingServers: ReadonlySet<string>;
  readonly names: readonly string[];
  readonly endMs: number;
}

const ratio = (moves: number, pods: number): number => (pods === 0 ? 0 : moves / pods);

/** Replays the observations in the order in which they happened. */
export function judge(observations: Observations): RefereeRecord {
  const { initial, entries, servers, inspections, orphanedResources, livingServers, names, endMs } = observations;
  const [data, balancers] = [new LocalDataReplay(initial), new BalancerReplay(initial)];
  const pods = new PodReplay(initial);
  const counted = new Set([...servers.old, ...servers.requestedAtMs.keys()]);
  const nodes = new NodeReplay(initial, { counted, old: servers.old });
  let evictedBeforeNewNodeReady = false;
  // A power-off carries the revision of the read that followed it, so it comes after the change of that revision.
  const rankOf = (entry: Entry): number => entry.revision + (entry.kind === "power-off" ? 0.5 : 0);
  for (const entry of entries.toSorted((a, b) => rankOf(a) - rankOf(b))) {
    for (const replay of [pods, nodes, data, balancers]) replay.apply(entry);
    evictedBeforeNewNodeReady ||= pods.evictions.length > 0 && nodes.firstNewReadyAtMs === undefined;
  }

  const losses = inspections.map(({ action, entry, ...loss }) => ({
    action,
    loss: { ...loss, pods: pods.stranded.get(entry) ?? [] },
  }));
  const removals = losses.filter(({ action }) => action === "remove").map(({ loss }) => loss);
  const interruptions = losses.flatMap(({ action, loss }) =>
    action === "remove" || action === "failure" || !loss.wasRunning ? [] : [{ ...loss, action }],
  );
  const removedNodes = new Set([...removals, ...interruptions].map(({ node }) => node));
  const displaced = initial
    .flatMap((entry) => (entry.kind === "pod" ? [entry.pod] : []))
    .filter((pod) => !pod.resident && !pod.finished && !pod.terminating && removedNodes.has(pod.node ?? ""));
  const workloads = [...pods.workloads].map(([id, tally]): [string, WorkloadRecord] => {
    const { desiredAtStart, desired, readyAtStart, lowestReady, wasScaledToZero, gone: deleted } = tally;
    const evictions = pods.evictions.filter(({ workload }) => workload === id).length;
    const movesPerPod = ratio(evictions, displaced.filter(({ workload }) => workload === id).length);
    const counts = { desiredAtStart, desired, readyAtStart, lowestReady, ready: pods.readyOf(id) };
    return [id, { ...counts, wasScaledToZero, deleted, evictions, movesPerPod }];
  });

  const oldGoneAtMs = [...servers.old].flatMap((id) => servers.goneAtMs.get(id) ?? []);
  const oldRemovals = removals.filter(({ serverId }) => servers.old.has(serverId));
  const areOldGone = oldGoneAtMs.length > 0 && oldRemovals.every(({ serverId }) => servers.goneAtMs.has(serverId));
  return {
    workloads: Object.fromEntries(workloads),
    budgetsBroken: [...pods.budgetsBroken.values()],
    wentDown: [...pods.wentDown.values()],
    takenDown: [...pods.takenDown.values()],
    outpaced: [...pods.outpaced.values()],
    evictions: pods.evictions,
    deletedWithoutEviction: pods.deletions,
    removals,
    interruptions,
    dataLost: data.lost,
    unprovenMembers: balancers.unprovenMembers(endMs),
    removedMembers: balancers.removedMembers(),
    emptiedBalancers: [...balancers.emptied.values()],
    movesPerPod: ratio(pods.evictions.length, displaced.length),
    serversAtStart: servers.old.size,
    serversRequested: servers.requestedAtMs.size,
    peakServers: servers.peak,
    oldServersLeft: servers.old.size - oldGoneAtMs.length,
    lowestReadyNodes: nodes.lowestReady,
    evictedBeforeNewNodeReady,
    firstRequestAtMs: [...servers.requestedAtMs.values()][0],
    firstNewNodeReadyAtMs: nodes.firstNewReadyAtMs,
    firstEvictionAtMs: pods.evictions[0]?.atMs,
    finishedAtMs:
      areOldGone && pods.wholeSinceMs !== undefined ? Math.max(pods.wholeSinceMs, ...oldGoneAtMs) : undefined,
    markedNodes: [...nodes.marked],
    releasedPods: pods.released(),
    names,
    leftovers: nodes.leftovers(livingServers),
    orphanedResources,
  };
}
