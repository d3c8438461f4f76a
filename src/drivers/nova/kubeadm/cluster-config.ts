/** Works out how a node joins, from the ConfigMaps that `kubeadm init` publishes. */
import { createHash, X509Certificate } from "node:crypto";
import { z } from "zod";
import type { RawConfigMap } from "../../../clients/kubernetes/api-types.ts";
import type { KubeClient } from "../../../clients/kubernetes/http/client.ts";
import { isForbidden } from "../../../clients/kubernetes/http/errors.ts";
import { pathOf } from "../../../clients/kubernetes/http/paths.ts";
import { ConfigError } from "../../../lib/errors.ts";
import { allOrFieldErrors } from "../../../lib/field-errors.ts";
import { parseYaml } from "../../../lib/yaml.ts";

export interface KubeadmCluster {
  /** The host and port at which nodes reach the API server. The rollout's own kubeconfig may have another. */
  readonly apiServerEndpoint: string;
  readonly caCertHashes: readonly string[];
  /** A node's kubeadm has to read the cluster's configuration, so it knows the version in which that is written. */
  readonly apiVersion: "v1beta3" | "v1beta4";
  readonly hasExternalCloudProvider: boolean;
}

interface Source<T> {
  readonly namespace: string;
  readonly name: string;
  readonly key: string;
  /** Throws if the document is not as kubeadm writes it. */
  parse(document: unknown): T;
}

export const RIGHTS_ADVICE = 'Grant the roles under "To join" in docs/reference/kubernetes.md.';

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

const kubeconfigSchema = z.object({
  clusters: z.tuple(
    [z.object({ cluster: z.object({ server: z.url(), "certificate-authority-data": z.string() }) })],
    z.unknown(),
  ),
});

const clusterConfigurationSchema = z.object({
  apiVersion: z.string().startsWith("kubeadm.k8s.io/"),
  controllerManager: z
    .object({
      // The arguments are a map in v1beta3, and a list from v1beta4 on.
      extraArgs: z
        .union([
          z
            .array(z.object({ name: z.string(), value: z.unknown().optional() }))
            .transform((args) => Object.fromEntries(args.map(({ name, value }) => [name, value]))),
          z.record(z.string(), z.unknown()),
        ])
        .nullish(),
    })
    .nullish(),
});

/** kubeadm pins the public key: https://kubernetes.io/docs/reference/setup-tools/kubeadm/kubeadm-join/ */
function publicKeyHashOf(pem: string): string {
  const publicKey = new X509Certificate(pem).publicKey.export({ type: "spki", format: "der" });
  return `sha256:${createHash("sha256").update(publicKey).digest("hex")}`;
}

const CLUSTER_INFO: Source<Pick<KubeadmCluster, "apiServerEndpoint" | "caCertHashes">> = {
  namespace: "kube-public",
  name: "cluster-info",
  key: "kubeconfig",
  parse(document) {
    const [{ cluster }] = kubeconfigSchema.parse(document).clusters;
    const { hostname, port } = new URL(cluster.server);
    // While an authority is being rotated, there are two.
    const certificates = Buffer.from(cluster["certificate-authority-data"], "base64").toString().match(CERTIFICATE);
    if (!certificates) throw new Error("The kubeconfig has no certificate.");
    return { apiServerEndpoint: `${hostname}:${port || "443"}`, caCertHashes: certificates.map(publicKeyHashOf) };
  },
};

const KUBEADM_CONFIG: Source<Pick<KubeadmCluster, "apiVersion" | "hasExternalCloudProvider">> = {
  namespace: "kube-system",
  name: "kubeadm-config",
  key: "ClusterConfiguration",
  parse(document) {
    const { apiVersion, controllerManager } = clusterConfigurationSchema.parse(document);
    return {
      apiVersion: apiVersion.endsWith("/v1beta3") ? "v1beta3" : "v1beta4",
      hasExternalCloudProvider: controllerManager?.extraArgs?.["cloud-provider"] === "external",
    };
  },
};

/** `kubeadm join` downloads this itself, and fails without it. */
const KUBELET_CONFIG: Source<unknown> = {
  namespace: "kube-system",
  name: "kubelet-config",
  key: "kubelet",
  parse: (document) => z.object({ kind: z.literal("KubeletConfiguration") }).parse(document),
};

function notKubeadmError(fact: string): ConfigError {
  const message =
    `needs a cluster that kubeadm has set up, and ${fact}. For another kind of cluster, remove this key and ` +
    "join through nova.userData.";
  return new ConfigError([{ path: "nova.join", message, reason: "UnsupportedByDriver" }]);
}

async function read<T>(api: KubeClient, source: Source<T>): Promise<T> {
  const title = `ConfigMap ${source.namespace}/${source.name}`;
  const configMap = await api.get<RawConfigMap>(pathOf("configmaps", source)).catch((error: unknown) => {
    if (!isForbidden(error)) throw error;
    const message = `needs the right to get ${title}. ${RIGHTS_ADVICE}`;
    throw new ConfigError([{ path: "nova.join", message, reason: "KubernetesForbidden" }]);
  });
  if (!configMap) throw notKubeadmError(`this one has no ${title}`);
  try {
    return source.parse(parseYaml(configMap.data?.[source.key] ?? "").value);
  } catch {
    throw notKubeadmError(`the key ${source.key} of ${title} is not as kubeadm writes it`);
  }
}

/** Throws a ConfigError if the cluster is not kubeadm's, or if a right is missing. */
export async function readKubeadmCluster(api: KubeClient): Promise<KubeadmCluster> {
  // This one is read first, so that another kind of cluster gets one error instead of three.
  const configuration = await read(api, KUBEADM_CONFIG);
  const [discovery] = await allOrFieldErrors([read(api, CLUSTER_INFO), read(api, KUBELET_CONFIG)]);
  return { ...configuration, ...discovery };
}
