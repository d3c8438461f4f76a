/** Points an autoscaler that names node groups at a pool's new generation. */
import { isDeepStrictEqual } from "node:util";
import type { AutoscalerHandover } from "../../../engine/ports.ts";
import type { MergePatch } from "../patch.ts";
import { type NodeFlag, nodeFlagsOf, withNodeFlags } from "./node-flags.ts";
import { containersOf, type Controller, magnumAutoscalerIn, type RawController, describeController } from "./detect.ts";

/**
 * This annotation of the pod template lists the pools whose bounds came from `minSize` and `maxSize`. Their flags are
 * removed when those keys are.
 */
const RANGES_ANNOTATION = "node-rollout/ranges";
const UUID_OR_VARIABLE = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$|\$/i;

export interface AutoscalerRetarget extends AutoscalerHandover {
  readonly pool: string;
}

function flagsOf(raw: RawController): NodeFlag[] | undefined {
  const container = magnumAutoscalerIn(raw);
  return container && nodeFlagsOf(container);
}

const namesPoolGroup = ({ from, to }: AutoscalerHandover, { group }: NodeFlag): boolean =>
  group === to?.group || from.includes(group);

/**
 * A flag that gives its group by UUID or by a variable cannot be matched to a pool, so it would go on naming the
 * emptied group.
 */
export function unresolvableGroupError(controller: Controller): string | undefined {
  const unresolvable = flagsOf(controller.raw)?.find(({ group }) => UUID_OR_VARIABLE.test(group));
  if (!unresolvable) return undefined;
  return (
    `${describeController(controller)} gives a node group as ${unresolvable.group}, so it cannot be pointed at a new generation. ` +
    "Write the group's name in its --nodes flag, or use --node-group-auto-discovery."
  );
}

/**
 * Returns the autoscalers that name the pool's groups. If the pool has a range that no autoscaler would serve, it
 * returns the first autoscaler.
 */
export function selectAutoscalersToRetarget(
  controllers: readonly Controller[],
  handover: AutoscalerHandover,
): Controller[] {
  const autoscalers = controllers.filter(({ raw }) => magnumAutoscalerIn(raw));
  const naming = autoscalers.filter(({ raw }) => flagsOf(raw)?.some((flag) => namesPoolGroup(handover, flag)));
  const isServed = naming.length > 0 || autoscalers.some(({ raw }) => !flagsOf(raw));
  return isServed || !handover.to?.range ? naming : autoscalers.slice(0, 1);
}

/** A pool of fixed size keeps the bounds that the user wrote in the flag, but not those that we wrote. */
function replacementFlagOf(
  { to }: AutoscalerHandover,
  inherited: string | undefined,
  wasOurs: boolean,
): NodeFlag | undefined {
  if (to?.range) return { group: to.group, bounds: `${to.range.min}:${to.range.max}` };
  return to && inherited !== undefined && !wasOurs ? { group: to.group, bounds: inherited } : undefined;
}

export function retargetPatch(raw: RawController, retarget: AutoscalerRetarget): MergePatch | undefined {
  const container = magnumAutoscalerIn(raw);
  const flags = flagsOf(raw);
  if (!container || !flags) return undefined;
  const ranged = new Set(raw.spec?.template.metadata?.annotations?.[RANGES_ANNOTATION]?.split(","));
  const first = flags.find((flag) => namesPoolGroup(retarget, flag));
  const replacement = replacementFlagOf(retarget, first?.bounds, ranged.has(retarget.pool));
  const kept = flags.map((flag) => (flag === first ? replacement : namesPoolGroup(retarget, flag) ? undefined : flag));
  const wanted = [...kept, first ? undefined : replacement].filter((flag) => flag !== undefined);
  if (isDeepStrictEqual(wanted, flags)) return undefined;
  if (!replacement) ranged.delete(retarget.pool);
  else if (replacement.bounds !== first?.bounds) ranged.add(retarget.pool);
  const containers = containersOf(raw).map((one) => (one === container ? withNodeFlags(one, wanted) : one));
  const annotations = { [RANGES_ANNOTATION]: [...ranged].join(",") || null };
  return { spec: { template: { metadata: { annotations }, spec: { containers } } } };
}
