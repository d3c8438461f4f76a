/**
 * Reads and changes the annotations, labels and taints that a rollout puts on nodes. The state annotation is a stored
 * format, so a later release must read whatever an earlier one wrote.
 */
import { z } from "zod";
import type { Labels, Node, Taint, NodePatch } from "./cluster.ts";
import { isExcludedFromBalancers } from "./topology.ts";
import { parseStored, storedVersionOf } from "../../lib/versioned-json.ts";
import { OUT_OF_SERVICE_TAINT, CORDON_TAINT, EXCLUSION_LABEL, NO_SCALE_DOWN } from "./well-known.ts";

export const POOL_LABEL = "node-rollout/pool";
/** This label is on a hook's Job and its pods. */
export const HOOK_LABEL = "node-rollout/hook-of";
export const STATE_ANNOTATION = "node-rollout/mark";
export const LEAVING_TAINT = "node-rollout/leaving";

const nodeStateSchema = z.object({
  version: z.literal(1),
  pool: z.string(),
  step: z.enum(["proving", "proven", "entering", "serving", "fenced", "preDrain", "draining", "drained", "restoring"]),
  since: z.number(),
  /** The step that a leaving node had reached, if it never entered service. */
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

export type NodeState = Readonly<z.output<typeof nodeStateSchema>>;
export type NodeStep = NodeState["step"];

/**
 * The leaving taint is PreferNoSchedule when "soft". When "hard" it has the effect NoSchedule as well, and the weaker
 * effect still steers the pods that tolerate every NoSchedule taint, as CoreDNS often does.
 */
export type LeavingTaintStrength = "hard" | "soft";

/** The labels and taints that a pool's config gives its nodes, and those that it no longer does. */
export interface NodeMetadata {
  readonly labels: Labels;
  readonly taints: readonly Taint[];
  readonly droppedLabels: readonly string[];
  readonly droppedTaints: readonly Taint[];
}

/** A node with no `step` should have no state annotation. */
export interface DesiredNodeState {
  readonly step?: NodeStep | undefined;
  readonly was?: NodeState["was"];
  readonly cordon?: boolean;
  readonly leavingTaint?: LeavingTaintStrength | undefined;
  readonly outOfService?: boolean;
  /** The node should be excluded from the load balancers of Services. */
  readonly excluded?: boolean;
  readonly nodeMetadata?: NodeMetadata;
}

const parsed = new WeakMap<Node, NodeState | undefined>();

export function nodeStateOf(node: Node): NodeState | undefined {
  const text = node.annotations[STATE_ANNOTATION];
  if (text === undefined) return undefined;
  if (!parsed.has(node)) parsed.set(node, parseStored(nodeStateSchema, text));
  return parsed.get(node);
}

export const hasStateFromLaterRelease = ({ annotations }: Node): boolean =>
  storedVersionOf(annotations[STATE_ANNOTATION]) > 1;

export function leavingTaintOf(node: Node): LeavingTaintStrength | undefined {
  const taints = node.taints.filter(({ key }) => key === LEAVING_TAINT);
  if (taints.length === 0) return undefined;
  return taints.every(({ effect }) => effect === "PreferNoSchedule") ? "soft" : "hard";
}

/** A node that stays has the leaving taint only while small pods leave it, to make room for a large one. */
export const isMakingRoom = (node: Node): boolean =>
  leavingTaintOf(node) !== undefined && nodeStateOf(node)?.step === "serving";

export const hasSameKeyAndEffect = (a: Taint, b: Taint): boolean => a.key === b.key && a.effect === b.effect;
export const isSameTaint = (a: Taint, b: Taint): boolean =>
  hasSameKeyAndEffect(a, b) && (a.value ?? "") === (b.value ?? "");
export const isOutOfService = ({ taints }: Pick<Node, "taints">): boolean =>
  taints.some(({ key }) => key === OUT_OF_SERVICE_TAINT.key);

/** A cordon, taint or annotation that somebody else had already set is not ours, so we never remove it. */
const isOurs = (wanted: boolean | undefined, present: boolean, recorded: true | undefined): true | undefined =>
  wanted && (!present || recorded) ? true : undefined;

function nextExclusion(
  { labels }: Node,
  state: NodeState | undefined,
  desired: DesiredNodeState,
  now: number,
): NodeState["excluded"] {
  if (!desired.excluded) return undefined;
  return (
    state?.excluded ?? (isExcludedFromBalancers(labels) ? undefined : { since: now, was: labels[EXCLUSION_LABEL] })
  );
}

function nextNodeState(node: Node, pool: string, desired: DesiredNodeState, now: number): NodeState | undefined {
  const { step, was } = desired;
  if (!step) return undefined;
  const state = nodeStateOf(node);
  const cordoned = isOurs(desired.cordon, node.cordoned, state?.cordoned);
  const outOfService = isOurs(desired.outOfService, isOutOfService(node), state?.outOfService);
  const pinned = isOurs(true, NO_SCALE_DOWN in node.annotations, state?.pinned);
  const flags = { was, cordoned, outOfService, pinned, excluded: nextExclusion(node, state, desired, now) };
  if (state?.step !== step) return { version: 1, pool, step, since: now, ...flags };
  const isSame =
    state.pool === pool && Object.entries(flags).every(([key, flag]) => state[key as keyof NodeState] === flag);
  return isSame ? state : { ...state, pool, ...flags };
}

function nextAnnotations(node: Node, next: NodeState | undefined): NodePatch["annotations"] {
  const state = nodeStateOf(node);
  if (next ? next === state : !(STATE_ANNOTATION in node.annotations)) return undefined;
  return {
    [STATE_ANNOTATION]: next ? JSON.stringify(next) : null,
    ...((next?.pinned ?? state?.pinned) && { [NO_SCALE_DOWN]: next?.pinned ? "true" : null }),
  };
}

/** Lists the taints that the previous state brought and the next state no longer needs. */
function obsoleteTaints(state: NodeState | undefined, next: NodeState | undefined): Taint[] {
  return [
    ...(state?.outOfService && !next?.outOfService ? [OUT_OF_SERVICE_TAINT] : []),
    // Kubernetes would remove this taint a moment after the uncordon, but until then the node could take no pod.
    ...(state?.cordoned && !next?.cordoned ? [CORDON_TAINT] : []),
  ];
}

function nextTaints(
  node: Node,
  { leavingTaint, nodeMetadata }: DesiredNodeState,
  next: NodeState | undefined,
): Taint[] | undefined {
  const wanted = [...(nodeMetadata?.taints ?? [])];
  const dropped = [...(nodeMetadata?.droppedTaints ?? []), ...obsoleteTaints(nodeStateOf(node), next)];
  if (leavingTaint === "hard") wanted.push({ key: LEAVING_TAINT, effect: "NoSchedule" });
  if (leavingTaint) wanted.push({ key: LEAVING_TAINT, effect: "PreferNoSchedule" });
  if (next?.outOfService) wanted.push(OUT_OF_SERVICE_TAINT);
  const kept = node.taints.filter((taint) => {
    if (wanted.some((other) => isSameTaint(taint, other))) return true;
    return taint.key !== LEAVING_TAINT && ![...wanted, ...dropped].some((other) => hasSameKeyAndEffect(taint, other));
  });
  const added = wanted.filter((taint) => !kept.some((other) => isSameTaint(taint, other)));
  return kept.length === node.taints.length && added.length === 0 ? undefined : [...kept, ...added];
}

function nextLabels(
  node: Node,
  nodeMetadata: NodeMetadata | undefined,
  next: NodeState | undefined,
): NodePatch["labels"] {
  const former = nodeStateOf(node)?.excluded;
  const wanted: Record<string, string | null> = {
    ...Object.fromEntries((nodeMetadata?.droppedLabels ?? []).map((key) => [key, null])),
    ...(former && { [EXCLUSION_LABEL]: former.was ?? null }),
    ...nodeMetadata?.labels,
    ...(next?.excluded && { [EXCLUSION_LABEL]: "true" }),
  };
  const valueOf = (key: string): string | null => (Object.hasOwn(node.labels, key) ? (node.labels[key] ?? null) : null);
  const changes = Object.entries(wanted).filter(([key, value]) => valueOf(key) !== value);
  return changes.length > 0 ? Object.fromEntries(changes) : undefined;
}

/** Builds the one patch that brings a node to its desired state. Returns undefined if nothing has to change. */
export function buildNodePatch(
  node: Node,
  pool: string,
  desired: DesiredNodeState,
  now: number,
): NodePatch | undefined {
  const state = nodeStateOf(node);
  const next = nextNodeState(node, pool, desired, now);
  const annotations = nextAnnotations(node, next);
  const cordoned = next?.cordoned ?? (state?.cordoned ? false : node.cordoned);
  const taints = nextTaints(node, desired, next);
  const labels = nextLabels(node, desired.nodeMetadata, next);
  if (!annotations && cordoned === node.cordoned && !taints && !labels) return undefined;
  return {
    ...(annotations && { annotations }),
    ...(cordoned !== node.cordoned && { cordoned }),
    ...(taints && { taints }),
    ...(labels && { labels }),
  };
}
