/** What every replica does for the hooks, active or not: it checks the spec at its start, and cleans up at its end. */
import { connectManagementCluster, type ManagementClient } from "../../clients/cluster-api/index.ts";
import type { KubernetesConnection } from "../../clients/kubernetes/index.ts";
import { asSentence } from "../../lib/text.ts";
import { messageOf } from "../../lib/errors.ts";
import type { ConnectionConfig } from "../../service/index.ts";
import type { Log } from "../controller/log.ts";
import { NAMESPACE_VARIABLE } from "../install/pod.ts";
import { ClusterMachines } from "./cluster-machines.ts";
import { OwnDeployment } from "./own-deployment.ts";

type Kubernetes = Pick<KubernetesConnection, "api" | "cluster">;

export class HookOwner {
  readonly #client: ManagementClient;
  readonly #kubernetes: Kubernetes;
  readonly #machines: ClusterMachines;
  /** An agent that does not run from our manifests has none. */
  readonly #deployment: OwnDeployment | undefined;
  #isWatching = false;

  /** The kubeconfig is read now, because an uninstall may take it out of the pod's volume before the pod stops. */
  static async open(cluster: string, config: ConnectionConfig, kubernetes: Kubernetes): Promise<HookOwner> {
    // The clean-up begins only after the stop signal, so no signal ends this client.
    const client = await connectManagementCluster(config, new AbortController().signal);
    return new HookOwner(cluster, client, kubernetes, config.env[NAMESPACE_VARIABLE]);
  }

  private constructor(
    cluster: string,
    client: ManagementClient,
    kubernetes: Kubernetes,
    namespace: string | undefined,
  ) {
    this.#client = client;
    this.#kubernetes = kubernetes;
    this.#machines = new ClusterMachines(client, cluster);
    this.#deployment = namespace ? new OwnDeployment(kubernetes.api, namespace, cluster) : undefined;
  }

  async check(): Promise<void> {
    await this.#machines.check(await this.#kubernetes.cluster.listNodes());
  }

  /** It may be called again after a failure, and does nothing after a success. */
  async watchDeployment(): Promise<void> {
    if (!this.#isWatching) await this.#deployment?.watch();
    this.#isWatching = true;
  }

  /** A restart keeps the hooks, or a Machine that is held for its data would go in the meantime. Never rejects. */
  async removeHooksIfUninstalled(log: Log): Promise<void> {
    const remedy = `If no agent comes back, run "${this.#machines.removalCommand}" in the management cluster.`;
    try {
      const isUninstalled = await this.#deployment?.isUninstalled();
      if (isUninstalled === undefined) log("info", `The Machines keep their hooks. ${remedy}`);
      if (!isUninstalled) return;
      await this.#machines.removeAllHooks();
      log("info", `The agent no longer drains for Cluster ${this.#machines.reference}, so its hooks are removed.`);
    } catch (error) {
      log("warning", `The hooks could not be removed: ${asSentence(messageOf(error))} ${remedy}`, "CleanupIncomplete");
    }
  }

  close(): Promise<void> {
    return this.#client.close();
  }
}
