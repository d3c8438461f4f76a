/**
 * What the watcher needs to know of a Machine. Cluster API waits before it drains a deleted Machine for as long as that
 * has an annotation with the hook's prefix:
 * https://cluster-api.sigs.k8s.io/tasks/automated-machine-management/machine_deletions
 */
import {
  CONTROL_PLANE_LABEL,
  PAUSED_ANNOTATION,
  type RawMachine,
  SKIP_DRAIN_ANNOTATION,
} from "../../clients/cluster-api/objects.ts";
import type { Node } from "../../engine/model/cluster.ts";

const HOOK_PREFIX = "pre-drain.delete.hook.machine.cluster.x-k8s.io";

/** This name is a stored format. */
export const HOOK_ANNOTATION = `${HOOK_PREFIX}/node-rollout`;

export interface Machine {
  readonly name: string;
  readonly uid: string;
  readonly providerId: string | undefined;
  readonly deletedAt: number | undefined;
  readonly hasHook: boolean;
  /** These are the pre-drain hooks of other controllers. */
  readonly otherHooks: readonly string[];
  readonly skipsDrain: boolean;
  readonly isPaused: boolean;
  readonly isControlPlane: boolean;
  readonly hasFailedHealthCheck: boolean;
}

export function machineOf({ metadata, spec, status: { conditions = [] } = {} }: RawMachine): Machine {
  const { name, uid, deletionTimestamp, labels = {}, annotations = {} } = metadata;
  return {
    name,
    uid,
    providerId: spec.providerID,
    deletedAt: deletionTimestamp === undefined ? undefined : Date.parse(deletionTimestamp),
    hasHook: HOOK_ANNOTATION in annotations,
    otherHooks: Object.keys(annotations).filter((key) => key.startsWith(HOOK_PREFIX) && key !== HOOK_ANNOTATION),
    skipsDrain: SKIP_DRAIN_ANNOTATION in annotations,
    isPaused: PAUSED_ANNOTATION in annotations,
    isControlPlane: CONTROL_PLANE_LABEL in labels,
    hasFailedHealthCheck: conditions.some(({ type, status }) => type === "HealthCheckSucceeded" && status === "False"),
  };
}

export const isHeld = ({ hasHook, deletedAt }: Machine): boolean => hasHook && deletedAt !== undefined;

/** Cluster API matches them by the provider id too. A name may have passed to another server's Node. */
export const nodeOfMachine = ({ providerId }: Machine, nodes: readonly Node[]): Node | undefined =>
  providerId === undefined ? undefined : nodes.find((node) => node.providerId === providerId);
