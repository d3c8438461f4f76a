import { pollDelayMs } from "../../../lib/backoff.ts";
import { RolloutError } from "../../../lib/errors.ts";
import { formatDuration } from "../../../lib/text.ts";
import { isGenerationObserved, labelSelectorOf } from "../replica-set-annotations.ts";
import type { KubeClient } from "../http/client.ts";
import { pathOf } from "../http/paths.ts";
import type { RawPod } from "../api-types.ts";
import { type Controller, type RawController, describeController } from "./detect.ts";
import { daemonSetObject, deploymentObject, type Patchable } from "../objects.ts";

const POLL_LIMITS = { firstMs: 50, maxMs: 1000 };
/**
 * A pod this far past its grace period is on an unreachable node, so it has lost its leader election and can no longer
 * act.
 */
const OVERDUE_MS = 10_000;

export const controllerObject = (api: KubeClient, { kind, raw }: Controller): Patchable<RawController> =>
  kind === "Deployment" ? deploymentObject(api, raw.metadata) : daemonSetObject(api, raw.metadata);

function belongsTo({ metadata: { name, uid } }: RawController, { metadata }: RawPod): boolean {
  const replicaSet = `${name}-${metadata.labels?.["pod-template-hash"] ?? ""}`;
  return metadata.ownerReferences?.some((owner) => owner.uid === uid || owner.name === replicaSet) ?? false;
}

function mayBeRunning({ metadata: { deletionTimestamp }, status }: RawPod): boolean {
  if (status?.phase === "Succeeded" || status?.phase === "Failed") return false;
  return deletionTimestamp === undefined || Date.now() < Date.parse(deletionTimestamp) + OVERDUE_MS;
}

/** Returns why the controller may still act, or undefined once it has stopped. */
async function stillRunningReason(api: KubeClient, controller: Controller): Promise<string | undefined> {
  const raw = await controllerObject(api, controller).read();
  if (!raw) return undefined;
  if (!isGenerationObserved(raw)) return "kube-controller-manager has not acted on the change";
  const nameIfRunning = (pod: RawPod): string | undefined =>
    belongsTo(raw, pod) && mayBeRunning(pod) ? pod.metadata.name : undefined;
  const path = pathOf("pods", { namespace: raw.metadata.namespace });
  const [pod] = (await api.list(path, nameIfRunning, { labelSelector: labelSelectorOf(raw) })).items;
  return pod && `its pod ${pod} still runs`;
}

export async function waitUntilStopped(api: KubeClient, controller: Controller, timeoutMs: number): Promise<void> {
  const start = performance.now();
  for (let why = await stillRunningReason(api, controller); why; why = await stillRunningReason(api, controller)) {
    const waited = performance.now() - start;
    if (waited > timeoutMs) {
      throw new RolloutError(
        "AutoscalerConflict",
        `${describeController(controller)} was parked ${formatDuration(timeoutMs)} ago, but ${why}. ` +
          "If a tool such as Argo CD or Flux puts it back, suspend that for the rollout.",
      );
    }
    await api.sleep(pollDelayMs(POLL_LIMITS, waited));
  }
}
