/** The agent: one replica is active, and the others stand by. */
import { hostname } from "node:os";
import { agentLease, AgentStore } from "../../clients/kubernetes/state/agent-store.ts";
import { inClusterKubeconfig } from "../../clients/kubernetes/kubeconfig/in-cluster.ts";
import { KubeClient } from "../../clients/kubernetes/http/client.ts";
import type { KubernetesConnection } from "../../clients/kubernetes/index.ts";
import { type LeaseLock, LockHeldError } from "../../clients/kubernetes/state/lease-lock.ts";
import type { OpenStack } from "../../clients/openstack/index.ts";
import { isTransient } from "../../lib/errors.ts";
import {
  type ConnectionConfig,
  connectPools,
  locateClusterId,
  openCloud,
  openKubernetes,
  type ProcessEnvironment,
  sendCommands,
} from "../../service/index.ts";
import { newKeyPair } from "../../clients/mailbox/encryption.ts";
import { type Mailbox, mailboxOf } from "../../clients/mailbox/mailbox.ts";
import { HookOwner } from "../cluster-api/hook-owner.ts";
import type { AgentConfig } from "../spec.ts";
import { type ListenAddress, Health, serveEndpoints } from "./endpoints.ts";
import { type Log, ErrorTracker } from "./log.ts";
import { Metrics } from "./metrics.ts";
import { AgentChannel } from "./channel.ts";
import { LeaderLoop } from "./leader-loop.ts";
import { sleep } from "../../lib/clock.ts";
import { monotonicClock } from "../../lib/system-clock.ts";

/** The last write of the ledger comes after the stop signal, so the connection stays open for this long. */
const LAST_WRITE_MS = 5000;

export interface AgentOptions extends ProcessEnvironment {
  readonly config: AgentConfig;
  readonly release: string;
  readonly listen: ListenAddress;
  readonly intervalMs: number;
  readonly serviceAccountDir: string;
  readonly log: Log;
  readonly signal: AbortSignal;
}

function connectionConfigOf({ config: { access }, env, cwd, serviceAccountDir }: AgentOptions): ConnectionConfig {
  const isGiven = access.kubeconfig !== undefined || Boolean(env.KUBECONFIG);
  return {
    access: isGiven ? access : { ...access, kubeconfig: inClusterKubeconfig(serviceAccountDir, env) },
    env,
    cwd,
  };
}

class Replica {
  readonly health = new Health();
  readonly metrics: Metrics;
  readonly #options: AgentOptions;
  readonly #connectionConfig: ConnectionConfig;
  readonly #kubernetes: KubernetesConnection;
  readonly #lease: LeaseLock;
  readonly #channel: AgentChannel;
  #cloud: OpenStack | undefined;
  #hookOwner: HookOwner | undefined;

  constructor(options: AgentOptions, connectionConfig: ConnectionConfig, kubernetes: KubernetesConnection) {
    const { config, release, intervalMs, log } = options;
    const pools = [...config.pools.keys()];
    this.#options = options;
    this.#connectionConfig = connectionConfig;
    this.#kubernetes = kubernetes;
    const identity = `${hostname()} (pid ${process.pid})`;
    this.#lease = agentLease(new KubeClient(kubernetes.api.transport, options.signal), identity);
    this.metrics = new Metrics(release, pools);
    this.#channel = new AgentChannel({
      keys: newKeyPair(),
      open: () => this.#openMailbox(),
      server: config.mailbox,
      listNodes: () => kubernetes.cluster.listNodes(),
      heartbeat: { release, identity, pools, pollMs: intervalMs },
      log,
    });
  }

  async run(): Promise<void> {
    const { config, signal, log, intervalMs } = this.#options;
    const errorTracker = new ErrorTracker(log, "Reaching Kubernetes");
    const { clusterApi } = config;
    this.#hookOwner =
      clusterApi && (await HookOwner.open(clusterApi.cluster, this.#connectionConfig, this.#kubernetes));
    // The process ends soon after the signal, so this does not wait until the work has stopped.
    let removingHooks: Promise<void> | undefined;
    const onStop = (): void => void (removingHooks = this.#hookOwner?.removeHooksIfUninstalled(log));
    signal.addEventListener("abort", onStop);
    try {
      await this.#checkAtStartup();
      log("info", "Standing by.");
      while (!signal.aborted) {
        await errorTracker.run(() => this.#tryToLead(), signal);
        this.health.recordIteration(errorTracker.current && "Kubernetes cannot be reached");
        if (errorTracker.current !== undefined) await sleep(monotonicClock, intervalMs, signal);
      }
    } finally {
      signal.removeEventListener("abort", onStop);
      await removingHooks;
      await Promise.all([this.#cloud?.close(), this.#hookOwner?.close()]);
    }
  }

  /**
   * A spec that can never work fails the pod at once, and so stops the Deployment's own rollout. An outage does not.
   */
  async #checkAtStartup(): Promise<void> {
    const { config, signal, log } = this.#options;
    try {
      await this.#kubernetes.cluster.listNodes();
      if (config.pools.size > 0) await this.#channel.selectServer();
      await this.#hookOwner?.check();
    } catch (error) {
      if (signal.aborted) return;
      if (!isTransient(error)) throw error;
      log("warning", error.message, error.reason);
    }
  }

  /** Returns once another replica proves to hold the Lease, or else when this one has stopped leading. */
  async #tryToLead(): Promise<void> {
    const { log } = this.#options;
    const leaseLost = new AbortController();
    const onChange = (): void => {
      if (this.#lease.state() === "lost") leaseLost.abort();
    };
    try {
      await this.#hookOwner?.watchDeployment();
      await this.#lease.acquire({ onWait: () => this.health.recordIteration(undefined), onChange });
      log("info", "This replica is now the active one.");
      this.metrics.setActive(true);
      await this.#lead(AbortSignal.any([this.#options.signal, leaseLost.signal]));
      log("info", "This replica is no longer the active one.");
    } catch (error) {
      if (!(error instanceof LockHeldError)) throw error;
    } finally {
      this.metrics.setActive(false);
      await this.#lease.release();
    }
  }

  async #lead(signal: AbortSignal): Promise<void> {
    const kubernetes = this.#kubernetes;
    const inspector = connectPools();
    const stop = (): void => void inspector.shutdown();
    signal.addEventListener("abort", stop);
    const dependencies = {
      connectionConfig: this.#connectionConfig,
      lease: this.#lease,
      channel: this.#channel,
      store: new AgentStore(kubernetes.api),
    };
    const { metrics, health } = this;
    try {
      await new LeaderLoop(
        {
          ...this.#options,
          ...dependencies,
          metrics,
          health,
          inspector,
          connect: () => connectPools({ runner: "the agent" }),
          sendCommand: (command) => sendCommands(kubernetes, command),
        },
        signal,
      ).run();
    } finally {
      signal.removeEventListener("abort", stop);
      await inspector.shutdown();
    }
  }

  async #openMailbox(): Promise<Mailbox> {
    const { config, signal } = this.#options;
    this.#cloud ??= await openCloud(this.#connectionConfig, signal);
    return mailboxOf(this.#cloud, await locateClusterId({ ...this.#connectionConfig, isNova: config.isNova }, signal));
  }
}

/** Resolves after the signal aborts, once the Leases are released. Rejects only for an error found at the start. */
export async function runAgent(options: AgentOptions): Promise<void> {
  const connectionConfig = connectionConfigOf(options);
  const { kubeconfig, context } = connectionConfig.access;
  const closing = new AbortController();
  const abortSoon = (): void => void setTimeout(() => closing.abort(), LAST_WRITE_MS).unref();
  options.signal.addEventListener("abort", abortSoon);
  const kubernetes = await openKubernetes({
    kubeconfig,
    context,
    env: connectionConfig.env,
    signal: closing.signal,
    identity: "",
  });
  try {
    const replica = new Replica(options, connectionConfig, kubernetes);
    const { url, close } = await serveEndpoints(options.listen, replica.health, replica.metrics.registry);
    options.log("info", `Release ${options.release} serves health and metrics at ${url}.`);
    await replica.run().finally(close);
  } finally {
    closing.abort();
    await kubernetes.close();
  }
}
