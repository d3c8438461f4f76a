/** Makes the user data for one boot of one server. */
import type { KubeClient } from "../../clients/kubernetes/http/client.ts";
import type { Taint } from "../../engine/model/cluster.ts";
import { readKubeadmCluster } from "./kubeadm/cluster-config.ts";
import { joinScript } from "./kubeadm/join-script.ts";
import type { JoinTokens, TokenRequest } from "./kubeadm/join-tokens.ts";
import { withOwnUserData } from "./kubeadm/multipart.ts";
import type { NovaSpec } from "./schema.ts";
import { fillSecrets } from "./user-data.ts";

export interface BootData {
  /** The user data is in base64, as Nova takes it. */
  readonly userData: string | undefined;
  /** Deletes the token, if there is one. Call it only if Nova surely did not act on the request. */
  discard(): Promise<void>;
}

export type BootDataFactory = (server: TokenRequest & { readonly taints: readonly Taint[] }) => Promise<BootData>;

const encode = (text: string): string => Buffer.from(text).toString("base64");

/** The cluster is read for each batch of servers, because an agent outlives a change of its address or authority. */
export async function bootDataFactory(
  nova: NovaSpec,
  tokens: JoinTokens,
  openApi: () => Promise<KubeClient>,
): Promise<BootDataFactory> {
  const own = nova.userData && fillSecrets(nova.userData, nova.secrets);
  if (!nova.join) return () => Promise.resolve({ userData: own && encode(own), discard: () => Promise.resolve() });
  const cluster = await readKubeadmCluster(await openApi());
  return async ({ taints, ...request }) => {
    const token = await tokens.issue(request);
    const script = joinScript({ cluster, settings: nova.kubeadm, token, nodeName: request.node, taints });
    return { userData: encode(own ? withOwnUserData(script, own) : script), discard: () => tokens.revoke(token.id) };
  };
}
