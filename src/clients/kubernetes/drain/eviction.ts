import type { CoreV1ApiCreateNamespacedPodEvictionRequest } from "@kubernetes/client-node";
import { isTransient, messageOf } from "../../../lib/errors.ts";
import type { Pod } from "../../../engine/model/cluster.ts";
import type { EvictionReply } from "../../../engine/ports.ts";
import type { KubeClient } from "../http/client.ts";
import { ApiError, ignoring, isConflict, isAdmissionDenial, isNotFound } from "../http/errors.ts";

const ACCEPTED: EvictionReply = { kind: "accepted" };
/**
 * The API server answers 403 with this text if a budget's allowance is negative, or if it lists too many disrupted
 * pods:
 * https://github.com/kubernetes/kubernetes/blob/master/pkg/registry/core/pod/storage/eviction.go
 */
const BROKEN_BUDGET = /^poddisruptionbudget\b/i;

const evictionOf = ({ namespace, name, uid }: Pod): CoreV1ApiCreateNamespacedPodEvictionRequest => ({
  namespace,
  name,
  body: {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { namespace, name },
    deleteOptions: { preconditions: { uid } },
  },
});

/** Admission webhooks see a dry run too, and have to answer it with no side effects. */
export async function webhookDeniesEviction(api: KubeClient, pod: Pod): Promise<boolean> {
  try {
    await api.callOnce(({ core }) => core.createNamespacedPodEviction({ ...evictionOf(pod), dryRun: "All" }));
    return false;
  } catch (error) {
    const isAnswer = error instanceof ApiError && (replyOf(error) !== undefined || isConflict(error));
    if (isAnswer) return isAdmissionDenial(error);
    throw error;
  }
}

/** Sends one eviction and never a second: a repeat can spend the budget of a successor with the same name. */
export async function evict(api: KubeClient, pod: Pod): Promise<EvictionReply> {
  try {
    await api.callOnce(({ core }) => core.createNamespacedPodEviction(evictionOf(pod)));
    return ACCEPTED;
  } catch (error) {
    const reply = error instanceof ApiError ? replyOf(error) : undefined;
    if (reply) return reply;
    // A conflict may concern the pod's UID or the budget's status, and a transient error leaves the outcome unknown. In
    // both cases only a read of the pod tells whether it was evicted.
    if (!isConflict(error) && !isTransient(error)) throw error;
    return (await isGoneOrTerminating(api, pod))
      ? ACCEPTED
      : { kind: "refused", by: "server", message: messageOf(error) };
  }
}

/** Returns undefined if the error does not tell what became of the pod. */
function replyOf(error: ApiError): EvictionReply | undefined {
  const { code, status } = error;
  const { message = error.message, details: { causes = [] } = {} } = status ?? {};
  const causeOf = (reason: string) => causes.find((cause) => cause.reason === reason);
  const budget = causeOf("DisruptionBudget");
  if (isAdmissionDenial(error)) return { kind: "refused", by: "webhook", message };
  if (isNotFound(error)) return ACCEPTED;
  if (budget) return { kind: "refused", by: "budget", message: budget.message ?? message };
  if (causeOf("NamespaceTerminating")) return { kind: "refused", by: "namespace", message };
  if (/more than one PodDisruptionBudget/i.test(message)) return { kind: "refused", by: "overlap", message };
  if (code === 403 && BROKEN_BUDGET.test(message)) return { kind: "refused", by: "budget", message };
  return code === 429 ? { kind: "refused", by: "server", message: error.message } : undefined;
}

async function isGoneOrTerminating(api: KubeClient, { namespace, name, uid }: Pod): Promise<boolean> {
  try {
    const now = await api
      .callOnce(({ core }) => core.readNamespacedPod({ namespace, name }))
      .catch(ignoring(isNotFound));
    return now?.metadata.uid !== uid || now.metadata.deletionTimestamp !== undefined;
  } catch (error) {
    if (isTransient(error)) return false;
    throw error;
  }
}
