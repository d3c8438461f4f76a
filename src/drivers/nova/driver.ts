import { ConfigError, ifReadable, RolloutError, transientError } from "../../lib/errors.ts";
import type { NovaPoolScope } from "./stored-settings.ts";
import type { CloudView, Group, Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { GroupRequest } from "../../engine/ports.ts";
import type { NovaPoolSpec, NovaSpec } from "./schema.ts";
import type { Nova } from "../../clients/openstack/nova.ts";
import { Adopter } from "./adopter.ts";
import { type BootData, bootDataFactory } from "./boot-data.ts";
import { createServer } from "./create-server.ts";
import { JoinTokens } from "./kubeadm/join-tokens.ts";
import type { KubeClient } from "../../clients/kubernetes/http/client.ts";
import { isLostReply } from "../../clients/openstack/http/reply.ts";
import { forEachConcurrently, type NovaClients } from "./clients.ts";
import { resolveNetworkRefs, type NetworkRefs } from "./network-refs.ts";
import { hostOf, newServerName } from "./server-metadata.ts";
import { NovaObserver } from "./observer.ts";
import { type NovaPool, specFor, poolsInScope } from "./pool.ts";
import { planNetworks } from "./port-plans.ts";
import { PoolPorts } from "./ports.ts";
import { redact, withoutSecrets } from "./redaction.ts";
import { chooseZones, fillZonesInOrder } from "./zones.ts";
import type { ClusterDriver, DriverPool } from "../plugin.ts";
import { pollUntil } from "../../lib/poll.ts";

/**
 * Manages pools of plain servers. A group is the servers whose metadata names it, so a batch of requests can safely be
 * interrupted at any point.
 */
export class NovaPoolDriver implements ClusterDriver {
  readonly adopter: Adopter;
  readonly ports: PoolPorts;
  readonly tokens: JoinTokens;
  readonly clients: NovaClients;
  readonly #openKubernetes: () => Promise<KubeClient>;
  readonly #clusterIdentity: NovaPoolScope;
  readonly #clusterName: string;
  readonly #pools = new Map<string, NovaPool>();
  readonly #observer: NovaObserver;
  #lastNodes: readonly Node[] = [];

  constructor(
    clients: NovaClients,
    clusterIdentity: NovaPoolScope,
    clusterName: string,
    openKubernetes: () => Promise<KubeClient>,
  ) {
    this.adopter = new Adopter(clients, clusterIdentity);
    this.ports = new PoolPorts(clients, clusterIdentity);
    this.tokens = new JoinTokens(openKubernetes);
    this.clients = clients;
    this.#openKubernetes = openKubernetes;
    this.#clusterIdentity = clusterIdentity;
    this.#clusterName = clusterName;
    this.#observer = new NovaObserver({
      ...clients,
      clusterIdentity,
      pools: this.#pools,
      ports: this.ports,
      redact: (text) => this.#redact(text),
    });
  }

  registerPools(pools: readonly DriverPool[]): void {
    for (const pool of poolsInScope(pools, this.#clusterIdentity)) this.registerPool(pool);
  }

  /** A pool that is known only from its journal never replaces one that was registered with its spec. */
  registerPool(pool: NovaPool): void {
    if (pool.specs.length === 0 && this.#pools.has(pool.name)) return;
    const ids = new Set(pool.journal ? [] : pool.adopted?.serverIds);
    const conflictingPool = this.#pools
      .values()
      .find(({ name, adopted }) => name !== pool.name && adopted?.serverIds.some((id) => ids.has(id)));
    if (conflictingPool) {
      const message = `takes servers that pool ${conflictingPool.name} adopts too. Give each server to one pool.`;
      throw new ConfigError([{ path: "nova.adopt", message, reason: "OwnershipConflict" }]);
    }
    this.#pools.set(pool.name, pool);
  }

  /** Throws a ConfigError with every name that does not resolve. */
  resolveNetworkRefs(spec: NovaSpec): Promise<NetworkRefs> {
    return resolveNetworkRefs(this.clients, spec, this.#clusterIdentity.project);
  }

  rebuildSupport(): ReturnType<Nova["rebuildSupport"]> {
    return this.clients.nova.rebuildSupport();
  }

  async observe(nodes: readonly Node[]): Promise<CloudView> {
    this.#lastNodes = nodes;
    const [view] = await Promise.all([this.#observer.observe(nodes), this.tokens.revokeJoined(nodes)]);
    return view;
  }

  create(request: GroupRequest): Promise<void> {
    return this.#ensureSize(request, request.size);
  }

  grow(_group: Group, size: number, request: GroupRequest): Promise<void> {
    return this.#ensureSize(request, size);
  }

  async remove(group: Group, members: readonly Member[]): Promise<void> {
    const present = new Set((await this.#membersOf(group)).map(({ id }) => id));
    if (present.size !== group.size)
      throw transientError("ConcurrentChange", `The servers of ${group.name} have changed, so none was removed.`);
    await this.#deleteServers(members.filter(({ id }) => present.has(id)));
  }

  async empty(group: Group): Promise<void> {
    await this.#deleteServers(await this.#membersOf(group));
  }

  delete(group: Group): Promise<void> {
    return this.empty(group);
  }

  async retry(group: Group, failed: readonly Member[], request: GroupRequest): Promise<void> {
    const isStillFailed = ({ id, status }: Member): boolean =>
      status === "failed" && failed.some((member) => member.id === id);
    const stillFailed = (await this.#membersOf(group)).filter(isStillFailed);
    await this.#deleteServers(stillFailed);
    // Failed servers count against the surge and the quota until they are gone.
    if (await this.#awaitGone(stillFailed)) await this.#ensureSize(request, group.size);
  }

  /**
   * A pool's server is rebuilt with the current user data, because the token that it first joined with has probably
   * expired.
   */
  async rebuildServer(id: string, imageId: string): Promise<void> {
    const pool = this.#observer.poolOf(id);
    const spec = pool === undefined ? undefined : this.#pools.get(pool)?.specs[0];
    if (!spec?.nova) return this.clients.nova.rebuild(id, imageId);
    const bootData = await this.#rebuildData(id, spec, spec.nova);
    try {
      await this.clients.nova.rebuild(id, imageId, bootData.userData);
    } catch (error) {
      if (!(error instanceof RolloutError)) throw error;
      const mayHaveBegun = isLostReply(error) || (error.transient && error.reason !== "ServerLocked");
      if (!mayHaveBegun) await bootData.discard();
      throw withoutSecrets(error, spec.nova);
    }
  }

  rebootServer(id: string): Promise<void> {
    return this.clients.nova.reboot(id);
  }

  stopServer(id: string): Promise<void> {
    return this.clients.nova.stop(id);
  }

  startServer(id: string): Promise<void> {
    return this.clients.nova.start(id);
  }

  async readServer(id: string): Promise<Member | undefined> {
    const server = await this.clients.nova.server(id);
    return server && this.#observer.asMember(server);
  }

  async consoleLog(id: string): Promise<string> {
    return this.#redact(await this.clients.nova.consoleLog(id));
  }

  async #rebuildData(id: string, spec: NovaPoolSpec, nova: NovaSpec): Promise<BootData> {
    const server = (nova.join && (await this.clients.nova.server(id))?.name) ?? id;
    const node = this.#lastNodes.find(({ serverId }) => serverId === id)?.name ?? hostOf(server);
    const makeBootData = await bootDataFactory(nova, this.tokens, this.#openKubernetes);
    const { name: pool, taints, rollout } = spec;
    return makeBootData({ pool, server, node, taints, bootTimeoutMs: rollout.bootTimeout, isRebuild: true });
  }

  /** Counts the servers afresh, so that a repeated call creates only those that are missing. */
  async #ensureSize(request: GroupRequest, size: number): Promise<void> {
    const pool = this.#pools.get(request.pool);
    const { nova, rollout } = specFor(pool, request);
    const [networkRefs, active] = await Promise.all([this.resolveNetworkRefs(nova), this.#observer.activeMembers()]);
    const own = active.filter(({ group }) => group === request.name).map(({ member }) => member);
    const others = active.filter((membership) => membership.pool === request.pool && membership.group !== request.name);
    const count = Math.max(0, size - own.length);
    const staying = own.filter(({ id }) => !request.leaving?.includes(id));
    const zones =
      rollout.byZone && !request.template.controlPlane
        ? fillZonesInOrder(networkRefs.zones, count, staying, request.template.size)
        : chooseZones(
            networkRefs.zones,
            count,
            staying,
            others.map(({ member }) => member),
          );
    const makeBootData = await bootDataFactory(nova, this.tokens, this.#openKubernetes);
    const boot = { pool: request.pool, taints: request.template.taints, bootTimeoutMs: rollout.bootTimeout };
    const names = Array.from({ length: count }, () => newServerName(this.#clusterName, request.name));
    const createRequests = names.map((name, index) => ({
      name,
      zone: zones[index],
      cluster: this.#clusterIdentity.cluster,
      request,
      nova,
      networkRefs,
      makeBootData: () => makeBootData({ ...boot, server: name, node: name, isRebuild: false }),
    }));
    const createAll = (): Promise<void> =>
      forEachConcurrently(createRequests, async (createRequest) => {
        const id = await createServer(this.clients, this.ports, createRequest);
        this.#observer.recordMembership(id, { pool: request.pool, group: request.name });
      });
    const createsPorts = planNetworks(networkRefs.networks, networkRefs.securityGroupIds).networks.some(
      ({ port }) => port,
    );
    await (pool && createsPorts ? this.ports.withNewPorts(pool, createAll) : createAll());
  }

  async #membersOf({ name }: Group): Promise<Member[]> {
    return (await this.#observer.activeMembers()).flatMap(({ group, member }) => (group === name ? member : []));
  }

  /**
   * A member may delete a port only once Nova has detached it, so this waits for servers whose ports we created. What
   * is left after a failure or a kill is deleted when a run ends.
   */
  async #deleteServers(members: readonly Member[]): Promise<void> {
    const { nova, neutron } = this.clients;
    if (members.length === 0) return;
    await forEachConcurrently(members, ({ id }) => nova.deleteServer(id));
    await this.tokens.revokeFor(members.map(({ name }) => name));
    const portIds = (await ifReadable(this.ports.createdFor(members))) ?? [];
    if (portIds.length === 0 || !(await this.#awaitGone(members))) return;
    await forEachConcurrently(portIds, (id) => ifReadable(neutron.deletePort(id)));
  }

  /** Returns false if some server still exists after the timeout. */
  async #awaitGone(members: readonly Member[]): Promise<boolean> {
    const { nova, signal, serverTimeoutMs } = this.clients;
    const deadline = performance.now() + serverTimeoutMs;
    for (const { id } of members) {
      const isGone = async (): Promise<boolean> => !(await nova.server(id));
      if (!(await isGone()) && !(await pollUntil(isGone, deadline - performance.now(), signal))) return false;
    }
    return true;
  }

  #redact(text: string): string {
    return redact(
      text,
      [...this.#pools.values()].flatMap(({ specs }) => specs.flatMap(({ nova }) => nova ?? [])),
    );
  }
}
