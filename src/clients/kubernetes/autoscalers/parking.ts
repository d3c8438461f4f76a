/**
 * The parking annotation records which pools have parked a controller, and how to restore it. Later releases must read
 * it.
 */
import { z } from "zod";
import type { ControllerState } from "../../../engine/ports.ts";
import { requireStored } from "../../../lib/versioned-json.ts";
import type { MergePatch } from "../patch.ts";
import { type Controller, describeController } from "./detect.ts";

export const PARKED_ANNOTATION = "node-rollout/parked";
/** A DaemonSet is parked by selecting this label, which no node has. */
const PARKING_LABEL = "node-rollout/parked";
const VERSION = 1;

/**
 * `replicas` is the Deployment's count from before it was parked. If `pools` is empty, only the annotation is left to
 * remove.
 */
const schema = z.object({ version: z.number(), pools: z.array(z.string()), replicas: z.number().optional() });

export type ParkingRecord = z.output<typeof schema>;

export function parkingRecordOf(controller: Controller): ParkingRecord | undefined {
  const text = controller.raw.metadata.annotations?.[PARKED_ANNOTATION];
  if (text === undefined) return undefined;
  return requireStored(schema, text, {
    version: VERSION,
    subject: `The annotation ${PARKED_ANNOTATION} of ${describeController(controller)}`,
    remedy: "Restore it as docs/guides/autoscaling.md says, and remove the annotation.",
  });
}

export const parkingAnnotationPatch = (record: ParkingRecord | null): { annotations: object } => ({
  annotations: { [PARKED_ANNOTATION]: record && JSON.stringify(record) },
});

const replicasOf = ({ raw: { spec } }: Controller): number => (spec && "replicas" in spec ? (spec.replicas ?? 1) : 0);

const nodeSelectorPatch = (value: string | null): object => ({
  template: { spec: { nodeSelector: { [PARKING_LABEL]: value } } },
});

const isParked = (controller: Controller): boolean =>
  controller.kind === "Deployment"
    ? replicasOf(controller) === 0
    : PARKING_LABEL in (controller.raw.spec?.template.spec?.nodeSelector ?? {});

/** Returns the commands with which an operator can do by hand what `unparkPatch` does. */
function restoreCommands(controller: Controller, { replicas = 0 }: ParkingRecord): string[] {
  const { kind, raw } = controller;
  const kubectl = `kubectl -n ${raw.metadata.namespace}`;
  const object = `${kind.toLowerCase()}/${raw.metadata.name}`;
  return [
    kind === "Deployment"
      ? `${kubectl} scale ${object} --replicas=${replicas}`
      : `${kubectl} patch ${object} --type=merge -p '${JSON.stringify({ spec: nodeSelectorPatch(null) })}'`,
    `${kubectl} annotate ${object} ${PARKED_ANNOTATION}-`,
  ];
}

/** Returns undefined if no pool has parked the controller, or if somebody has started it again. */
export function parkedState(controller: Controller): ControllerState["parked"] {
  const record = parkingRecordOf(controller);
  if (!record?.pools.length || !isParked(controller)) return undefined;
  return { pools: record.pools, restore: restoreCommands(controller, record) };
}

/**
 * One write both parks the controller and records that, so that a killed run cannot leave one done without the other.
 */
export function parkPatch(controller: Controller, pool: string): MergePatch | undefined {
  const record = parkingRecordOf(controller);
  if (record?.pools.includes(pool) && isParked(controller)) return undefined;
  const pools = [...new Set([...(record?.pools ?? []), pool])];
  if (controller.kind === "DaemonSet")
    return { metadata: parkingAnnotationPatch({ version: VERSION, pools }), spec: nodeSelectorPatch("true") };
  // If the user has scaled a parked Deployment up, that count replaces the recorded one.
  const replicas = replicasOf(controller) || (record?.replicas ?? 0);
  return { metadata: parkingAnnotationPatch({ version: VERSION, pools, replicas }), spec: { replicas: 0 } };
}

/** Removes from the record each pool for which `keeps` is false, and restores the controller if no pool is left. */
export function unparkPatch(controller: Controller, keeps: (pool: string) => boolean): MergePatch | undefined {
  const record = parkingRecordOf(controller);
  const pools = record?.pools.filter(keeps) ?? [];
  if (!record || pools.length === record.pools.length) return undefined;
  if (pools.length > 0) return { metadata: parkingAnnotationPatch({ ...record, pools }) };
  const spec = controller.kind === "DaemonSet" ? nodeSelectorPatch(null) : { replicas: record.replicas ?? 0 };
  return { metadata: parkingAnnotationPatch({ version: VERSION, pools }), ...(isParked(controller) && { spec }) };
}
