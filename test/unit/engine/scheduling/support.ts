import { Scheduler, type SchedulerOptions } from "../../../../src/engine/scheduling/scheduler.ts";
import type { SchedulingConstraints, Node, Pod } from "../../../../src/engine/model/cluster.ts";
import { indexOf, type ModelObject, needs, node, pod, ZONE } from "../../../support/objects.ts";

const isNode = (object: ModelObject): object is Node => "allocatable" in object;

/** Every node is open, except those whose name starts with "blue". */
export const schedulerOn = (objects: ModelObject[], options: Partial<SchedulerOptions> = {}) =>
  new Scheduler(indexOf(objects), {
    candidates: objects.filter(isNode).filter(({ name }) => !name.startsWith("blue")),
    ...options,
  });

export const inZone = (name: string, zone: string, rest: Partial<Node> = {}) =>
  node(name, { ...rest, labels: { [ZONE]: zone, ...rest.labels } });

export const podWith = (
  name: string,
  wants: Partial<SchedulingConstraints>,
  nodeName?: string,
  rest: Partial<Pod> = {},
) => pod(name, { constraints: needs(wants), nodeName, ...rest });

/** Reserves for each pod in turn, and lists the nodes by name, with "-" for a pod that fits nowhere. */
export const reserveAll = (scheduler: Scheduler, pods: Pod[]) =>
  pods.map((mover) => scheduler.reserve(mover)?.name ?? "-");
