/** Writes the script with which one server runs `kubeadm join`. */
import type { BootstrapToken } from "../../../clients/kubernetes/bootstrap-tokens.ts";
import type { Taint } from "../../../engine/model/cluster.ts";
import type { KubeadmCluster } from "./cluster-config.ts";
import type { KubeadmSpec } from "./schema.ts";

export interface JoinRequest {
  readonly cluster: KubeadmCluster;
  readonly settings: KubeadmSpec | undefined;
  readonly token: BootstrapToken;
  readonly nodeName: string;
  readonly taints: readonly Taint[];
}

/** A try that fails has often written these files already, which would fail the next try's preflight. */
const LEFTOVER_CHECKS = [
  "FileAvailable--etc-kubernetes-pki-ca.crt",
  "FileAvailable--etc-kubernetes-bootstrap-kubelet.conf",
];

/** https://kubernetes.io/docs/reference/config-api/kubeadm-config.v1beta4/#kubeadm-k8s-io-v1beta4-JoinConfiguration */
function joinConfiguration({ cluster, settings, token, nodeName, taints }: JoinRequest): object {
  const { apiVersion, apiServerEndpoint, caCertHashes, hasExternalCloudProvider } = cluster;
  // Without this flag, the cloud controller gives a Node no provider id, zone or addresses.
  const args = { ...(hasExternalCloudProvider && { "cloud-provider": "external" }), ...settings?.kubeletExtraArgs };
  const ignored = settings?.ignorePreflightErrors ?? [];
  return {
    apiVersion: `kubeadm.k8s.io/${apiVersion}`,
    kind: "JoinConfiguration",
    discovery: { bootstrapToken: { apiServerEndpoint, token: `${token.id}.${token.secret}`, caCertHashes } },
    nodeRegistration: {
      // The cloud controller looks for a server of the Node's name, and a host name may have gained a domain.
      name: nodeName,
      taints: taints.map(({ key, value, effect }) => ({ key, value, effect })),
      kubeletExtraArgs:
        apiVersion === "v1beta3" ? args : Object.entries(args).map(([name, value]) => ({ name, value })),
      // kubeadm refuses "all" beside any other name.
      ignorePreflightErrors: ignored.some((check) => /^all$/i.test(check)) ? ["all"] : [...LEFTOVER_CHECKS, ...ignored],
    },
  };
}

/**
 * The token is in a file, because any user of the server can read a command's arguments. The configuration is one line
 * of JSON, so that no text in it can end the here-document.
 *
 * The script tries again for ten minutes or more, because kubeadm refuses while a rebuilt server's Node still reads Ready.
 */
export const joinScript = (request: JoinRequest): string => `#!/bin/sh
config=$(mktemp /run/kubeadm-join.XXXXXX) || exit
trap 'rm -f "$config"' EXIT
cat >"$config" <<'END'
${JSON.stringify(joinConfiguration(request))}
END
tries=0
until kubeadm join --config "$config"; do
  tries=$((tries + 1))
  if [ "$tries" -ge 120 ] || [ -e /etc/kubernetes/kubelet.conf ]; then exit 1; fi
  sleep 5
done
`;
