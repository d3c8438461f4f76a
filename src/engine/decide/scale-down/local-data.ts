/** Sorts the data on a pool's old servers into what the config lets go, and what forces a server to stay. */
import { dataInVolume, localDataLostWith, type LocalData, mayDiscard } from "../../model/local-data.ts";
import { getOrCompute } from "../../../lib/memo.ts";
import type { Pod, Volume } from "../../model/cluster.ts";
import { pinnedNodeOf } from "../../model/pod-kinds.ts";
import { isRecreated, workloadIdOf } from "../../model/pods.ts";
import { labelPatternsOf } from "../../model/topology.ts";
import { isKeptByLock } from "./locked-servers.ts";
import { keepsDisks } from "../../model/in-place.ts";
import type { PoolContext } from "../pool-context.ts";
import { hasNode, nameOf, type Server } from "../pool-members.ts";
import { formatList } from "../../../lib/text.ts";

/** This is long enough for a claim that is already being deleted to release its volume. */
const GRACE_MS = 60_000;

export interface PoolLocalData {
  /** Maps each node to the data that `discardLocalData` does not name. */
  readonly kept: ReadonlyMap<string, readonly LocalData[]>;
  readonly discarded: ReadonlyMap<string, readonly LocalData[]>;
  readonly discardedVolumes: ReadonlySet<Volume>;
}

const losesItsDisk = ({ operation }: PoolContext, { outdated, update, member }: Server): boolean =>
  member.status !== "deleting" && !((outdated || update) && keepsDisks(operation.target));

/** Until a new node is there to show otherwise, a label that all old nodes share is taken to come with the pool. */
function isReachableFromNewNodes({ membership, bounds }: PoolContext): (volume: Volume) => boolean {
  if (bounds.size === 0 || bounds.proven > 0) return () => false;
  const { common, perNode } = labelPatternsOf(membership.leaving.filter(hasNode).map(({ node }) => node));
  const values = (key: string): Set<string | undefined> =>
    new Set(membership.leaving.map(({ node }) => node?.labels[key]));
  const sharedByKey = new Map<string, boolean>();
  const isShared = (key: string): boolean =>
    getOrCompute(sharedByKey, key, () => common.has(key) && !perNode.has(key) && values(key).size === 1);
  return ({ onHost, nodeAffinity = [] }) =>
    !onHost && nodeAffinity.some((term) => term.every(({ key }) => isShared(key)));
}

/** Lists the data that would be lost with these servers. */
export function localDataOn(pool: PoolContext, servers: readonly Server[]): LocalData[] {
  const { cluster, cloud } = pool.snapshot;
  const { storage } = cluster;
  if (servers.length === 0 || storage.possiblyLocal.size + storage.hostWriters.size === 0) return [];
  const gone = new Set([
    ...cloud.groups.values().flatMap(({ staleNodes }) => staleNodes),
    ...pool.membership.removing.filter(({ member }) => member.status === "deleting").map(nameOf),
  ]);
  const isReachable = isReachableFromNewNodes(pool);
  const volumes = [...storage.possiblyLocal].filter((volume) => !storage.isEphemeral(volume) && !isReachable(volume));
  const nodes = [...cluster.nodes.values()].filter(({ name }) => !gone.has(name));
  const local = { nodes, volumes, hostWriters: storage.hostWriters.values(), usersOf: storage.usersOf.bind(storage) };
  // A server whose Node was deleted has no labels left, and only its name ties a volume to it.
  const nodeless = servers.filter((server) => !hasNode(server)).map(nameOf);
  const tiedByName = nodeless.flatMap((name) =>
    volumes
      .filter(({ nodeAffinity = [] }) => nodeAffinity.flat().some(({ values }) => values.includes(name)))
      .map((volume) => dataInVolume(volume, name)),
  );
  return [...localDataLostWith(new Set(servers.map(nameOf)), local), ...tiedByName];
}

function classifyLocalData(pool: PoolContext): PoolLocalData {
  const { membership, spec, forced } = pool;
  const unsent = membership.staying.filter(({ update }) => update && !update.sent);
  const going = [...membership.leaving, ...membership.removing, ...unsent].filter((server) =>
    losesItsDisk(pool, server),
  );
  const { kept = [], discarded = [] } = Object.groupBy(forced ? [] : localDataOn(pool, going), (data) =>
    mayDiscard(spec.rollout, data) ? "discarded" : "kept",
  );
  return {
    kept: Map.groupBy(kept, ({ nodeName }) => nodeName),
    discarded: Map.groupBy(discarded, ({ nodeName }) => nodeName),
    discardedVolumes: new Set(discarded.flatMap(({ volume }) => volume ?? [])),
  };
}

/** A pool context lasts for one decision, so its entry never goes stale. */
const localDataCache = new WeakMap<PoolContext, PoolLocalData>();

export const localDataOf = (pool: PoolContext): PoolLocalData =>
  getOrCompute(localDataCache, pool, () => classifyLocalData(pool));

export const hasProtectedData = (pool: PoolContext, server: Server): boolean =>
  localDataOf(pool).kept.has(nameOf(server));

/**
 * An old server with protected data or a lock stays, so a cordon would only strand its pods. An abandoned new node
 * still drains.
 */
export function staysInService(pool: PoolContext, server: Server): boolean {
  const isOld = server.established || (server.outdated && !pool.operation.rollback);
  return isKeptByLock(pool, server) || (hasProtectedData(pool, server) && (isOld || server.member.status === "off"));
}

export const isVolumeDiscardedBy =
  (pools: readonly PoolContext[]) =>
  (volume: Volume): boolean =>
    pools.some((pool) => localDataOf(pool).discardedVolumes.has(volume));

/** Returns the first of this data that the pod uses on its node. */
export function dataUsedBy({ snapshot }: PoolContext, pod: Pod, byNode: PoolLocalData["kept"]): LocalData | undefined {
  return byNode
    .get(pod.nodeName ?? "")
    ?.find(({ writer, volume }) => writer === pod || (volume && snapshot.cluster.storage.usersOf(volume).has(pod)));
}

const isTiedBySelector = (pod: Pod): boolean =>
  isRecreated(pod) && !pod.wasCreatedBound && pinnedNodeOf(pod) !== undefined;

export function describeProtectedData(nodeName: string, data: readonly LocalData[]): string {
  const names = [...new Set(data.map(({ name }) => name))];
  const pinned = data.flatMap(({ writer }) => (writer && isTiedBySelector(writer) ? workloadIdOf(writer) : []));
  const held = `node ${nodeName} alone holds ${formatList(data.map(({ description }) => description))}.`;
  // Discarding the data would not help a workload that no other node could run.
  if (pinned.length > 0)
    return `${held} Move the data, and remove ${formatList(pinned)} from that node, through its operator if it has one.`;
  return `${held} Move the data, or add ${formatList(names)} to rollout.discardLocalData to let it go with the server.`;
}

/** Stops the run once all else is done. `isQuiet` says that no pod that could still move is moving. */
export function awaitLocalData(pool: PoolContext, isQuiet: boolean): void {
  const { plan } = pool;
  const [first] = localDataOf(pool).kept;
  if (!first) return;
  const describe = (): string => `local data to be moved: ${describeProtectedData(...first)}`;
  if (
    !plan.wait({
      reason: "LocalData",
      needsAttention: true,
      describe,
      ...(isQuiet && { key: "local data", limitMs: GRACE_MS }),
    })
  )
    return;
  plan.fail("LocalData", `A server has to stay, as ${describeProtectedData(...first)}`, "stop");
}
