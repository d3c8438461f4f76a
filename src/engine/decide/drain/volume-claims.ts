/** Lets a pod whose local volume is given up start elsewhere, on an empty one. */
import type { Pod, Volume } from "../../model/cluster.ts";
import type { ClusterView } from "../../model/index/cluster-index.ts";
import { isHealthy, isNodeBound, podId, workloadIdOf } from "../../model/pods.ts";
import { matchesNodeTerms } from "../../model/selectors.ts";
import { localDataOf } from "../scale-down/local-data.ts";
import type { PoolContext } from "../pool-context.ts";
import { nameOf, type Server } from "../pool-members.ts";
import type { WorkloadHealth } from "./workload-health.ts";

/** A controller takes moments to make the pod that will wait for the claim. */
const UNUSED_AFTER_MS = 15_000;

const discardedVolumesOn = (pool: PoolContext, server: Server): Volume[] =>
  (localDataOf(pool).discarded.get(nameOf(server)) ?? []).flatMap(({ volume }) => volume ?? []);

/** Lists the discarded volumes on this server that no staying node could mount. */
function nodeLocalDiscardedVolumes(pool: PoolContext, server: Server): Volume[] {
  const { discarded } = localDataOf(pool);
  const stays = ({ name }: { name: string }): boolean => !discarded.has(name);
  return discardedVolumesOn(pool, server)
    .filter(
      ({ onHost, nodeAffinity }) =>
        !onHost ||
        !pool.snapshot.cluster.nodes.values().some((node) => stays(node) && matchesNodeTerms(nodeAffinity, node)),
    )
    .filter(({ nodeAffinity }) => nodeAffinity !== undefined);
}

/** Until their claims are replaced, the pods that use such volumes can run only on this server. */
export const hasNodeLocalDiscardedVolumes = (pool: PoolContext, server: Server): boolean =>
  server.member.status !== "off" && nodeLocalDiscardedVolumes(pool, server).length > 0;

/** Tells whether each unhealthy sibling is down only because its own data is to go, and comes after this pod. */
function isFirstToLoseData(pool: PoolContext, pod: Pod, health: WorkloadHealth): boolean {
  const { cluster } = pool.snapshot;
  const id = workloadIdOf(pod);
  const pods = [...(cluster.replicas.get(id)?.pods ?? [])];
  // A pod is missing for a moment while its claims are replaced. An ordered StatefulSet also holds back later ones.
  const isOrdered = cluster.workloads.get(id)?.ordered;
  if (pods.length < health.desired(id) && !isOrdered) return false;
  const { discardedVolumes } = localDataOf(pool);
  // The newest volume goes first where the StatefulSet allows it, because its replica may not have restored its data yet.
  const volumeCreatedAt = (each: Pod): number =>
    isOrdered ? 0 : Math.max(0, ...cluster.volumesOf(each).map(({ createdAt = 0 }) => createdAt));
  const comesLater = (other: Pod): boolean =>
    (volumeCreatedAt(pod) - volumeCreatedAt(other) || Number(other.name > pod.name)) > 0 &&
    !other.isReplacingClaims &&
    cluster.volumesOf(other).some((each) => discardedVolumes.has(each));
  return pods.every((other) => other === pod || isHealthy(other) || comesLater(other));
}

/** A replica that lost its pod in some other way keeps its data until all the others are healthy. */
function mayReplaceClaims(pool: PoolContext, server: Server, pod: Pod, health: WorkloadHealth): boolean {
  const id = workloadIdOf(pod);
  if (health.healthy(id) >= health.desired(id) - 1) return true;
  // The replicas of a server that is off would otherwise wait for each other. They need one copy to restore from.
  if (server.member.status === "off") return health.healthy(id) > 0 && isFirstToLoseData(pool, pod, health);
  const lastEvicted = pool.snapshot.expectations.moves.get(id)?.evictedPods.at(-1);
  return lastEvicted?.nodeName === nameOf(server) && lastEvicted.claims.some((claim) => pod.claims.includes(claim));
}

function podsWaitingFor({ snapshot: { cluster } }: PoolContext, volumes: readonly Volume[]): Pod[] {
  const users = new Set(volumes.flatMap((volume) => [...cluster.storage.usersOf(volume)]));
  return [...users].filter((user) => cluster.unscheduled.has(user));
}

/** Lists the Pending pods that may not give up their data on this server yet, and so can run nowhere else. */
export function podsKeepingTheirData(pool: PoolContext, server: Server, health: WorkloadHealth): Pod[] {
  // This spares most servers the search through all nodes.
  if (podsWaitingFor(pool, discardedVolumesOn(pool, server)).length === 0) return [];
  return podsWaitingFor(pool, nodeLocalDiscardedVolumes(pool, server)).filter(
    (pod) => !pod.isReplacingClaims && !mayReplaceClaims(pool, server, pod, health),
  );
}

function replaceClaims({ plan }: PoolContext, pod: Pod, volumes: readonly Volume[]): void {
  const key = `claims ${pod.uid}`;
  const description = `replacing the claims of pod ${podId(pod)}`;
  if (!plan.isDone(key)) plan.act({ kind: "replaceClaims", key, description, pod, volumes });
}

/** `started` holds the servers whose drain has begun. */
export function planClaimReplacements(pool: PoolContext, started: readonly Server[], health: WorkloadHealth): void {
  const { cluster } = pool.snapshot;
  if (pool.spec.rollout.discardLocalData.length === 0) return;
  for (const pod of cluster.unscheduled) if (pod.isReplacingClaims) replaceClaims(pool, pod, []);
  for (const server of started) {
    const volumes = nodeLocalDiscardedVolumes(pool, server);
    for (const pod of podsWaitingFor(pool, volumes)) {
      const own = cluster.volumesOf(pod).filter((volume) => volumes.includes(volume));
      if (mayReplaceClaims(pool, server, pod, health)) replaceClaims(pool, pod, own);
    }
  }
}

/**
 * An `OrderedReady` StatefulSet makes a missing pod only once the lower ordinals are Ready, so its claim only looks
 * unused. Such a claim's name ends in that of the pod.
 */
function isForHeldBackPod({ workloads, storage }: ClusterView, volume: Volume): boolean {
  const [, prefix, ordinal] = /^(.+)-(\d+)$/.exec(volume.claim ?? "") ?? [];
  if (prefix === undefined || storage.usersOf(volume).size > 0) return false;
  return workloads
    .values()
    .some(
      ({ ordered, namespace, name, replicas }) =>
        ordered && Number(ordinal) < replicas && prefix.startsWith(`${namespace}/`) && prefix.endsWith(`-${name}`),
    );
}

/** Returns a claim on this server's disk that a pod still waits for, or will. */
export function claimToReplaceOn(pool: PoolContext, server: Server): string | undefined {
  const { cluster } = pool.snapshot;
  const needsNewClaim = (pod: Pod): boolean => !pod.nodeName || (server.member.status === "off" && !isNodeBound(pod));
  return nodeLocalDiscardedVolumes(pool, server).find(
    (volume) => cluster.storage.usersOf(volume).values().some(needsNewClaim) || isForHeldBackPod(cluster, volume),
  )?.claim;
}

/** Returns true while the server must stay, since after its removal nothing would show which claims to replace. */
export function waitForClaimReplacement(pool: PoolContext, server: Server): boolean {
  const { plan } = pool;
  if (nodeLocalDiscardedVolumes(pool, server).length === 0) return false;
  const claim = claimToReplaceOn(pool, server);
  if (claim === undefined) return !plan.runTimer(`unused claims ${server.member.id}`, UNUSED_AFTER_MS);
  plan.wait({
    reason: "LocalData",
    describe: () => `claim ${claim} to be replaced, once the other replicas are Ready`,
  });
  return true;
}
