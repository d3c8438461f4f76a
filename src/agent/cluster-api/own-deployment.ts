/** Tells a replica that is told to stop whether the agent is being uninstalled, or only this pod is going. */
import type { RawDeployment, RawObject } from "../../clients/kubernetes/api-types.ts";
import type { KubeClient } from "../../clients/kubernetes/http/client.ts";
import { ignoring, isNotFound } from "../../clients/kubernetes/http/errors.ts";
import { pathOf } from "../../clients/kubernetes/http/paths.ts";
import { Informer, WATCH_TIMING } from "../../clients/kubernetes/watch/informer.ts";
import { AGENT_NAME, DRAINS_FOR_ANNOTATION } from "../install/pod.ts";

/** The event of the Deployment's deletion is sent before the pod is told to stop, but may arrive after that. */
const EVENT_DELAY_MS = 2000;

/** A Cluster may be named with its namespace or without. */
const isSameCluster = (a: string | undefined, b: string): boolean =>
  a !== undefined && (a === b || a.endsWith(`/${b}`) || b.endsWith(`/${a}`));

/** Whether this Deployment will go on running an agent that drains for the cluster. */
const keepsDraining = (deployment: RawDeployment | undefined, cluster: string): boolean =>
  deployment !== undefined &&
  deployment.metadata.deletionTimestamp === undefined &&
  deployment.spec?.replicas !== 0 &&
  isSameCluster(deployment.spec?.template.metadata?.annotations?.[DRAINS_FOR_ANNOTATION], cluster);

/**
 * `kubectl delete` removes the service account and its roles before the Deployment, so the stopping pod can read
 * nothing. The API server checks rights only when a watch opens, so one that is already open still tells of the deletion.
 * Lost rights alone prove nothing: a pod that was deleted by force, or was cut off with its node, has lost them too.
 */
export class OwnDeployment {
  readonly #api: KubeClient;
  readonly #namespace: string;
  readonly #cluster: string;
  #isSeenToEnd = false;

  constructor(api: KubeClient, namespace: string, cluster: string) {
    this.#api = api;
    this.#namespace = namespace;
    this.#cluster = cluster;
  }

  /** Resolves once the watch is open. It lasts as long as the client. */
  watch(): Promise<void> {
    return new Informer<boolean>(this.#api, {
      resource: "deployments",
      only: { namespace: this.#namespace, name: AGENT_NAME },
      transform: (raw: RawDeployment) => keepsDraining(raw, this.#cluster),
      onChange: (keeps, removed) => (this.#isSeenToEnd = removed || !keeps),
      onHealth: () => undefined,
      timing: WATCH_TIMING,
    }).start(this.#api.signal);
  }

  /** Returns undefined if Kubernetes does not tell. */
  async isUninstalled(): Promise<boolean | undefined> {
    if (this.#isSeenToEnd) return true;
    return this.#read().catch(async () => {
      await this.#api.sleep(EVENT_DELAY_MS).catch(() => undefined);
      return this.#isSeenToEnd || undefined;
    });
  }

  /** The process has only seconds left, so nothing is retried. */
  async #read(): Promise<boolean> {
    const get = <Raw>(path: string): Promise<Raw | undefined> =>
      this.#api.sendOnce<Raw>({ method: "GET", path }).catch(ignoring(isNotFound));
    const deployment = await get<RawDeployment>(
      pathOf("deployments", { namespace: this.#namespace, name: AGENT_NAME }),
    );
    if (!keepsDraining(deployment, this.#cluster)) return true;
    // A Namespace that is being deleted loses its pods before its Deployments.
    const namespace = await get<RawObject>(`/api/v1/namespaces/${encodeURIComponent(this.#namespace)}`);
    return namespace?.metadata.deletionTimestamp !== undefined;
  }
}
