/** The annotation that says who has parked a controller and what restores it. Later releases must read it. */
import { z } from "zod";
import { RolloutError } from "../../../lib/errors.ts";
import type { ControllerState } from "../../../engine/ports.ts";
import { parseStored, versionIn } from "../../../lib/versioned-json.ts";
import type { Patch } from "../patch.ts";
import { type Controller, titleOf } from "./detect.ts";

export const HOLD_ANNOTATION = "node-rollout/parked";
/** A node selector that no node meets. */
const PARKING_LABEL = "node-rollout/parked";
const VERSION = 1;

/** `replicas` is a Deployment's own count. With no pools, only the annotation is left to remove. */
const schema = z.object({ version: z.number(), pools: z.array(z.string()), replicas: z.number().optional() });

export type Hold = z.output<typeof schema>;

export function holdOn(controller: Controller): Hold | undefined {
  const text = controller.raw.metadata.annotations?.[HOLD_ANNOTATION];
  if (text === undefined) return undefined;
  const about = `The annotation ${HOLD_ANNOTATION} of ${titleOf(controller)}`;
  if (versionIn(text) > VERSION) {
    throw new RolloutError(`${about} was written by a later release. Upgrade pulumi-node-rollout.`);
  }
  const parsed = parseStored(schema, text);
  if (parsed) return parsed;
  throw new RolloutError(`${about} is damaged. Restore it as docs/autoscaling.md says, and remove the annotation.`);
}

export const recording = (hold: Hold | null): { annotations: object } => ({
  annotations: { [HOLD_ANNOTATION]: hold && JSON.stringify(hold) },
});

const replicasOf = ({ raw: { spec } }: Controller): number => (spec && "replicas" in spec ? (spec.replicas ?? 1) : 0);

const selecting = (value: string | null): object => ({
  template: { spec: { nodeSelector: { [PARKING_LABEL]: value } } },
});

const isParked = (controller: Controller): boolean =>
  controller.kind === "Deployment"
    ? replicasOf(controller) === 0
    : PARKING_LABEL in (controller.raw.spec?.template.spec?.nodeSelector ?? {});

/** The commands that do by hand what `unparking` does. */
function restoreCommands(controller: Controller, { replicas = 0 }: Hold): string[] {
  const { kind, raw } = controller;
  const kubectl = `kubectl -n ${raw.metadata.namespace}`;
  const object = `${kind.toLowerCase()}/${raw.metadata.name}`;
  return [
    kind === "Deployment"
      ? `${kubectl} scale ${object} --replicas=${replicas}`
      : `${kubectl} patch ${object} --type=merge -p '${JSON.stringify({ spec: selecting(null) })}'`,
    `${kubectl} annotate ${object} ${HOLD_ANNOTATION}-`,
  ];
}

/** Undefined if no pool holds it, or if its owner has started it again. */
export function parkedState(controller: Controller): ControllerState["parked"] {
  const hold = holdOn(controller);
  if (!hold?.pools.length || !isParked(controller)) return undefined;
  return { pools: hold.pools, restore: restoreCommands(controller, hold) };
}

/** One write both parks and records, so that no kill can part the two. */
export function parking(controller: Controller, pool: string): Patch | undefined {
  const hold = holdOn(controller);
  if (hold?.pools.includes(pool) && isParked(controller)) return undefined;
  const pools = [...new Set([...(hold?.pools ?? []), pool])];
  if (controller.kind === "DaemonSet")
    return { metadata: recording({ version: VERSION, pools }), spec: selecting("true") };
  // A count above 0 is the owner's latest word, even under our hold.
  const replicas = replicasOf(controller) || (hold?.replicas ?? 0);
  return { metadata: recording({ version: VERSION, pools, replicas }), spec: { replicas: 0 } };
}

/** Keeps only the holds of these pools, and restores the controller if that leaves none. */
export function unparking(controller: Controller, keeps: (pool: string) => boolean): Patch | undefined {
  const hold = holdOn(controller);
  const pools = hold?.pools.filter(keeps) ?? [];
  if (!hold || pools.length === hold.pools.length) return undefined;
  if (pools.length > 0) return { metadata: recording({ ...hold, pools }) };
  const spec = controller.kind === "DaemonSet" ? selecting(null) : { replicas: hold.replicas ?? 0 };
  return { metadata: recording({ version: VERSION, pools }), ...(isParked(controller) && { spec }) };
}
