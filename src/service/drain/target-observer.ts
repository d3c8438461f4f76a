import type { MagnumCluster } from "../../clients/openstack/index.ts";
import { groupLabelOf } from "../../drivers/magnum/backend.ts";
import { formatDuration } from "../../lib/text.ts";
import { waitingProgress } from "../../engine/decide/progress.ts";
import { ConfigError, RolloutError } from "../../lib/errors.ts";
import type { ProgressObserver } from "../../engine/goal.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { Clock, PoolDriver } from "../../engine/ports.ts";
import type { Connections } from "../connection/connections.ts";
import { ON_DELETE_VARIABLE } from "../delete/on-delete.ts";
import type { NodesAndJournals } from "../connection/cluster-reader.ts";
import type { GuardedPool } from "./drain-only-driver.ts";
import { describeReadinessWait, type TargetServers } from "./target-nodes.ts";
import { describeTarget, guardNameOf, type GuardRequest } from "./requests.ts";
import { sleep } from "../../lib/clock.ts";

const FASTEST_POLL_MS = 500;
const SLOWEST_POLL_MS = 10_000;
/** Kubernetes takes about 50 s to notice that a kubelet has gone. */
const NODE_GRACE_MS = 120_000;

/** Fresh reads of one guard's target. It has the guard's own credentials, which may not be those of the run. */
export class GuardTargetObserver {
  readonly #request: GuardRequest;
  readonly #connections: Connections;
  readonly #clock: Clock;
  readonly #observer: ProgressObserver;
  #driver: PoolDriver | undefined;

  constructor(request: GuardRequest, connections: Connections, clock: Clock, observer: ProgressObserver) {
    this.#request = request;
    this.#connections = connections;
    this.#clock = clock;
    this.#observer = observer;
  }

  async guardedPool(): Promise<GuardedPool> {
    const { target } = this.#request;
    const name = guardNameOf(this.#request);
    if (target.kind === "group") return { name, group: target.name };
    const cloud = await this.#connections.openStack();
    return { name, server: { id: target.id, read: () => cloud.readServer(target.id) } };
  }

  /** Undefined if the target does not exist. */
  async servers(cluster: MagnumCluster | undefined, nodes: readonly Node[]): Promise<TargetServers | undefined> {
    const { target } = this.#request;
    const cloud = await this.#connections.openStack();
    if (target.kind === "server") {
      const member = await cloud.readServer(target.id);
      return member && { size: 1, members: [member] };
    }
    this.#driver ??= cluster && (await cloud.driverFor(cluster));
    return (await this.#driver?.observe(nodes))?.groups.get(target.name);
  }

  async waitUntilReady(
    cluster: MagnumCluster | undefined,
  ): Promise<{ servers: TargetServers; nodes: readonly Node[] }> {
    const { target, settings } = this.#request;
    const limitMs = settings.rollout.bootTimeout;
    const { sight, wait } = await this.#poll(limitMs, async (nodes) => {
      const servers = await this.servers(cluster, nodes);
      if (servers) return { sight: { servers, nodes }, wait: describeReadinessWait(servers, nodes) };
      const { source } = await this.#connections.openStack();
      const message = `this project has no ${describeTarget(target)}. Check the region and the credentials (${source}).`;
      throw new ConfigError([{ path: "cloud", message }]);
    });
    if (wait === undefined) return sight;
    throw new RolloutError(
      "Unassigned",
      `Waited ${formatDuration(limitMs)} for ${wait}. Check the server's console log and that the kubeconfig is for its ` +
        'cluster, or raise rollout.bootTimeout. Then run "pulumi up" again.',
    );
  }

  /** To the credentials of another project or region, every server looks deleted. Its Node tells the difference. */
  async confirmServerDeleted(id: string): Promise<void> {
    const { sight: node } = await this.#poll(NODE_GRACE_MS, (nodes) => {
      const alive = nodes.find(({ ready, serverId, machineId }) => ready && (machineId ?? serverId) === id);
      return Promise.resolve({ sight: alive, wait: alive && `node ${alive.name} to go down, as its server is gone` });
    });
    if (!node) return;
    const { source } = await this.#connections.openStack();
    const message = `this project has no server ${id}, yet its node ${node.name} is Ready. Check the region and the credentials (${source}).`;
    throw new ConfigError([{ path: "cloud", message }]);
  }

  /** To such credentials the whole cluster looks deleted too, and with it the group. */
  async confirmGroupDeleted(group: string, { nodes }: NodesAndJournals): Promise<void> {
    const node = nodes.find((each) => each.ready && groupLabelOf(each, "unknown") === group);
    if (!node) return;
    const { source } = await this.#connections.openStack();
    const message =
      `this project has no cluster ${this.#request.access.cluster}, yet node ${node.name} of node group ${group} is Ready. ` +
      `Check the region and the credentials (${source}). If that node is another cluster's, set ${ON_DELETE_VARIABLE} to force.`;
    throw new ConfigError([{ path: "cloud", message }]);
  }

  /** The first look that waits for nothing, or else the last. */
  async #poll<Look extends { wait: string | undefined }>(
    limitMs: number,
    check: (nodes: readonly Node[]) => Promise<Look>,
  ): Promise<Look> {
    const { cluster } = await this.#connections.kubernetes();
    const start = this.#clock.now();
    let shown: string | undefined;
    for (;;) {
      const seen = await check(await cluster.listNodes());
      const waitedMs = this.#clock.now() - start;
      if (seen.wait === undefined || waitedMs >= limitMs) return seen;
      if (seen.wait !== shown) this.#observer.progress(waitingProgress(`Waiting for ${seen.wait}.`));
      shown = seen.wait;
      const pauseMs = Math.min(SLOWEST_POLL_MS, Math.max(FASTEST_POLL_MS, waitedMs / 10));
      await sleep(this.#clock, pauseMs);
      this.#connections.signal.throwIfAborted();
    }
  }
}
