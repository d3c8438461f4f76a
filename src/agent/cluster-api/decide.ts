/** Decides which Machines get the hook, which are drained now, and which are let go. */
import type { Node } from "../../engine/model/cluster.ts";
import { nodeStateOf } from "../../engine/model/node-state.ts";
import { isShutDown } from "../../engine/model/well-known.ts";
import type { Reason } from "../../lib/reasons.ts";
import type { DrainStatus } from "../drains/drain-manager.ts";
import type { ClusterState } from "./cluster-machines.ts";
import type { Machine } from "./machine.ts";

/**
 * A silent node may only be restarting, unless a health check has given it up. Pods tolerate that for the same time:
 * https://github.com/kubernetes/kubernetes/blob/master/plugin/pkg/admission/defaulttolerationseconds/admission.go
 */
const UNREACHABLE_GRACE_MS = 5 * 60_000;

/** A drain that fails for these causes alone has passed the data check, and was held up by its pods. */
const POD_REASONS: readonly Reason[] = [
  "BlockedByPDB",
  "EvictionRefused",
  "UnmanagedPod",
  "PodUnschedulable",
  "PodPinnedToOldNodes",
  "WorkloadNotReady",
  "PodStuckTerminating",
  "WaitingForPodCompletion",
  "VolumesAttached",
  "NodeUnreachable",
];

export type ServerNode = Node & { readonly serverId: string };

/** Only a Machine that waits at the hook needs more than its own fields. */
export interface ObservedMachine extends Machine {
  readonly node?: ServerNode | undefined;
  /** This pool has drained the node, and asked for its server to go. */
  readonly removingPool?: string | undefined;
  readonly unreachableSince?: number | undefined;
  readonly drain?: Readonly<Pick<DrainStatus, "state" | "failureReasons" | "retryAt">> | undefined;
}

export interface Observation {
  readonly cluster: ClusterState;
  readonly machines: readonly ObservedMachine[];
  readonly maxDraining: number;
  readonly now: number;
}

export type Step =
  | { readonly kind: "addHook" | "releaseDrained" }
  /** With a `warning`, the Machine goes although it should have been drained. */
  | { readonly kind: "removeHook"; readonly cause: string; readonly warning?: Reason }
  | { readonly kind: "drain"; readonly node: ServerNode }
  /** `text` completes the sentence "It waits for…". */
  | { readonly kind: "wait"; readonly reason: Reason; readonly text: string };

const wait = (reason: Reason, text: string): Step => ({ kind: "wait", reason, text });
const giveUp = (warning: Reason, cause: string): Step => ({ kind: "removeHook", cause, warning });

/** Returns the step for a Machine whose node no drain can empty. */
function stepIfDead(machine: ObservedMachine, node: Node, now: number): Step | undefined {
  const { hasFailedHealthCheck, unreachableSince = now, drain } = machine;
  if (isShutDown(node)) return giveUp("NodeUnreachable", `the server of node ${node.name} is off`);
  if (node.unreachable && (hasFailedHealthCheck || now - unreachableSince >= UNREACHABLE_GRACE_MS))
    return giveUp("NodeUnreachable", `node ${node.name} is unreachable`);
  // A kubelet that reports a fault may still stop its pods, so such a node gets one drain.
  const isStuck = drain?.state === "failed" && drain.failureReasons.every((reason) => POD_REASONS.includes(reason));
  return isStuck && !node.ready && !node.unreachable
    ? giveUp("NodeNotReady", `node ${node.name} is not Ready and could not be drained`)
    : undefined;
}

function stepOfHeld(machine: ObservedMachine, { cluster, now }: Observation): Step {
  const { node, drain, otherHooks, removingPool } = machine;
  if (!node) return { kind: "removeHook", cause: "it has no Node" };
  // A release would take effect only after the pause, when the node may have pods again or be back from the dead.
  if (cluster.isPaused || machine.isPaused) return wait("Paused", "Cluster API to be resumed");
  if (removingPool !== undefined) return { kind: "removeHook", cause: `pool ${removingPool} has drained it` };
  // Somebody may have uncordoned the node since its drain.
  if (drain?.state === "done" && (node.cordoned || !node.ready)) return { kind: "releaseDrained" };
  const dead = stepIfDead(machine, node, now);
  if (dead) return dead;
  if (node.unreachable) return wait("NodeUnreachable", `node ${node.name} to return, for up to five minutes`);
  // The owners of those hooks count on the pods still being there.
  if (otherHooks.length > 0) return wait("WaitingForDependency", `the hook ${otherHooks.join(", ")}`);
  return { kind: "drain", node };
}

function stepOf(machine: ObservedMachine, observation: Observation): Step | undefined {
  const { hasHook, deletedAt, skipsDrain } = machine;
  // Cluster API drains no node of a Cluster that is being deleted, and the pods would have nowhere to go.
  if (observation.cluster.isDeleting)
    return hasHook ? { kind: "removeHook", cause: "its Cluster is being deleted" } : undefined;
  if (skipsDrain) return hasHook ? { kind: "removeHook", cause: "it is excluded from draining" } : undefined;
  if (deletedAt === undefined) return hasHook ? undefined : { kind: "addHook" };
  // A deleted Machine never gets the hook back, so an operator can let it go by removing the annotation.
  return hasHook ? stepOfHeld(machine, observation) : undefined;
}

/** A drain that was refused has changed nothing, so it leaves its turn to the next Machine. */
const hasTurn = ({ drain, node }: ObservedMachine): boolean =>
  drain !== undefined && (drain.state !== "failed" || node?.cordoned === true);

const hasBegun = ({ node }: ObservedMachine): boolean => node !== undefined && nodeStateOf(node) !== undefined;

/** A drain that another replica began goes first, and then the Machine that was deleted first. */
const byPriority = (a: ObservedMachine, b: ObservedMachine): number =>
  Number(hasBegun(b)) - Number(hasBegun(a)) || (a.deletedAt ?? 0) - (b.deletedAt ?? 0) || a.name.localeCompare(b.name);

/** Returns the next step of each Machine that has one. */
export function decide(observation: Observation): Map<ObservedMachine, Step> {
  const { machines, maxDraining, now } = observation;
  const steps = new Map<ObservedMachine, Step>();
  for (const machine of machines.toSorted(byPriority)) {
    const step = stepOf(machine, observation);
    if (step) steps.set(machine, step);
  }
  // A node that is not Ready serves nobody, so its drain needs no turn.
  const competing = [...steps].filter(([{ node }, { kind }]) => node?.ready && (kind === "drain" || kind === "wait"));
  const turns = competing.map(([machine]) => machine).filter(hasTurn);
  for (const [machine, { kind }] of competing) {
    const isDue = now >= (machine.drain?.retryAt ?? 0);
    if (kind !== "drain" || hasTurn(machine)) continue;
    // The control plane has a turn of its own, so that no blocked worker holds up its repair.
    const ahead = turns.filter(({ isControlPlane }) => isControlPlane === machine.isControlPlane);
    if (!isDue) steps.set(machine, wait("Draining", "the next try of its drain"));
    else if (ahead.length < (machine.isControlPlane ? 1 : maxDraining)) turns.push(machine);
    else steps.set(machine, wait("RolloutLimitReached", `the drain of ${ahead.map(({ name }) => name).join(", ")}`));
  }
  return steps;
}
