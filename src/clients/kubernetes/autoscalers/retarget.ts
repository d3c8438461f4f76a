/** Points an autoscaler that names node groups at a pool's new generation. */
import { isDeepStrictEqual } from "node:util";
import type { Succession } from "../../../engine/ports.ts";
import type { Patch } from "../patch.ts";
import { type NodeFlag, nodeFlagsOf, withNodeFlags } from "./node-flags.ts";
import { containersOf, type Controller, magnumAutoscalerIn, type RawController, titleOf } from "./detect.ts";

/** On the pod template: the pools whose bounds came from `minSize` and `maxSize`, and so go when those do. */
const RANGES_ANNOTATION = "node-rollout/ranges";
const UUID_OR_VARIABLE = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$|\$/i;

export interface Handover extends Succession {
  readonly pool: string;
}

function flagsOf(raw: RawController): NodeFlag[] | undefined {
  const container = magnumAutoscalerIn(raw);
  return container && nodeFlagsOf(container);
}

const concerns = ({ from, to }: Succession, { group }: NodeFlag): boolean =>
  group === to?.group || from.includes(group);

/** A flag that we cannot match to a group would go on naming the emptied one. */
export function hiddenGroupFault(controller: Controller): string | undefined {
  const hidden = flagsOf(controller.raw)?.find(({ group }) => UUID_OR_VARIABLE.test(group));
  if (!hidden) return undefined;
  return (
    `${titleOf(controller)} gives a node group as ${hidden.group}, so it cannot be pointed at a new generation. ` +
    "Write the group's name in its --nodes flag, or use --node-group-auto-discovery."
  );
}

/** The autoscalers that name the pool's groups. A range that none would serve goes to the first. */
export function heirsAmong(controllers: readonly Controller[], succession: Succession): Controller[] {
  const autoscalers = controllers.filter(({ raw }) => magnumAutoscalerIn(raw));
  const naming = autoscalers.filter(({ raw }) => flagsOf(raw)?.some((flag) => concerns(succession, flag)));
  const isServed = naming.length > 0 || autoscalers.some(({ raw }) => !flagsOf(raw));
  return isServed || !succession.to?.range ? naming : autoscalers.slice(0, 1);
}

/** A pool of fixed size keeps bounds that the autoscaler's owner wrote. */
function successorOf({ to }: Succession, inherited: string | undefined, wasOurs: boolean): NodeFlag | undefined {
  if (to?.range) return { group: to.group, bounds: `${to.range.min}:${to.range.max}` };
  return to && inherited !== undefined && !wasOurs ? { group: to.group, bounds: inherited } : undefined;
}

export function handingOver(raw: RawController, handover: Handover): Patch | undefined {
  const container = magnumAutoscalerIn(raw);
  const flags = flagsOf(raw);
  if (!container || !flags) return undefined;
  const ranged = new Set(raw.spec?.template.metadata?.annotations?.[RANGES_ANNOTATION]?.split(","));
  const first = flags.find((flag) => concerns(handover, flag));
  const successor = successorOf(handover, first?.bounds, ranged.has(handover.pool));
  const kept = flags.map((flag) => (flag === first ? successor : concerns(handover, flag) ? undefined : flag));
  const wanted = [...kept, first ? undefined : successor].filter((flag) => flag !== undefined);
  if (isDeepStrictEqual(wanted, flags)) return undefined;
  if (!successor) ranged.delete(handover.pool);
  else if (successor.bounds !== first?.bounds) ranged.add(handover.pool);
  const containers = containersOf(raw).map((one) => (one === container ? withNodeFlags(one, wanted) : one));
  const annotations = { [RANGES_ANNOTATION]: [...ranged].join(",") || null };
  return { spec: { template: { metadata: { annotations }, spec: { containers } } } };
}
