import { drivers } from "../../drivers/index.ts";
import type { Cluster } from "../../drivers/plugin.ts";
import { formatDuration } from "../../lib/text.ts";
import { waitingProgress } from "../../engine/decide/progress.ts";
import { ConfigError, RolloutError } from "../../lib/errors.ts";
import type { ProgressObserver } from "../../engine/goal.ts";
import type { Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { isRunByServer } from "../../engine/model/server-node-match.ts";
import type { Clock, PoolDriver } from "../../engine/ports.ts";
import type { Connections } from "../connection/connections.ts";
import { ON_DELETE_VARIABLE } from "../delete/on-delete.ts";
import type { NodesAndJournals } from "../connection/cluster-reader.ts";
import type { DrainSource } from "./drain-sources.ts";
import { DaemonSetReader } from "./daemonset-reader.ts";
import { nodesOfTarget, readinessWaitOf, type TargetServers, type Wait } from "./target-nodes.ts";
import { describeTarget, guardNameOf, type GuardCall, type GuardRequest } from "./requests.ts";
import { pollDelayMs } from "../../lib/backoff.ts";
import { sleep } from "../../lib/clock.ts";

const POLL_LIMITS = { firstMs: 500, maxMs: 10_000 };
/** Kubernetes takes about 50 s to notice that a kubelet has gone. */
const NODE_GRACE_MS = 120_000;

/** This reads one guard's target with the guard's own credentials, which may differ from those of the run. */
export class GuardTargetObserver {
  readonly #request: GuardRequest;
  readonly #connections: Connections;
  readonly #clock: Clock;
  readonly #observer: ProgressObserver;
  readonly #signal: AbortSignal;
  #driver: PoolDriver | undefined;

  constructor({ request, observer, signal }: GuardCall, connections: Connections, clock: Clock) {
    this.#request = request;
    this.#connections = connections;
    this.#clock = clock;
    this.#observer = observer;
    this.#signal = signal ? AbortSignal.any([connections.signal, signal]) : connections.signal;
  }

  drainSource(): DrainSource {
    const { target } = this.#request;
    const name = guardNameOf(this.#request);
    if (target.kind === "group") return { name, group: target.name };
    return { name, server: { id: target.id, read: () => this.#readServer(target.id) } };
  }

  /** Returns undefined if the target does not exist. */
  async servers(cluster: Cluster | undefined, nodes: readonly Node[]): Promise<TargetServers | undefined> {
    const { target } = this.#request;
    if (target.kind === "server") {
      const member = await this.#readServer(target.id);
      return member && { size: 1, members: [member] };
    }
    const cloud = await this.#connections.driver();
    this.#driver ??= cluster && (await cloud.openCluster(cluster));
    return (await this.#driver?.observe(nodes))?.groups.get(target.name);
  }

  async waitUntilReady(cluster: Cluster | undefined): Promise<{ servers: TargetServers; nodes: readonly Node[] }> {
    const { target, settings } = this.#request;
    const limitMs = settings.rollout.bootTimeout;
    const daemonSets = new DaemonSetReader((await this.#connections.kubernetes()).cluster, this.#clock);
    const { found, wait } = await this.poll(limitMs, async (nodes) => {
      const servers = await this.servers(cluster, nodes);
      if (servers) {
        // Pods are read only once nothing else is awaited.
        const wait =
          readinessWaitOf(servers, nodes, new Map()) ??
          readinessWaitOf(servers, nodes, await daemonSets.readWaits(nodesOfTarget(servers, nodes), nodes));
        return { found: { servers, nodes }, wait };
      }
      const { source } = await (await this.#connections.driver()).login();
      const message = `this project has no ${describeTarget(target)}. Check the region and the credentials (${source}).`;
      throw new ConfigError([{ path: "cloud", message, reason: "UnresolvedReference" }]);
    });
    if (wait === undefined) return found;
    throw new RolloutError(
      wait.reason,
      `Waited ${formatDuration(limitMs)} for ${wait.text}. Check the server's console log and that the kubeconfig is for its ` +
        "cluster, or raise rollout.bootTimeout.",
      { next: "rerun" },
    );
  }

  /** To the credentials of another project or region, every server looks deleted. Its Node tells the difference. */
  async confirmServerDeleted(id: string): Promise<void> {
    const { found: node } = await this.poll(NODE_GRACE_MS, (nodes) => {
      const alive = nodes.find((each) => each.ready && isRunByServer(each, id));
      const wait: Wait | undefined = alive && {
        reason: "ServerDeleting",
        text: `node ${alive.name} to go down, as its server is gone`,
      };
      return Promise.resolve({ found: alive, wait });
    });
    if (!node) return;
    const { source } = await (await this.#connections.driver()).login();
    const message = `this project has no server ${id}, yet its node ${node.name} is Ready. Check the region and the credentials (${source}).`;
    throw new ConfigError([{ path: "cloud", message, reason: "ClusterMismatch" }]);
  }

  /**
   * To the credentials of another project, the whole cluster looks deleted too. The group's Nodes tell the difference.
   */
  async confirmGroupDeleted(group: string, { nodes }: NodesAndJournals): Promise<void> {
    const node = nodes.find((each) => each.ready && drivers.default.groupOfNode?.(each) === group);
    if (!node) return;
    const { source } = await (await this.#connections.driver()).login();
    const message =
      `this project has no cluster ${this.#request.access.cluster}, yet node ${node.name} of node group ${group} is Ready. ` +
      `Check the region and the credentials (${source}). If that node is another cluster's, set ${ON_DELETE_VARIABLE} to force.`;
    throw new ConfigError([{ path: "cloud", message, reason: "ClusterMismatch" }]);
  }

  /** Returns the first result that waits for nothing, or the last one when the time is up. */
  async poll<Result extends { wait: Wait | undefined }>(
    limitMs: number,
    check: (nodes: readonly Node[]) => Promise<Result>,
  ): Promise<Result> {
    const { cluster } = await this.#connections.kubernetes();
    const start = this.#clock.now();
    let shown: string | undefined;
    for (;;) {
      const seen = await check(await cluster.listNodes());
      const waitedMs = this.#clock.now() - start;
      if (seen.wait === undefined || waitedMs >= limitMs) return seen;
      if (seen.wait.text !== shown)
        this.#observer.progress(waitingProgress(seen.wait.reason, `Waiting for ${seen.wait.text}.`));
      shown = seen.wait.text;
      await sleep(this.#clock, pollDelayMs(POLL_LIMITS, waitedMs), this.#signal);
      this.#signal.throwIfAborted();
    }
  }

  async #readServer(id: string): Promise<Member | undefined> {
    return this.#request.knownServer ?? (await this.#connections.driver()).readServer(id);
  }
}
