/** The agent: one replica is active, and the others stand by. */
import { hostname } from "node:os";
import { agentLease, AgentStore } from "../../clients/kubernetes/state/agent-store.ts";
import { inClusterKubeconfig } from "../../clients/kubernetes/kubeconfig/in-cluster.ts";
import { Api } from "../../clients/kubernetes/http/client.ts";
import { connectKubernetes, type KubernetesConnection } from "../../clients/kubernetes/index.ts";
import { type LeaseLock, LockHeldError } from "../../clients/kubernetes/state/lease-lock.ts";
import type { OpenStack } from "../../clients/openstack/index.ts";
import { isTransient } from "../../lib/errors.ts";
import type { Place } from "../../service/connection/adapters.ts";
import { adapters, connectPools } from "../../service/index.ts";
import type { Surroundings } from "../../service/requests.ts";
import { giveOrders } from "../../service/control/send-command.ts";
import { Survey } from "../../service/connection/cluster-reader.ts";
import { newKeyPair } from "../channel/encryption.ts";
import { type Mailbox, mailboxOf } from "../channel/mailbox.ts";
import type { AgentConfig } from "../spec.ts";
import { type Address, Health, serveEndpoints } from "./endpoints.ts";
import { type Log, Trouble } from "./log.ts";
import { Metrics } from "./metrics.ts";
import { Post } from "./channel.ts";
import { rest } from "./sleep.ts";
import { Term } from "./leader-loop.ts";

/** The last write of the ledger comes after the signal. */
const LAST_WRITE_MS = 5000;

export interface AgentOptions extends Surroundings {
  readonly config: AgentConfig;
  readonly release: string;
  readonly listen: Address;
  readonly intervalMs: number;
  readonly serviceAccountDir: string;
  readonly log: Log;
  readonly signal: AbortSignal;
}

function placeOf({ config: { access }, env, cwd, serviceAccountDir }: AgentOptions): Place {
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
  readonly #place: Place;
  readonly #kubernetes: KubernetesConnection;
  readonly #lease: LeaseLock;
  readonly #post: Post;
  #cloud: OpenStack | undefined;

  constructor(options: AgentOptions, place: Place, kubernetes: KubernetesConnection) {
    const { config, release, intervalMs, log } = options;
    const pools = [...config.pools.keys()];
    this.#options = options;
    this.#place = place;
    this.#kubernetes = kubernetes;
    const identity = `${hostname()} (pid ${process.pid})`;
    this.#lease = agentLease(new Api(kubernetes.api.transport, options.signal), identity);
    this.metrics = new Metrics(release, pools);
    this.#post = new Post({
      keys: newKeyPair(),
      open: () => this.#openMailbox(),
      server: config.mailbox,
      listNodes: () => kubernetes.cluster.listNodes(),
      card: { release, identity, pools, pollMs: intervalMs },
      log,
    });
  }

  async run(): Promise<void> {
    const { signal, log, intervalMs } = this.#options;
    const trouble = new Trouble(log, "Reaching Kubernetes");
    try {
      await this.#check();
      log("info", "Standing by.");
      while (!signal.aborted) {
        await trouble.around(() => this.#bid(), signal);
        this.health.noteTurn(trouble.current && "Kubernetes cannot be reached");
        if (trouble.current !== undefined) await rest(intervalMs, signal);
      }
    } finally {
      await this.#cloud?.close();
    }
  }

  /** A spec that can never work fails the pod at once, and so stops the Deployment's own rollout. An outage does not. */
  async #check(): Promise<void> {
    const { config, signal, log } = this.#options;
    try {
      await this.#kubernetes.cluster.listNodes();
      if (config.pools.size > 0) await this.#post.choose();
    } catch (error) {
      if (signal.aborted) return;
      if (!isTransient(error)) throw error;
      log("warning", error.message);
    }
  }

  /** Returns once the holder has shown itself alive, or else after a term of its own. */
  async #bid(): Promise<void> {
    const { log } = this.#options;
    const losing = new AbortController();
    const onChange = (): void => {
      if (this.#lease.state() === "lost") losing.abort();
    };
    try {
      await this.#lease.acquire({ onWait: () => this.health.noteTurn(undefined), onChange });
      log("info", "This replica is now the active one.");
      this.metrics.setActive(true);
      await this.#serve(AbortSignal.any([this.#options.signal, losing.signal]));
      log("info", "This replica is no longer the active one.");
    } catch (error) {
      if (!(error instanceof LockHeldError)) throw error;
    } finally {
      this.metrics.setActive(false);
      await this.#lease.release();
    }
  }

  async #serve(signal: AbortSignal): Promise<void> {
    const kubernetes = this.#kubernetes;
    const inspector = connectPools();
    const stop = (): void => void inspector.shutdown();
    signal.addEventListener("abort", stop);
    const links = { place: this.#place, lease: this.#lease, post: this.#post, store: new AgentStore(kubernetes.api) };
    const { metrics, health } = this;
    try {
      await new Term(
        {
          ...this.#options,
          ...links,
          metrics,
          health,
          inspector,
          connect: connectPools,
          giveOrder: (order) => giveOrders(kubernetes, order),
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
    this.#cloud ??= await adapters.openStack(this.#place, signal);
    const survey = new Survey(adapters, this.#place, signal);
    const { uuid } = await survey.locate(config.access.cluster, config.isNova).finally(() => survey.close());
    return mailboxOf(this.#cloud, uuid);
  }
}

/** Resolves after the signal aborts, once the Leases are released. Rejects only for a fault found at the start. */
export async function runAgent(options: AgentOptions): Promise<void> {
  const place = placeOf(options);
  const { kubeconfig, context } = place.access;
  const closing = new AbortController();
  const abortSoon = (): void => void setTimeout(() => closing.abort(), LAST_WRITE_MS).unref();
  options.signal.addEventListener("abort", abortSoon);
  const kubernetes = await connectKubernetes({
    kubeconfig,
    context,
    env: place.env,
    signal: closing.signal,
    identity: "",
  });
  try {
    const replica = new Replica(options, place, kubernetes);
    const { url, close } = await serveEndpoints(options.listen, replica.health, replica.metrics.registry);
    options.log("info", `Release ${options.release} serves health and metrics at ${url}.`);
    await replica.run().finally(close);
  } finally {
    await kubernetes.close();
  }
}
