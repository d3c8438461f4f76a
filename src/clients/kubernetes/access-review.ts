import type { KubeClient } from "./http/client.ts";

export interface ResourceAccess {
  readonly verb: string;
  readonly group?: string;
  readonly resource: string;
  readonly namespace?: string;
}

/** Asks what `kubectl auth can-i` asks. Every account may do that, and the review is not stored. */
export async function isAllowed(api: KubeClient, resourceAttributes: ResourceAccess): Promise<boolean> {
  const path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
  const body = { spec: { resourceAttributes } };
  return (await api.send<{ status: { allowed: boolean } }>({ method: "POST", path, body })).status.allowed;
}
