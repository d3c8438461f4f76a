/** Resolves the names, ids and indexes given to `replace` to servers. */
import { isOrphanedNode, isReplacing, type LivePool, type ReplaceTarget } from "../../service/index.ts";
import { formatList } from "../../lib/text.ts";
import { POOL_LABEL } from "../../engine/model/node-state.ts";
import type { Node } from "../../engine/model/cluster.ts";

export interface TargetSelection {
  readonly targets: readonly ReplaceTarget[];
  /** Pools whose unfinished replacement goes on, whether or not a target is left in them. */
  readonly resumed: readonly string[];
  readonly errors: readonly string[];
}

export const targetName = ({ node, member, serverId }: ReplaceTarget): string => node?.name ?? member?.name ?? serverId;

function candidatesIn({ name: pool, members }: LivePool, nodes: readonly Node[]): ReplaceTarget[] {
  const withServer = members.map(({ member, node }) => ({ pool, serverId: member.id, member, node }));
  const stale = nodes
    .filter((node) => node.labels[POOL_LABEL] === pool && isOrphanedNode(node, members))
    .map((node) => ({ pool, serverId: node.serverId ?? node.name, member: undefined, node }));
  return [...withServer, ...stale];
}

const indexOf = (target: ReplaceTarget): number =>
  Number(/-(\d+)$/.exec(target.member?.name ?? targetName(target))?.[1]);

function matches(nodeRef: string, candidates: readonly ReplaceTarget[]): ReplaceTarget[] {
  const [, pool, rest = nodeRef] = /^([^/]+)\/(.+)$/.exec(nodeRef) ?? [];
  const inPool = candidates.filter((target) => target.pool === (pool ?? target.pool));
  const byNode = inPool.filter(({ node, serverId }) => node?.name === rest || serverId === rest.toLowerCase());
  if (byNode.length > 0) return byNode;
  return inPool.filter((target) => target.member?.name === rest || (/^\d+$/.test(rest) && indexOf(target) === +rest));
}

function describeAmbiguity(nodeRef: string, found: readonly ReplaceTarget[]): string {
  const isOnePerPool = new Set(found.map(({ pool }) => pool)).size === found.length && !nodeRef.includes("/");
  const ways = found.map(
    (target) => `${isOnePerPool ? `${target.pool}/${nodeRef}` : target.serverId} (${targetName(target)})`,
  );
  return `"${nodeRef}" fits ${found.length} nodes. Say which: ${ways.join(" or ")}.`;
}

function describeUnmanagedNode(node: Node): string {
  const pool = node.labels[POOL_LABEL];
  return pool === undefined
    ? `Node ${node.name} belongs to no pool. Adopt its group first: "node-rollout import" prints the config.`
    : `Node ${node.name} belongs to pool ${pool}, which this config lacks or leaves to the agent. Use one that declares it.`;
}

function describeUnknown(nodeRef: string, candidates: readonly ReplaceTarget[]): string {
  const some = formatList(candidates.map(targetName), 10);
  return `No node has the name, server id or index "${nodeRef}". The pools of this config have ${some || "no nodes"}.`;
}

export function chooseTargets(
  nodeRefs: readonly string[],
  pools: readonly LivePool[],
  nodes: readonly Node[],
): TargetSelection {
  const candidates = pools.flatMap((pool) => candidatesIn(pool, nodes));
  const unfinished = pools.filter(({ journal }) => isReplacing(journal));
  // In an unfinished replacement, a new server may have taken the name or index that the user repeats. It must not be
  // replaced in turn.
  const isSuccessor = ({ pool, serverId }: ReplaceTarget): boolean =>
    unfinished.some(({ name, journal }) => name === pool && !journal.operation?.established.includes(serverId));
  const [targets, resumed, errors] = [new Set<ReplaceTarget>(), new Set<string>(), [] as string[]];

  for (const nodeRef of nodeRefs) {
    const found = matches(nodeRef, candidates);
    const [target, second] = found.filter((candidate) => !isSuccessor(candidate));
    const unmanagedNode = nodes.find(({ name, serverId }) => name === nodeRef || serverId === nodeRef.toLowerCase());
    if (second) errors.push(describeAmbiguity(nodeRef, found));
    else if (target) targets.add(target);
    else if (found.length > 0) for (const { pool } of found) resumed.add(pool);
    else if (unmanagedNode) errors.push(describeUnmanagedNode(unmanagedNode));
    // An unfinished replacement may already have deleted the server and its Node.
    else if (unfinished.length > 0) for (const { name } of unfinished) resumed.add(name);
    else errors.push(describeUnknown(nodeRef, candidates));
  }
  return { targets: [...targets], resumed: [...resumed], errors };
}
