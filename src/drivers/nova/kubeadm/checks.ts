/** Refuses `join: kubeadm` before anything changes, if the cluster or the account cannot serve it. */
import { isAllowed } from "../../../clients/kubernetes/access-review.ts";
import { TOKEN_NAMESPACE } from "../../../clients/kubernetes/bootstrap-tokens.ts";
import type { KubeClient } from "../../../clients/kubernetes/http/client.ts";
import type { FieldError } from "../../../lib/errors.ts";
import { catchFieldErrors } from "../../../lib/field-errors.ts";
import { STATE_NAMESPACE } from "../../../lib/state-namespace.ts";
import { readKubeadmCluster, RIGHTS_ADVICE } from "./cluster-config.ts";

const TAKE_LOCK = { verb: "create", group: "coordination.k8s.io", resource: "leases", namespace: STATE_NAMESPACE };

/** An account that cannot take the lock can only plan, so it needs no right over tokens. */
async function tokenRightErrors(api: KubeClient): Promise<FieldError[]> {
  if (!(await isAllowed(api, TAKE_LOCK))) return [];
  const missing = [];
  for (const verb of ["create", "delete"]) {
    if (!(await isAllowed(api, { verb, resource: "secrets", namespace: TOKEN_NAMESPACE }))) missing.push(verb);
  }
  if (missing.length === 0) return [];
  const message =
    `needs the right to ${missing.join(" and ")} Secrets in ${TOKEN_NAMESPACE}, for each server's bootstrap token. ` +
    RIGHTS_ADVICE;
  return [{ path: "nova.join", message, reason: "KubernetesForbidden" }];
}

export async function kubeadmErrors(api: KubeClient): Promise<FieldError[]> {
  const [{ fieldErrors }, rights] = await Promise.all([
    catchFieldErrors(readKubeadmCluster(api)),
    tokenRightErrors(api),
  ]);
  return [...fieldErrors, ...rights];
}
