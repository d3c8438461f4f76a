/** The data on a pool's old servers: what the config lets go, and what keeps its server. */
import { dataInVolume, dataLostWith, type LocalData, mayDiscard } from "../../model/local-data.ts";
import { remembered } from "../../../lib/memo.ts";
import type { Pod, Volume } from "../../model/cluster.ts";
import { labelHabitsOf } from "../../model/topology.ts";
import type { Pool } from "../pool-context.ts";
import { hasNode, nameOf, type Server } from "../pool-members.ts";
import { listed } from "../../../lib/text.ts";

/** Long enough for a claim that is being deleted anyway to let go of its volume. */
const GRACE_MS = 60_000;

export interface PoolData {
  /** By node name: what `discardLocalData` does not name. */
  readonly kept: ReadonlyMap<string, readonly LocalData[]>;
  readonly discarded: ReadonlyMap<string, readonly LocalData[]>;
  readonly discardedVolumes: ReadonlySet<Volume>;
}

/** An update hook restarts a server, and leaves its disks alone. */
const losesItsDisk = ({ operation }: Pool, { outdated, update, member }: Server): boolean =>
  member.status !== "deleting" && !((outdated || update) && operation.target?.inPlace?.method === "hook");

/** Until a new node is there to show otherwise, a label that all old nodes share is taken to come with the pool. */
function isReachableFromSuccessors({ roster, bounds }: Pool): (volume: Volume) => boolean {
  if (bounds.size === 0 || bounds.proven > 0) return () => false;
  const { common, perNode } = labelHabitsOf(roster.leaving.filter(hasNode).map(({ node }) => node));
  const values = (key: string): Set<string | undefined> => new Set(roster.leaving.map(({ node }) => node?.labels[key]));
  const verdicts = new Map<string, boolean>();
  const isShared = (key: string): boolean =>
    remembered(verdicts, key, () => common.has(key) && !perNode.has(key) && values(key).size === 1);
  return ({ onHost, nodeAffinity = [] }) =>
    !onHost && nodeAffinity.some((term) => term.every(({ key }) => isShared(key)));
}

/** What would be lost with these servers. */
export function dataOn(pool: Pool, servers: readonly Server[]): LocalData[] {
  const { cluster, cloud } = pool.snapshot;
  const { storage } = cluster;
  if (servers.length === 0 || storage.possiblyLocal.size + storage.hostWriters.size === 0) return [];
  const gone = new Set([
    ...cloud.groups.values().flatMap(({ staleNodes }) => staleNodes),
    ...pool.roster.departing.filter(({ member }) => member.status === "deleting").map(nameOf),
  ]);
  const isReachable = isReachableFromSuccessors(pool);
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
  return [...dataLostWith(new Set(servers.map(nameOf)), local), ...tiedByName];
}

function sortData(pool: Pool): PoolData {
  const { roster, spec, forced } = pool;
  const unsent = roster.staying.filter(({ update }) => update && !update.sent);
  const going = [...roster.leaving, ...roster.departing, ...unsent].filter((server) => losesItsDisk(pool, server));
  const { kept = [], discarded = [] } = Object.groupBy(forced ? [] : dataOn(pool, going), (data) =>
    mayDiscard(spec.rollout, data) ? "discarded" : "kept",
  );
  return {
    kept: Map.groupBy(kept, ({ nodeName }) => nodeName),
    discarded: Map.groupBy(discarded, ({ nodeName }) => nodeName),
    discardedVolumes: new Set(discarded.flatMap(({ volume }) => volume ?? [])),
  };
}

/** A Pool stands for one decision. */
const known = new WeakMap<Pool, PoolData>();

export const localDataOf = (pool: Pool): PoolData => remembered(known, pool, () => sortData(pool));

export const keepsData = (pool: Pool, server: Server): boolean => localDataOf(pool).kept.has(nameOf(server));

/** It has to stay, so a cordon would only strand its pods. A new node that is given up still sheds what pods it can. */
export function staysInService(pool: Pool, server: Server): boolean {
  const isOld = server.established || (server.outdated && !pool.operation.rollback);
  return keepsData(pool, server) && (isOld || server.member.status === "off");
}

export const discardedBy =
  (pools: readonly Pool[]) =>
  (volume: Volume): boolean =>
    pools.some((pool) => localDataOf(pool).discardedVolumes.has(volume));

/** The first of these that the pod uses on its node. */
export function dataUsedBy({ snapshot }: Pool, pod: Pod, byNode: PoolData["kept"]): LocalData | undefined {
  return byNode
    .get(pod.nodeName ?? "")
    ?.find(({ writer, volume }) => writer === pod || (volume && snapshot.cluster.storage.usersOf(volume).has(pod)));
}

export function describeKept(nodeName: string, data: readonly LocalData[]): string {
  const names = [...new Set(data.map(({ name }) => name))];
  return (
    `node ${nodeName} alone holds ${listed(data.map(({ description }) => description))}. ` +
    `Move the data, or add ${listed(names)} to rollout.discardLocalData to let it go with the server.`
  );
}

/** Stops the run once all else is done. `isQuiet`: nothing that could still move is moving. */
export function awaitLocalData(pool: Pool, isQuiet: boolean): void {
  const { plan } = pool;
  const [first] = localDataOf(pool).kept;
  if (!first) return;
  const describe = (): string => `local data to be moved: ${describeKept(...first)}`;
  if (!plan.wait({ pressing: true, describe, ...(isQuiet && { key: "local data", limitMs: GRACE_MS }) })) return;
  plan.fail(`A server has to stay, as ${describeKept(...first)} Then run "pulumi up" to go on.`, "stop");
}
