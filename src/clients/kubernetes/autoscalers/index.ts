/** Parks the cluster's autoscalers and healers for a rollout, and restores them after it. */
import PQueue from "p-queue";
import { messageOf, RolloutError } from "../../../lib/errors.ts";
import type { ControllerPort, ControllerState, AutoscalerHandover } from "../../../engine/ports.ts";
import { clearReplicaSetAnnotation } from "../replica-set-annotations.ts";
import { withoutOurManagedFields, patchWithRetry, type MergePatch } from "../patch.ts";
import type { KubeClient } from "../http/client.ts";
import { isForbidden } from "../http/errors.ts";
import { pathOf } from "../http/paths.ts";
import { ConfigMapJournal } from "../state/journal.ts";
import {
  PARKED_ANNOTATION,
  parkingRecordOf,
  parkedState,
  parkPatch,
  parkingAnnotationPatch,
  unparkPatch,
} from "./parking.ts";
import {
  PARK_OVERRIDE_ANNOTATION,
  type Controller,
  isToBeParked,
  type RawController,
  describeController,
} from "./detect.ts";
import { controllerObject, waitUntilStopped } from "./wait-stopped.ts";
import { retargetPatch, selectAutoscalersToRetarget, unresolvableGroupError } from "./retarget.ts";

const STOP_TIMEOUT_MS = 180_000;

export function createControllerPort(api: KubeClient, stopTimeoutMs = STOP_TIMEOUT_MS): ControllerPort {
  // Pools share the controllers, so calls run one at a time. Otherwise one pool could restore a controller that another
  // is waiting to see stop.
  const queue = new PQueue({ concurrency: 1 });
  return {
    list: async () => (await listControllers(api)).map(stateOf),
    park: (pool) => queue.add(() => park(api, pool, stopTimeoutMs)),
    release: (pool, handover) => queue.add(() => release(api, pool, handover)),
  };
}

/** These two lists are the only requests that parking makes in a cluster without such controllers. */
async function listControllers(api: KubeClient): Promise<Controller[]> {
  const list = async (kind: Controller["kind"], path: string): Promise<Controller[]> => {
    const pick = (raw: RawController): Controller | undefined =>
      isToBeParked(raw) || PARKED_ANNOTATION in (raw.metadata.annotations ?? {}) ? { kind, raw } : undefined;
    return (await api.list(path, pick)).items;
  };
  return (
    await Promise.all([list("Deployment", pathOf("deployments")), list("DaemonSet", pathOf("daemonsets"))])
  ).flat();
}

function stateOf(controller: Controller): ControllerState {
  const known = { name: describeController(controller), shouldPark: isToBeParked(controller.raw) };
  try {
    return { ...known, blockedReason: unresolvableGroupError(controller), parked: parkedState(controller) };
  } catch (error) {
    // An annotation that cannot be read would stop the run that parks or restores the controller.
    if (!(error instanceof RolloutError)) throw error;
    return { ...known, blockedReason: error.message, parked: undefined };
  }
}

async function patchController(
  api: KubeClient,
  controller: Controller,
  patchFor: (current: Controller) => MergePatch | undefined,
): Promise<Controller | undefined> {
  const { kind } = controller;
  const raw = await patchWithRetry(controllerObject(api, controller), controller.raw, (now) =>
    patchFor({ kind, raw: now }),
  );
  return raw && { kind, raw };
}

const explainForbidden =
  (controller: Controller) =>
  (error: unknown): never => {
    if (!isForbidden(error)) throw error;
    throw new RolloutError(
      "KubernetesForbidden",
      `${describeController(controller)} adds or removes nodes, so a rollout parks it and restores it afterwards. ` +
        `${messageOf(error)} To leave it running instead, annotate it with ${PARK_OVERRIDE_ANNOTATION}=false.`,
    );
  };

async function park(api: KubeClient, pool: string, stopTimeoutMs: number): Promise<string[]> {
  const controllers = (await listControllers(api)).filter(({ raw }) => isToBeParked(raw));
  const [blockedReason] = controllers.flatMap((one) => unresolvableGroupError(one) ?? []);
  if (blockedReason !== undefined) throw new RolloutError("AutoscalerConflict", blockedReason);
  for (const one of controllers)
    await patchController(api, one, (current) => parkPatch(current, pool)).catch(explainForbidden(one));
  for (const one of controllers) await waitUntilStopped(api, one, stopTimeoutMs).catch(explainForbidden(one));
  return controllers.map(describeController);
}

async function release(api: KubeClient, pool: string, handover: AutoscalerHandover | undefined): Promise<void> {
  const controllers = await listControllers(api);
  const autoscalersToRetarget = handover ? selectAutoscalersToRetarget(controllers, handover) : [];
  const isShared = controllers.some((one) => parkingRecordOf(one)?.pools.some((holder) => holder !== pool));
  // A pool that was renamed or dropped during its rollout has no journal and would never release the controller, so it
  // is ignored.
  const journals = isShared ? await new ConfigMapJournal(api).readAll() : undefined;
  const keeps = (holder: string): boolean => holder !== pool && (journals?.has(holder) ?? true);

  async function releaseOne(found: Controller): Promise<void> {
    const needsRetarget = handover !== undefined && autoscalersToRetarget.includes(found);
    // The arguments change before the controller is restored, so that it never starts with the old ones.
    const retargeted = needsRetarget
      ? await patchController(api, found, ({ raw }) => retargetPatch(raw, { ...handover, pool }))
      : found;
    const restored = retargeted && (await patchController(api, retargeted, (current) => unparkPatch(current, keeps)));
    if (restored && (needsRetarget || parkingRecordOf(restored))) await clearParkingRecord(api, restored);
  }
  for (const one of controllers) await releaseOne(one).catch(explainForbidden(one));
}

/** This is a separate write, because the write that restores a field also makes us the field's manager. */
async function clearParkingRecord(api: KubeClient, controller: Controller): Promise<void> {
  const wasParked = parkingRecordOf(controller) !== undefined;
  const cleared = await patchController(api, controller, (current) => {
    const record = parkingRecordOf(current);
    if (record && record.pools.length > 0) return undefined;
    const owners = withoutOurManagedFields(current.raw);
    return record || owners ? { metadata: { ...(record && parkingAnnotationPatch(null)), ...owners } } : undefined;
  });
  if (wasParked && cleared?.kind === "Deployment" && !parkingRecordOf(cleared)) {
    await clearReplicaSetAnnotation(api, cleared.raw, PARKED_ANNOTATION);
  }
}
