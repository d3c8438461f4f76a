/** Finds the servers that the operator means. Pure. */
import { hasLostItsServer, isReplacing, type LivePool, type Target } from "../../service/replace/replace-servers.ts";
import { listed } from "../../lib/text.ts";
import { POOL_LABEL } from "../../engine/model/node-state.ts";
import type { Node } from "../../engine/model/cluster.ts";

export interface Choice {
  readonly targets: readonly Target[];
  /** Pools whose unfinished replacement goes on, whether or not a target is left in them. */
  readonly resumed: readonly string[];
  readonly faults: readonly string[];
}

export const nameOf = ({ node, member, serverId }: Target): string => node?.name ?? member?.name ?? serverId;

function candidatesIn({ name: pool, members }: LivePool, nodes: readonly Node[]): Target[] {
  const served = members.map(({ member, node }) => ({ pool, serverId: member.id, member, node }));
  const stale = nodes
    .filter((node) => node.labels[POOL_LABEL] === pool && hasLostItsServer(node, members))
    .map((node) => ({ pool, serverId: node.serverId ?? node.name, member: undefined, node }));
  return [...served, ...stale];
}

const indexOf = (target: Target): number => Number(/-(\d+)$/.exec(target.member?.name ?? nameOf(target))?.[1]);

function matches(word: string, candidates: readonly Target[]): Target[] {
  const [, pool, rest = word] = /^([^/]+)\/(.+)$/.exec(word) ?? [];
  const inPool = candidates.filter((target) => target.pool === (pool ?? target.pool));
  const byNode = inPool.filter(({ node, serverId }) => node?.name === rest || serverId === rest.toLowerCase());
  if (byNode.length > 0) return byNode;
  return inPool.filter((target) => target.member?.name === rest || (/^\d+$/.test(rest) && indexOf(target) === +rest));
}

function describeAmbiguity(word: string, found: readonly Target[]): string {
  const isOnePerPool = new Set(found.map(({ pool }) => pool)).size === found.length && !word.includes("/");
  const ways = found.map(
    (target) => `${isOnePerPool ? `${target.pool}/${word}` : target.serverId} (${nameOf(target)})`,
  );
  return `"${word}" fits ${found.length} nodes. Say which: ${ways.join(" or ")}.`;
}

function describeStranger(node: Node): string {
  const pool = node.labels[POOL_LABEL];
  return pool === undefined
    ? `Node ${node.name} belongs to no pool. Adopt its group first: "node-rollout import" prints the config.`
    : `Node ${node.name} belongs to pool ${pool}, which this config lacks or leaves to the agent. Use one that declares it.`;
}

function describeUnknown(word: string, candidates: readonly Target[]): string {
  const some = listed(candidates.map(nameOf), 10);
  return `No node has the name, server id or index "${word}". The pools of this config have ${some || "no nodes"}.`;
}

export function chooseTargets(words: readonly string[], pools: readonly LivePool[], nodes: readonly Node[]): Choice {
  const candidates = pools.flatMap((pool) => candidatesIn(pool, nodes));
  const unfinished = pools.filter(({ journal }) => isReplacing(journal));
  // A successor may have taken over the name or the index that a second run is given again.
  const isSuccessor = ({ pool, serverId }: Target): boolean =>
    unfinished.some(({ name, journal }) => name === pool && !journal.operation?.established.includes(serverId));
  const [targets, resumed, faults] = [new Set<Target>(), new Set<string>(), [] as string[]];

  for (const word of words) {
    const found = matches(word, candidates);
    const [target, second] = found.filter((candidate) => !isSuccessor(candidate));
    const stranger = nodes.find(({ name, serverId }) => name === word || serverId === word.toLowerCase());
    if (second) faults.push(describeAmbiguity(word, found));
    else if (target) targets.add(target);
    else if (found.length > 0) for (const { pool } of found) resumed.add(pool);
    else if (stranger) faults.push(describeStranger(stranger));
    // Its server and its Node may be gone already.
    else if (unfinished.length > 0) for (const { name } of unfinished) resumed.add(name);
    else faults.push(describeUnknown(word, candidates));
  }
  return { targets: [...targets], resumed: [...resumed], faults };
}
