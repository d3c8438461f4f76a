/** What we put on nodes. The mark is a stored format: a later release must read whatever an earlier one wrote. */
import { z } from "zod";
import { CORDON_TAINT, EXCLUSION_LABEL, type Labels, NO_SCALE_DOWN, type Node, type Taint } from "./cluster.ts";
import { isExcludedFromBalancers } from "./topology.ts";
import type { NodePatch } from "../ports.ts";
import { parseStored, versionIn } from "../../lib/versioned-json.ts";

export const POOL_LABEL = "node-rollout/pool";
/** On a hook's Job and its pods. */
export const HOOK_LABEL = "node-rollout/hook-of";
export const MARK_ANNOTATION = "node-rollout/mark";
export const FENCE_TAINT = "node-rollout/leaving";
const OUT_OF_SERVICE: Taint = { key: "node.kubernetes.io/out-of-service", value: "nodeshutdown", effect: "NoExecute" };

const markSchema = z.object({
  version: z.literal(1),
  pool: z.string(),
  step: z.enum([
    ...(["proving", "proven", "entering", "serving"] as const),
    ...(["fenced", "preDrain", "draining", "drained", "restoring"] as const),
  ]),
  since: z.number(),
  /** How far a leaving node had come, if it never entered service. */
  was: z.enum(["proving", "proven"]).optional(),
  /** The cordon is ours. */
  cordoned: z.literal(true).optional(),
  /** The out-of-service taint is ours. */
  outOfService: z.literal(true).optional(),
  /** The annotation that keeps an autoscaler from removing the node is ours. */
  pinned: z.literal(true).optional(),
  /** The label that keeps the node out of load balancers is ours. `was` is the value that it had, such as "false". */
  excluded: z.object({ since: z.number(), was: z.string().optional() }).optional(),
});

export type Mark = Readonly<z.output<typeof markSchema>>;
export type Step = Mark["step"];

/** A soft fence only makes the scheduler prefer other nodes. */
export type Fence = "hard" | "soft";

/** The labels and taints that a pool's config gives its nodes, and those that it no longer does. */
export interface Outfit {
  readonly labels: Labels;
  readonly taints: readonly Taint[];
  readonly droppedLabels: readonly string[];
  readonly droppedTaints: readonly Taint[];
}

/** How a node should be. With no step it bears no mark. */
export interface Posture {
  readonly step?: Step | undefined;
  readonly was?: Mark["was"];
  readonly cordon?: boolean;
  readonly fence?: Fence | undefined;
  readonly outOfService?: boolean;
  /** From the load balancers of Services. */
  readonly excluded?: boolean;
  readonly outfit?: Outfit;
}

const parsed = new WeakMap<Node, Mark | undefined>();

export function markOf(node: Node): Mark | undefined {
  const text = node.annotations[MARK_ANNOTATION];
  if (text === undefined) return undefined;
  if (!parsed.has(node)) parsed.set(node, parseStored(markSchema, text));
  return parsed.get(node);
}

export const isMarkedByLaterRelease = ({ annotations }: Node): boolean => versionIn(annotations[MARK_ANNOTATION]) > 1;

export function fenceOf(node: Node): Fence | undefined {
  const taint = node.taints.find(({ key }) => key === FENCE_TAINT);
  return taint && (taint.effect === "PreferNoSchedule" ? "soft" : "hard");
}

export const isSameSlot = (a: Taint, b: Taint): boolean => a.key === b.key && a.effect === b.effect;
export const isSameTaint = (a: Taint, b: Taint): boolean => isSameSlot(a, b) && (a.value ?? "") === (b.value ?? "");
export const isOutOfService = ({ taints }: Pick<Node, "taints">): boolean =>
  taints.some(({ key }) => key === OUT_OF_SERVICE.key);

/** What somebody else had already put there stays theirs. */
const isOurs = (wanted: boolean | undefined, present: boolean, marked: true | undefined): true | undefined =>
  wanted && (!present || marked) ? true : undefined;

function nextExclusion({ labels }: Node, mark: Mark | undefined, posture: Posture, now: number): Mark["excluded"] {
  if (!posture.excluded) return undefined;
  return mark?.excluded ?? (isExcludedFromBalancers(labels) ? undefined : { since: now, was: labels[EXCLUSION_LABEL] });
}

function nextMark(node: Node, pool: string, posture: Posture, now: number): Mark | undefined {
  const { step, was } = posture;
  if (!step) return undefined;
  const mark = markOf(node);
  const cordoned = isOurs(posture.cordon, node.cordoned, mark?.cordoned);
  const outOfService = isOurs(posture.outOfService, isOutOfService(node), mark?.outOfService);
  const pinned = isOurs(true, NO_SCALE_DOWN in node.annotations, mark?.pinned);
  const flags = { was, cordoned, outOfService, pinned, excluded: nextExclusion(node, mark, posture, now) };
  if (mark?.step !== step) return { version: 1, pool, step, since: now, ...flags };
  const isSame = mark.pool === pool && Object.entries(flags).every(([key, flag]) => mark[key as keyof Mark] === flag);
  return isSame ? mark : { ...mark, pool, ...flags };
}

function nextAnnotations(node: Node, next: Mark | undefined): NodePatch["annotations"] {
  const mark = markOf(node);
  if (next ? next === mark : !(MARK_ANNOTATION in node.annotations)) return undefined;
  return {
    [MARK_ANNOTATION]: next ? JSON.stringify(next) : null,
    ...((next?.pinned ?? mark?.pinned) && { [NO_SCALE_DOWN]: next?.pinned ? "true" : null }),
  };
}

/** The taints that came with a mark, and go with it. */
function spentTaints(mark: Mark | undefined, next: Mark | undefined): Taint[] {
  return [
    ...(mark?.outOfService && !next?.outOfService ? [OUT_OF_SERVICE] : []),
    // Kubernetes would drop it a moment later, and until then the node could take no pod.
    ...(mark?.cordoned && !next?.cordoned ? [CORDON_TAINT] : []),
  ];
}

function nextTaints(node: Node, { fence, outfit }: Posture, next: Mark | undefined): Taint[] | undefined {
  const wanted = [...(outfit?.taints ?? [])];
  const dropped = [...(outfit?.droppedTaints ?? []), ...spentTaints(markOf(node), next)];
  if (fence) wanted.push({ key: FENCE_TAINT, effect: fence === "hard" ? "NoSchedule" : "PreferNoSchedule" });
  if (next?.outOfService) wanted.push(OUT_OF_SERVICE);
  const kept = node.taints.filter((taint) => {
    if (wanted.some((other) => isSameTaint(taint, other))) return true;
    return taint.key !== FENCE_TAINT && ![...wanted, ...dropped].some((other) => isSameSlot(taint, other));
  });
  const added = wanted.filter((taint) => !kept.some((other) => isSameTaint(taint, other)));
  return kept.length === node.taints.length && added.length === 0 ? undefined : [...kept, ...added];
}

function nextLabels(node: Node, outfit: Outfit | undefined, next: Mark | undefined): NodePatch["labels"] {
  const former = markOf(node)?.excluded;
  const wanted: Record<string, string | null> = {
    ...Object.fromEntries((outfit?.droppedLabels ?? []).map((key) => [key, null])),
    ...(former && { [EXCLUSION_LABEL]: former.was ?? null }),
    ...outfit?.labels,
    ...(next?.excluded && { [EXCLUSION_LABEL]: "true" }),
  };
  const valueOf = (key: string): string | null => (Object.hasOwn(node.labels, key) ? (node.labels[key] ?? null) : null);
  const changes = Object.entries(wanted).filter(([key, value]) => valueOf(key) !== value);
  return changes.length > 0 ? Object.fromEntries(changes) : undefined;
}

/** The one patch that brings a node to this posture; undefined if it is there already. */
export function patchToward(node: Node, pool: string, posture: Posture, now: number): NodePatch | undefined {
  const mark = markOf(node);
  const next = nextMark(node, pool, posture, now);
  const annotations = nextAnnotations(node, next);
  const cordoned = next?.cordoned ?? (mark?.cordoned ? false : node.cordoned);
  const taints = nextTaints(node, posture, next);
  const labels = nextLabels(node, posture.outfit, next);
  if (!annotations && cordoned === node.cordoned && !taints && !labels) return undefined;
  return {
    ...(annotations && { annotations }),
    ...(cordoned !== node.cordoned && { cordoned }),
    ...(taints && { taints }),
    ...(labels && { labels }),
  };
}
