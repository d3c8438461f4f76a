import { ConfigError } from "../../lib/errors.ts";
import type { Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { ServerLister } from "../../clients/openstack/server-lister.ts";
import { hasStatus } from "../../clients/openstack/http/reply.ts";
import type { Server } from "../../clients/openstack/nova-server.ts";
import type { MagnumClients } from "./clients.ts";
import { groupOfNode, Membership, type MembershipInput, stackKey, type StackGuess } from "./membership.ts";
import { clusterStem, matchesClusterNaming, heatStem } from "./server-names.ts";
import type { GroupSummary } from "../../clients/openstack/magnum/records.ts";

/** Tracks the servers of each group, and asks the cloud about whatever the list of servers does not settle. */
export class MemberTracker {
  readonly #clients: MagnumClients;
  readonly #membership = new Membership();
  /** Nova has answered 404 for these ids, and it never reuses an id. */
  readonly #gone = new Set<string>();
  readonly #lister: ServerLister;
  #isNamedForCluster: (name: string) => boolean = () => true;

  constructor(clients: MagnumClients) {
    this.#clients = clients;
    this.#lister = new ServerLister(clients.nova);
  }

  /** Lists the project's servers, with fresh details for each that may be the cluster's. */
  listServers(nodes: readonly Node[]): Promise<Server[]> {
    const known = new Set([...this.#membership.serverIds(), ...nodes.map(({ serverId }) => serverId)]);
    return this.#lister.list(({ id, name }) => known.has(id) || this.#isNamedForCluster(name));
  }

  /** Returns the project's servers: those listed, and any of ours that the list missed. */
  async update(listed: MembershipInput): Promise<ReadonlyMap<string, Server>> {
    refuseForeignNodes(listed);
    this.#isNamedForCluster = (name) => matchesClusterNaming(name, listed.cluster, listed.groups);
    const input = { ...listed, servers: await this.#withUnlisted(listed) };
    this.#membership.learnFromNodes(input);
    if (input.driver === "heat") await this.#findStacks(input);
    this.#membership.learnFromNames(input);
    return input.servers;
  }

  async membersOf(group: GroupSummary, servers: ReadonlyMap<string, Server>): Promise<Member[]> {
    const own = this.#membership.serverIds(group).flatMap((id) => servers.get(id) ?? []);
    own.sort((a, b) => (a.name < b.name ? -1 : 1));
    return Promise.all(own.map((server) => this.asMember(server)));
  }

  /** The ids of the group's servers that no longer exist. */
  deletedServerIds(group: GroupSummary): string[] {
    return this.#membership.serverIds(group).filter((id) => this.#gone.has(id));
  }

  isGone(serverId: string | undefined): boolean {
    return serverId !== undefined && this.#gone.has(serverId);
  }

  async asMember(server: Server): Promise<Member> {
    const { id, name, status, fault, locked } = server;
    const imageId = server.imageId ?? (await this.#clients.cinder.bootImage(server));
    return { id, name, status, fault, imageId, ...(locked && { locked }) };
  }

  async #withUnlisted({ driver, groups, nodes, servers: listed }: MembershipInput): Promise<Map<string, Server>> {
    const servers = new Map([...listed].filter(([id]) => !this.#gone.has(id)));
    const registered = nodes.flatMap((node) => (groupOfNode(node, driver, groups) && node.serverId) ?? []);
    const expected = new Set([...this.#membership.serverIds(), ...registered]);
    const unlisted = [...expected].filter((id) => !servers.has(id) && !this.#gone.has(id));
    await Promise.all(
      unlisted.map(async (id) => {
        const server = await this.#clients.nova.server(id);
        if (server) servers.set(id, server);
        else this.#gone.add(id);
      }),
    );
    return servers;
  }

  async #findStacks(input: MembershipInput): Promise<void> {
    await Promise.all(
      input.groups.map(async (group) => {
        if (!group.stack_id || this.#membership.knowsStack(group)) return;
        const stack = await this.#clients.heat.stackName(group.stack_id);
        if (stack !== undefined) this.#membership.setStack(group, stack);
      }),
    );
    const guesses = this.#membership.guessStacks(input);
    if (guesses.length === 0) return;
    const conflicting = await this.#conflictingStems(input, guesses).catch((error: unknown) => {
      // A guess cannot be checked without the right to list clusters, so every guess is discarded.
      if (hasStatus(error, 403)) return new Set(guesses.map(({ stem }) => stem));
      throw error;
    });
    for (const { group, stack, stem } of guesses) if (!conflicting.has(stem)) this.#membership.setStack(group, stack);
  }

  /**
   * Returns the stack name stems of other clusters' groups, and of any group of this cluster that was created after the
   * groups were listed.
   */
  async #conflictingStems({ cluster, groups }: MembershipInput, guesses: readonly StackGuess[]): Promise<Set<string>> {
    const { magnum } = this.#clients;
    const alike = (await magnum.clusters()).filter(({ name }) =>
      guesses.some(({ stem }) => stem.startsWith(clusterStem(name))),
    );
    const seen = new Set(groups.map(stackKey));
    const stems = alike.map(async ({ uuid, name }) =>
      (await magnum.groups(uuid))
        .filter((group) => uuid !== cluster.uuid || !seen.has(stackKey(group)))
        .map((group) => heatStem(name, group)),
    );
    return new Set((await Promise.all(stems)).flat());
  }
}

/**
 * Refuses the Nodes of another cluster. Every cluster has a group named default-worker, so those Nodes would pass for
 * members, and this cluster's servers would be removed without a drain.
 */
function refuseForeignNodes({ cluster, groups, nodes, servers }: MembershipInput): void {
  const fits = (name: string | undefined): boolean => name !== undefined && matchesClusterNaming(name, cluster, groups);
  const [node] = nodes;
  if (
    !node ||
    nodes.some(({ name, serverId }) => fits(name) || (serverId !== undefined && fits(servers.get(serverId)?.name)))
  )
    return;
  // If no server has an expected name either, the cloud names servers in a way that we do not know.
  const own = servers.values().find(({ name }) => fits(name));
  if (!own) return;
  const message =
    `it is for another cluster: its nodes, such as ${node.name}, are not the servers of ${cluster.name}, such as ` +
    `${own.name}. Get the right one with "openstack coe cluster config ${cluster.uuid}".`;
  throw new ConfigError([{ path: "kubeconfig", message, reason: "ClusterMismatch" }]);
}
