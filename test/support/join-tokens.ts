/** Finds the bootstrap tokens that the product has made for `nova.join`. */
import assert from "node:assert/strict";
import type { Api } from "../sandbox/cluster/api.ts";

const namespace = "kube-system";

export async function tokensIn(api: Api): Promise<{ token: string; expires: number }[]> {
  const secrets = await api.list("Secret", { namespace, labelSelector: "app.kubernetes.io/managed-by=node-rollout" });
  return secrets.map(({ data }) => ({
    token: `${atob(data["token-id"])}.${atob(data["token-secret"])}`,
    expires: Date.parse(atob(data.expiration)),
  }));
}

export async function assertNoTokenLeft(api: Api): Promise<void> {
  assert.deepEqual(await tokensIn(api), []);
  assert.equal(await api.get("ConfigMap", { namespace, name: "node-rollout.tokens" }), undefined);
}
