/** Parks the cluster's autoscalers and healers for a rollout, and restores them after it. */
import PQueue from "p-queue";
import { messageOf, RolloutError } from "../../../lib/errors.ts";
import type { ControllerPort, ControllerState, Succession } from "../../../engine/ports.ts";
import { clearCopies } from "../replica-set-annotations.ts";
import { disowning, edit, type Patch } from "../patch.ts";
import type { Api } from "../http/client.ts";
import { isForbidden } from "../http/errors.ts";
import { pathOf } from "../http/paths.ts";
import { ConfigMapJournal } from "../state/journal.ts";
import { HOLD_ANNOTATION, holdOn, parkedState, parking, recording, unparking } from "./parking.ts";
import { CHOICE_ANNOTATION, type Controller, isToBeParked, type RawController, titleOf } from "./detect.ts";
import { pathOfController, untilStopped } from "./wait-stopped.ts";
import { handingOver, heirsAmong, hiddenGroupFault } from "./retarget.ts";

const STOP_TIMEOUT_MS = 180_000;

export function createControllerPort(api: Api, stopTimeoutMs = STOP_TIMEOUT_MS): ControllerPort {
  // Pools share the controllers, and one must not restore what another is waiting to see stop.
  const turns = new PQueue({ concurrency: 1 });
  return {
    list: async () => (await find(api)).map(stateOf),
    park: (pool) => turns.add(() => park(api, pool, stopTimeoutMs)),
    release: (pool, succession) => turns.add(() => release(api, pool, succession)),
  };
}

/** Two lists, which are all that a cluster with no such controller is asked for. */
async function find(api: Api): Promise<Controller[]> {
  const list = async (kind: Controller["kind"], path: string): Promise<Controller[]> => {
    const pick = (raw: RawController): Controller | undefined =>
      isToBeParked(raw) || HOLD_ANNOTATION in (raw.metadata.annotations ?? {}) ? { kind, raw } : undefined;
    return (await api.list(path, pick)).items;
  };
  return (
    await Promise.all([list("Deployment", pathOf("deployments")), list("DaemonSet", pathOf("daemonsets"))])
  ).flat();
}

function stateOf(controller: Controller): ControllerState {
  const known = { name: titleOf(controller), isToBeParked: isToBeParked(controller.raw) };
  try {
    return { ...known, fault: hiddenGroupFault(controller), parked: parkedState(controller) };
  } catch (error) {
    // An annotation that cannot be read would stop the run that parks or restores the controller.
    if (!(error instanceof RolloutError)) throw error;
    return { ...known, fault: error.message, parked: undefined };
  }
}

async function change(
  api: Api,
  controller: Controller,
  patchFor: (current: Controller) => Patch | undefined,
): Promise<Controller | undefined> {
  const { kind } = controller;
  const raw = await edit(api, pathOfController(controller), controller.raw, (now) => patchFor({ kind, raw: now }));
  return raw && { kind, raw };
}

const explaining =
  (controller: Controller) =>
  (error: unknown): never => {
    if (!isForbidden(error)) throw error;
    throw new RolloutError(
      `${titleOf(controller)} adds or removes nodes, so a rollout parks it and restores it afterwards. ` +
        `${messageOf(error)} To leave it running instead, annotate it with ${CHOICE_ANNOTATION}=false.`,
    );
  };

async function park(api: Api, pool: string, stopTimeoutMs: number): Promise<string[]> {
  const controllers = (await find(api)).filter(({ raw }) => isToBeParked(raw));
  const [fault] = controllers.flatMap((one) => hiddenGroupFault(one) ?? []);
  if (fault !== undefined) throw new RolloutError(fault);
  for (const one of controllers) await change(api, one, (current) => parking(current, pool)).catch(explaining(one));
  for (const one of controllers) await untilStopped(api, one, stopTimeoutMs).catch(explaining(one));
  return controllers.map(titleOf);
}

async function release(api: Api, pool: string, succession: Succession | undefined): Promise<void> {
  const controllers = await find(api);
  const heirs = succession ? heirsAmong(controllers, succession) : [];
  const isShared = controllers.some((one) => holdOn(one)?.pools.some((holder) => holder !== pool));
  // A pool that was renamed or let go in mid-rollout has no journal, and would never end its own hold.
  const journals = isShared ? await new ConfigMapJournal(api).readAll() : undefined;
  const keeps = (holder: string): boolean => holder !== pool && (journals?.has(holder) ?? true);

  async function releaseOne(found: Controller): Promise<void> {
    const isHeir = succession !== undefined && heirs.includes(found);
    // First, so that it never starts on the old arguments.
    const aimed = isHeir ? await change(api, found, ({ raw }) => handingOver(raw, { ...succession, pool })) : found;
    const restored = aimed && (await change(api, aimed, (current) => unparking(current, keeps)));
    if (restored && (isHeir || holdOn(restored))) await tidy(api, restored);
  }
  for (const one of controllers) await releaseOne(one).catch(explaining(one));
}

/** A write of its own, since the one that restores a field also makes us its owner. */
async function tidy(api: Api, controller: Controller): Promise<void> {
  const wasHeld = holdOn(controller) !== undefined;
  const cleared = await change(api, controller, (current) => {
    const hold = holdOn(current);
    if (hold && hold.pools.length > 0) return undefined;
    const owners = disowning(current.raw);
    return hold || owners ? { metadata: { ...(hold && recording(null)), ...owners } } : undefined;
  });
  if (wasHeld && cleared?.kind === "Deployment" && !holdOn(cleared)) {
    await clearCopies(api, cleared.raw, HOLD_ANNOTATION);
  }
}
