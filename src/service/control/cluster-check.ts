import { messageOf, problemOf } from "../../lib/errors.ts";
import type { Reason } from "../../lib/reasons.ts";
import type { ConnectionConfig } from "../connection/adapters.ts";
import { ClusterReader } from "../connection/cluster-reader.ts";
import { adapters } from "../connection/real-adapters.ts";
import { isWrongClusterError } from "../errors.ts";

const CLOUD_CHECK_MS = 10_000;

export interface ClusterCheck extends ConnectionConfig {
  readonly signal: AbortSignal;
  readonly warn: (text: string, reason: Reason) => void;
}

/** A wrong KUBECONFIG must not abort another cluster's rollout, yet a cloud that is down must not prevent a pause. */
export async function checkCluster(request: ClusterCheck): Promise<void> {
  const reader = new ClusterReader(
    adapters,
    request,
    AbortSignal.any([request.signal, AbortSignal.timeout(CLOUD_CHECK_MS)]),
  );
  try {
    await reader.cloudView(await reader.locate(request.access.cluster));
  } catch (error) {
    request.signal.throwIfAborted();
    if (isWrongClusterError(error)) throw error;
    request.warn(
      `Cannot check that the kubeconfig is for cluster ${request.access.cluster}: ${messageOf(error)}`,
      problemOf(error).reason,
    );
  } finally {
    await reader.close();
  }
}
