/** Records how healthy the workloads were before the rollout, so that only new failures count against the new nodes. */
import type { ClusterView, WorkloadPods } from "../../model/index/cluster-index.ts";
import type { Journal, Operation } from "../../journal.ts";
import { expectedDaemonSets } from "../../scheduling/daemonsets.ts";
import type { Member } from "../../model/cloud.ts";
import type { Pod } from "../../model/cluster.ts";
import { isDownWithItsNode } from "../../model/pod-failures.ts";
import { isHealthy, isLive, workloadIdOf } from "../../model/pods.ts";
import { isExpectedBack } from "../../model/node-pods.ts";
import { mayBeLocal } from "../../model/topology.ts";
import type { PoolContext } from "../pool-context.ts";
import { groupsOf, nameOf, poolMembersOf } from "../pool-members.ts";
import type { PodMove, Snapshot } from "../snapshot.ts";

const desiredOf = (cluster: ClusterView, { id, live }: WorkloadPods): number =>
  cluster.workloads.get(id)?.replicas ?? live;

/** Lists every workload whose pods are recreated when they go, even one that has no pod now. */
function recreatedWorkloads(cluster: ClusterView): WorkloadPods[] {
  const withPods = cluster.replicas
    .values()
    .filter(({ pods }) => pods.values().some((pod) => isExpectedBack(cluster, pod)));
  const without = cluster.workloads
    .values()
    .filter(({ id, kind }) => kind !== "DaemonSet" && !cluster.replicas.get(id)?.pods.size)
    .map(({ id }) => ({ id, pods: new Set<Pod>(), live: 0, healthy: 0 }));
  return [...withPods, ...without];
}

/**
 * Lists the DaemonSets that have no healthy pod on the pool's nodes. One that does not belong on those nodes is listed
 * if it has pods and none is healthy.
 */
function brokenDaemonSets({ cluster, now }: Snapshot, members: readonly Member[]): string[] {
  const nodes = members.flatMap(({ id }) => cluster.nodeOfServer(id) ?? []).filter(({ ready }) => ready);
  const names = new Set(nodes.map(({ name }) => name));
  const expected = new Set(nodes.flatMap((node) => expectedDaemonSets(cluster, node)));
  const mayWork = (pod: Pod): boolean =>
    isHealthy(pod) || isDownWithItsNode(pod, cluster.nodes.get(pod.nodeName ?? ""), now);
  const broken = cluster.daemonSets.values().filter((daemonSet) => {
    const pods = [...(cluster.replicas.get(daemonSet.id)?.pods ?? [])];
    if (!expected.has(daemonSet)) return pods.length > 0 && !pods.some(isHealthy);
    return !pods.some((pod) => mayWork(pod) && names.has(pod.nodeName ?? ""));
  });
  return broken.map(({ id }) => id).toArray();
}

/** Lists the pods that went down with a deleted server. Once its Node has gone too, they start elsewhere. */
function podsOfDeletedServers({ cloud, cluster, now }: Snapshot): Pod[] {
  const names = cloud.groups.values().flatMap(({ staleNodes }) => staleNodes);
  return [...names].flatMap((name) =>
    [...cluster.loadOf(name).movable.keys()].filter(
      (pod) =>
        isLive(pod) && isDownWithItsNode(pod, cluster.nodes.get(name), now) && !cluster.volumesOf(pod).some(mayBeLocal),
    ),
  );
}

/** Maps each workload that lacks healthy pods to the number that it has, or is about to have again. */
export function degradedWorkloads(snapshot: Snapshot, members: readonly Member[]): Record<string, number> {
  const { cluster } = snapshot;
  const returning = Map.groupBy(podsOfDeletedServers(snapshot), workloadIdOf);
  const short = recreatedWorkloads(cluster).flatMap((replicas) => {
    const healthy = replicas.healthy + (returning.get(replicas.id)?.length ?? 0);
    return healthy < desiredOf(cluster, replicas) ? [[replicas.id, healthy] as const] : [];
  });
  return Object.fromEntries([...short, ...brokenDaemonSets(snapshot, members).map((id) => [id, 0] as const)]);
}

/** Maps the name of each of the pool's nodes to whether this operation has added it. */
function isNewByNodeName(snapshot: Snapshot, journal: Journal, { established }: Operation): Map<string, boolean> {
  const before = new Set(established);
  const nodes = groupsOf(snapshot, journal)
    .flatMap(({ members }) => members)
    .flatMap(({ id }) => {
      const node = snapshot.cluster.nodeOfServer(id);
      return node ? [[node.name, !before.has(id)] as const] : [];
    });
  return new Map(nodes);
}

/** Tells whether a workload may have been moved by an earlier run of this operation. */
function movedByOperation(
  snapshot: Snapshot,
  journal: Journal,
  operation: Operation,
): (replicas: WorkloadPods) => boolean {
  const { evictingUntil = 0 } = operation;
  const isNew = isNewByNodeName(snapshot, journal, operation);
  const hasHadNode = (pod: Pod): boolean =>
    pod.nodeName !== undefined || snapshot.cluster.volumesOf(pod).some(mayBeLocal);
  // A replacement may go to any node that stays, and not only to a new one.
  const isStartingReplacement = ({ ready, createdAt }: Pod): boolean =>
    !ready && createdAt >= operation.startedAt && createdAt <= evictingUntil;
  const mayHaveBeenMoved = ({ nodeName = "", deletionDeadline }: Pod): boolean =>
    isNew.get(nodeName) === true || (isNew.has(nodeName) && deletionDeadline !== undefined);
  return (replicas) => {
    const all = [...replicas.pods];
    // An evicted pod whose replacement was never admitted has left no other trace.
    if (evictingUntil > 0 && replicas.live < desiredOf(snapshot.cluster, replicas)) return true;
    if (all.some(({ releasedFor }) => releasedFor !== undefined)) return true;
    // This operation cannot have moved a workload that was deployed after its last eviction, or that has never had a
    // node.
    if (!all.some((pod) => pod.createdAt <= evictingUntil && hasHadNode(pod))) return false;
    return all.some((pod) => pod.nodeName === undefined || mayHaveBeenMoved(pod) || isStartingReplacement(pod));
  };
}

/**
 * Lists the nodes that an unfinished update in place has already updated. They are inferred from the nodes, because the
 * journal may have been lost.
 */
function updatedNodes(snapshot: Snapshot, journal: Journal & { operation: Operation }): Set<string> {
  const { staying, leaving } = poolMembersOf(snapshot, journal, journal.operation);
  return new Set(leaving.some(({ outdated }) => outdated) ? staying.map(nameOf) : []);
}

/** Lists the workloads that became unhealthy for reasons of their own while the operation was stopped. */
export function newlyDegraded(snapshot: Snapshot, journal: Journal & { operation: Operation }): Record<string, number> {
  const wasMoved = movedByOperation(snapshot, journal, journal.operation);
  const isNew = isNewByNodeName(snapshot, journal, journal.operation);
  const updated = updatedNodes(snapshot, journal);
  // However a pod came to a new node, the image may be why it fails there.
  const isUnreadyOnNewNode = ({ pods }: WorkloadPods): boolean =>
    pods.values().some(({ ready, nodeName = "" }) => !ready && (updated.has(nodeName) || isNew.get(nodeName)));
  const unmoved = recreatedWorkloads(snapshot.cluster).filter(
    (replicas) =>
      replicas.healthy < desiredOf(snapshot.cluster, replicas) && !wasMoved(replicas) && !isUnreadyOnNewNode(replicas),
  );
  return Object.fromEntries(unmoved.map(({ id, healthy }) => [id, healthy]));
}

/**
 * After a journal was lost, a workload that lacks pods may have lost them to the rollout, so only DaemonSets are
 * excused.
 */
export function withLostJournalBaseline({ now, cluster }: Snapshot, operation: Operation): Operation {
  const daemonSets = Object.entries(operation.degraded).filter(([id]) => cluster.daemonSets.has(id));
  return { ...operation, evictingUntil: now, degraded: Object.fromEntries(daemonSets) };
}

/** Single evictions are not journalled, so a run that takes over works them out from where the pods are. */
export function inferEarlierMoves({ snapshot, journal, operation, spec }: PoolContext): PodMove[] {
  const { cluster, now, expectations } = snapshot;
  const wasMoved = movedByOperation(snapshot, journal, operation);
  return recreatedWorkloads(cluster)
    .filter(wasMoved)
    .map((replicas) => {
      const pods = [...replicas.pods];
      const successors = cluster.workloads.has(replicas.id)
        ? pods.filter(({ uid }) => expectations.released.has(uid))
        : [];
      const size = desiredOf(cluster, replicas) + successors.length;
      // A revision that has never been seen healthy may be broken in itself.
      const referencePods = pods.some(({ ready }) => ready) ? pods.filter(({ ready }) => ready) : pods;
      const baseline = operation.degraded[replicas.id] ?? size;
      return {
        workloadId: replicas.id,
        pool: journal.pool,
        baseline,
        provenHealthy: baseline,
        size,
        revisions: new Set(referencePods.map(({ revision }) => revision)),
        evictedPods: pods.filter(({ deletionDeadline }) => deletionDeadline !== undefined),
        unstablePodUids: new Set<string>(),
        evictions: 0,
        lastAt: now,
        expiresAt: now + spec.rollout.readyTimeout,
      };
    });
}
