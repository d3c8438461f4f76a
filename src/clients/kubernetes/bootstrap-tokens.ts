/** Creates and deletes bootstrap tokens: https://kubernetes.io/docs/reference/access-authn-authz/bootstrap-tokens/ */
import { randomInt } from "node:crypto";
import type { KubeClient } from "./http/client.ts";
import { ignoring, isNotFound } from "./http/errors.ts";
import { MANAGED_BY_LABELS } from "./state/config-maps.ts";

export const TOKEN_NAMESPACE = "kube-system";

/** kubeadm binds this group to the roles with which a kubelet asks for its certificate, and has it approved. */
const NODE_GROUP = "system:bootstrappers:kubeadm:default-node-token";

export interface BootstrapToken {
  /** The id is public, because the cluster lists it in its cluster-info. */
  readonly id: string;
  readonly secret: string;
}

const randomText = (length: number): string => Array.from({ length }, () => randomInt(36).toString(36)).join("");

export const newBootstrapToken = (): BootstrapToken => ({ id: randomText(6), secret: randomText(16) });

const secretNameOf = (id: string): string => `bootstrap-token-${id}`;

/** The request is not repeated, because we may not read the Secret to learn whose it is. */
export async function createBootstrapToken(
  api: KubeClient,
  { id, secret }: BootstrapToken,
  { expires, description }: { readonly expires: string; readonly description: string },
): Promise<void> {
  const body = {
    metadata: { name: secretNameOf(id), labels: MANAGED_BY_LABELS },
    type: "bootstrap.kubernetes.io/token",
    stringData: {
      "token-id": id,
      "token-secret": secret,
      expiration: expires,
      description,
      "usage-bootstrap-signing": "true",
      "usage-bootstrap-authentication": "true",
      "auth-extra-groups": NODE_GROUP,
    },
  };
  await api.callOnce(({ core }) => core.createNamespacedSecret({ namespace: TOKEN_NAMESPACE, body }));
}

export async function deleteBootstrapToken(api: KubeClient, id: string): Promise<void> {
  await api
    .call(({ core }) => core.deleteNamespacedSecret({ namespace: TOKEN_NAMESPACE, name: secretNameOf(id) }))
    .catch(ignoring(isNotFound));
}
