import type { Node } from "../../engine/model/cluster.ts";
import type { Server } from "../../clients/openstack/nova-server.ts";
import { type MagnumDriverName, groupLabelOf } from "./backend.ts";
import { matchesMachineName, heatStem, parseHeatName, sanitizeGroupName } from "./server-names.ts";
import {
  type ClusterRecord,
  type GroupRecord,
  type GroupSummary,
  isMaster,
} from "../../clients/openstack/magnum/records.ts";

export interface MembershipInput {
  readonly driver: MagnumDriverName;
  readonly cluster: ClusterRecord;
  readonly groups: readonly GroupRecord[];
  readonly nodes: readonly Node[];
  readonly servers: ReadonlyMap<string, Server>;
}

/** Within this cluster, the stack can belong only to this group. */
export interface StackGuess {
  readonly group: GroupRecord;
  readonly stack: string;
  readonly stem: string;
}

/** The two default groups share a stack. */
export const stackKey = (group: GroupSummary): string => (group.is_default ? "default" : group.uuid);

export function groupOfNode<G extends GroupSummary>(
  node: Node,
  driver: MagnumDriverName,
  groups: readonly G[],
): G | undefined {
  const label = groupLabelOf(node, driver);
  if (label === undefined) return undefined;
  return (
    groups.find(({ name }) => name === label) ?? only(groups.filter(({ name }) => sanitizeGroupName(name) === label))
  );
}

const only = <T>(items: readonly T[]): T | undefined => (items.length === 1 ? items[0] : undefined);

/** Records which group each server belongs to. A server whose group is only likely is given to none. */
export class Membership {
  /** Maps a server id to a group uuid. `named` is true if only the server's name shows the group. */
  readonly #owners = new Map<string, { readonly group: string; readonly named: boolean }>();
  /** Heat stack names, by `stackKey`. */
  readonly #stacks = new Map<string, string>();

  /** Returns every server that has been given to a group, whether or not it still exists. */
  serverIds(group?: GroupSummary): string[] {
    return [...this.#owners].flatMap(([id, owner]) => (!group || owner.group === group.uuid ? id : []));
  }

  knowsStack(group: GroupSummary): boolean {
    return this.#stacks.has(stackKey(group));
  }

  setStack(group: GroupSummary, stack: string): void {
    const before = this.#stacks.get(stackKey(group));
    if (before === stack) return;
    const conflictingKey = [...this.#stacks].find(([, name]) => name === stack)?.[0];
    if (conflictingKey !== undefined) this.#stacks.delete(conflictingKey);
    this.#stacks.set(stackKey(group), stack);
    if (before === undefined && conflictingKey === undefined) return;
    // A stack was attributed wrongly, so every membership that was derived from a name is worked out again.
    for (const [id, { named }] of this.#owners) if (named) this.#owners.delete(id);
  }

  learnFromNodes({ driver, groups, nodes, servers }: MembershipInput): void {
    for (const node of nodes) {
      const group = groupOfNode(node, driver, groups);
      if (!group || node.serverId === undefined) continue;
      this.#owners.set(node.serverId, { group: group.uuid, named: false });
      // A Node without a server may be left from an earlier group of the same name.
      const server = servers.get(node.serverId);
      const stack = driver === "heat" && server && parseHeatName(server.name)?.stack;
      if (stack) this.setStack(group, stack);
    }
  }

  learnFromNames(input: MembershipInput): void {
    for (const { id, name } of input.servers.values()) {
      const group = this.#owners.has(id) ? undefined : this.#groupByName(name, input);
      if (group) this.#owners.set(id, { group: group.uuid, named: true });
    }
  }

  /**
   * Guesses the stacks of groups that have no Node yet. The caller must rule out that another cluster made the same
   * name.
   */
  guessStacks({ cluster, groups, servers }: MembershipInput): StackGuess[] {
    const claimed = new Set(this.#stacks.values());
    const unclaimed = [...servers.values()].flatMap((server) => {
      const name = parseHeatName(server.name);
      return name && !claimed.has(name.stack) ? { ...name, server } : [];
    });
    // A group that has just been emptied still has its servers.
    const mayHaveServers = ({ node_count, status }: GroupRecord): boolean =>
      node_count > 0 || status === "UPDATE_IN_PROGRESS" || status === "UPDATE_FAILED";
    const groupsWithoutStack = groups.filter((group) => mayHaveServers(group) && !this.knowsStack(group));
    return [...Map.groupBy(groupsWithoutStack, (group) => heatStem(cluster.name, group))].flatMap(
      ([stem, sameStemGroups]) => {
        const [group] = sameStemGroups;
        if (!group || new Set(sameStemGroups.map(stackKey)).size > 1) return [];
        // Nova's timestamps are in whole seconds, so Magnum's is rounded down to match.
        const since = Math.floor(Date.parse(group.created_at) / 1000) * 1000;
        const size = sameStemGroups.reduce((sum, { node_count }) => sum + node_count, 0);
        const fitting = Map.groupBy(
          unclaimed.filter((entry) => entry.stem === stem),
          ({ stack }) => stack,
        );
        const possible = [...fitting].filter(([, entries]) => {
          const staying = entries.filter(({ server }) => server.status !== "deleting").length;
          return staying > 0 && staying <= size && entries.every(({ server }) => server.createdAt >= since);
        });
        const stack = only(possible)?.[0];
        return stack === undefined ? [] : { group, stack, stem };
      },
    );
  }

  #groupByName(name: string, { driver, cluster, groups }: MembershipInput): GroupRecord | undefined {
    if (driver === "heat") {
      const parsed = parseHeatName(name);
      return groups.find(
        (group) => parsed && this.#stacks.get(stackKey(group)) === parsed.stack && isMaster(group) === parsed.master,
      );
    }
    const { stack_id: stackId } = cluster;
    if (driver === "unknown" || !stackId || !name.startsWith(stackId)) return undefined;
    return only(groups.filter((group) => matchesMachineName(name, stackId, driver, group)));
  }
}
