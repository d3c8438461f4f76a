/**
 * Plays kubeadm. The real API server judges a token and the real controller manager signs with it. See
 * https://kubernetes.io/docs/reference/setup-tools/kubeadm/implementation-details/
 */
import { createHash, X509Certificate } from "node:crypto";
import { parse, stringify } from "yaml";
import { hasJoinConfiguration, type Server, type Servers } from "../servers.ts";
import type { Api, Endpoint } from "./api.ts";
import { nodeNameOf } from "./node-status.ts";
import type { Tasks } from "./tasks.ts";

interface KubeadmEnvironment {
  readonly api: Api;
  readonly tasks: Tasks;
  readonly version: string;
  readonly endpoint: Endpoint;
}

interface JoinConfiguration {
  readonly discovery: {
    readonly bootstrapToken: { apiServerEndpoint: string; token: string; caCertHashes: readonly string[] };
  };
  readonly nodeRegistration: {
    readonly name: string;
    readonly taints: Server["nodeTaints"];
    readonly kubeletExtraArgs: readonly { name: string; value: string }[];
  };
}

const CLUSTER_INFO = { namespace: "kube-public", name: "cluster-info" };
const NODE_GROUP = "system:bootstrappers:kubeadm:default-node-token";
const RETRY_MS = 200;

/** User data is not run, so the configuration is looked for on a line of its own. */
export const joinConfigurationOf = ({ userData = "" }: Pick<Server, "userData">): JoinConfiguration =>
  parse(/^\{.*JoinConfiguration.*$/m.exec(userData)?.[0] ?? "") as JoinConfiguration;

export class Kubeadm {
  readonly #servers: Servers;
  readonly #world: KubeadmEnvironment;

  constructor(servers: Servers, world: KubeadmEnvironment) {
    this.#servers = servers;
    this.#world = world;
    servers.on("poweredOn", (server) => this.#tryToJoin(server, 0));
  }

  /** Publishes the ConfigMaps that `kubeadm init` does. A reset removes them. */
  async init({ hasCloudController = false } = {}): Promise<void> {
    const { api, version, endpoint } = this.#world;
    const publish = (metadata: typeof CLUSTER_INFO, key: string, document: object): Promise<unknown> =>
      api.apply({ kind: "ConfigMap", metadata, data: { [key]: stringify(document) } });
    const cluster = { server: endpoint.url, "certificate-authority-data": btoa(endpoint.ca) };
    await Promise.all([
      publish(CLUSTER_INFO, "kubeconfig", { apiVersion: "v1", kind: "Config", clusters: [{ name: "", cluster }] }),
      publish({ namespace: "kube-system", name: "kubeadm-config" }, "ClusterConfiguration", {
        apiVersion: "kubeadm.k8s.io/v1beta4",
        kind: "ClusterConfiguration",
        kubernetesVersion: version,
        controllerManager: hasCloudController ? { extraArgs: [{ name: "cloud-provider", value: "external" }] } : {},
      }),
      publish({ namespace: "kube-system", name: "kubelet-config" }, "kubelet", {
        apiVersion: "kubelet.config.k8s.io/v1beta1",
        kind: "KubeletConfiguration",
      }),
    ]);
  }

  #tryToJoin(server: Server, delayMs: number): void {
    const { bootId } = server;
    const isJoining = (): boolean =>
      server.status === "ACTIVE" && !server.deleting && server.bootId === bootId && !server.mayJoin;
    if (!hasJoinConfiguration(server) || !isJoining() || !this.#servers.get(server.id)) return;
    this.#world.tasks.schedule(`${server.id}/join`, delayMs, async () => {
      const configuration = joinConfigurationOf(server);
      if (!(await this.#isAdmitted(configuration))) {
        this.#tryToJoin(server, RETRY_MS);
        return;
      }
      if (!isJoining()) return;
      const { name, taints, kubeletExtraArgs } = configuration.nodeRegistration;
      if (name !== nodeNameOf(server)) throw new Error(`Server ${server.name} cannot be simulated as Node ${name}.`);
      const isExternal = kubeletExtraArgs.some((arg) => arg.name === "cloud-provider" && arg.value === "external");
      Object.assign(server, { mayJoin: true, nodeTaints: taints, withoutProviderId: !isExternal });
      this.#servers.emit("joined", server);
    });
  }

  async #isAdmitted({ discovery: { bootstrapToken } }: JoinConfiguration): Promise<boolean> {
    const { api, endpoint } = this.#world;
    const { apiServerEndpoint, token, caCertHashes } = bootstrapToken;
    const publicKey = new X509Certificate(endpoint.ca).publicKey.export({ type: "spki", format: "der" });
    const isPinned = caCertHashes.includes(`sha256:${createHash("sha256").update(publicKey).digest("hex")}`);
    const signature = (await api.get("ConfigMap", CLUSTER_INFO))?.data?.[`jws-kubeconfig-${token.slice(0, 6)}`];
    if (`https://${apiServerEndpoint}` !== endpoint.url || !isPinned || signature === undefined) return false;
    const { status } = await api.request<{ status: { user?: { groups?: string[] } } }>(
      "POST",
      "/apis/authentication.k8s.io/v1/tokenreviews",
      { spec: { token } },
    );
    return status.user?.groups?.includes(NODE_GROUP) ?? false;
  }
}
