/** Decides when a node may be disrupted for Heat, and when its disruption is over. */
import { isInProgress, type Resource } from "../../clients/openstack/heat-schemas.ts";
import type { Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { hasRestartedSince } from "../../engine/model/node-readiness.ts";
import { nodeOfServer } from "../../engine/model/server-node-match.ts";
import { isControlPlane } from "../../engine/model/well-known.ts";
import type { Reason } from "../../lib/reasons.ts";
import { type DaemonSetWaits, readinessWaitOf, type Wait } from "../../service/index.ts";
import type { NodeDisruption } from "./ledger.ts";
import type { HookPause } from "./pauses.ts";

export const isMaster = (node: Node | undefined, { resource }: HookPause): boolean =>
  (node !== undefined && isControlPlane(node)) || resource.startsWith("kube-master");

export interface DisruptionBudget {
  readonly disruptions: readonly NodeDisruption[];
  readonly nodes: readonly Node[];
  readonly maxUnavailable: number;
}

/** Returns why this node must wait. A node that is already disrupted never waits, or no update could repair it. */
export function disruptionBlockedReason(
  node: Node,
  master: boolean,
  { disruptions, nodes, maxUnavailable }: DisruptionBudget,
): string | undefined {
  if (disruptions.some((disruption) => disruption.node === node.name)) return undefined;
  const limit = master || disruptions.some((disruption) => disruption.master) ? 1 : maxUnavailable;
  if (disruptions.length >= limit)
    return `the turn of ${disruptions.map((disruption) => disruption.node).join(", ")} to end`;
  const down = master && node.ready ? nodes.find((other) => isControlPlane(other) && !other.ready) : undefined;
  return down && `master ${down.name} to be Ready`;
}

/** This is a busy stack in which other servers are paused. Its update cannot end before their hooks are cleared. */
export interface PausedStack {
  readonly resources: readonly Resource[];
  /** No resource has changed for so long that Heat must be waiting for the paused ones alone. */
  readonly isIdle: boolean;
}

const isComplete = ({ status }: Resource): boolean => /^(?!INIT).*_COMPLETE$/.test(status);

/** Whether Heat will do no more to this server, though its stack is still busy. */
export function isHeatDoneWith(disruption: NodeDisruption, { resources, isIdle }: PausedStack): boolean {
  const named = (name: string): Resource[] => resources.filter((resource) => resource.name === name);
  const hasRun = (name: string, before: string | undefined): boolean =>
    named(name).some((resource) => isComplete(resource) && resource.updatedTime !== before);
  const own = named(disruption.resource);
  if (!disruption.deployments || !own.every(isComplete)) return false;
  if (own.every(({ physicalId, status }) => physicalId !== disruption.serverId || status.startsWith("DELETE")))
    return true;
  const due = Object.entries(disruption.deployments);
  if (due.some(([name, before]) => named(name).some(isInProgress) || !hasRun(name, before ?? undefined))) return false;
  // Heat leaves no trace of a server that it finds unchanged, so only time can tell that from one that is still due.
  if (disruption.by !== undefined) return isIdle;
  return hasRun(disruption.resource, disruption.before.updatedTime) || (isIdle && !disruption.restarts);
}

/** What became of a server after its hook was cleared. */
export interface PostUpdateState {
  /** Heat may still do something to the server. */
  readonly isStackBusy: boolean;
  /** This is undefined if the stack no longer has it. */
  readonly resource: Resource | undefined;
  /** The resource that the disruption's `by` names. */
  readonly deployment?: Resource | undefined;
  /** This is the server that was drained, if it still exists. */
  readonly server: Member | undefined;
  /** This is the resource's new server, if Heat has replaced the old one. */
  readonly successor: Member | undefined;
  readonly nodes: readonly Node[];
  readonly daemonSetWaits: DaemonSetWaits;
}

/**
 * Whether Heat's remaining work may have to wait for the stack's other servers, as the delete of a replaced server
 * does.
 */
export const isWaitingForStack = (
  disruption: NodeDisruption,
  { isStackBusy, server, successor, nodes }: PostUpdateState,
): boolean =>
  isStackBusy ||
  (server !== undefined && successor !== undefined && nodeOfServer(successor.id, nodes)?.name === disruption.node);

export type DisruptionStatus =
  /** `isReplaced` means that the server's successor has a working Node of its own, so the cluster lacks no node. */
  | (Wait & { readonly kind: "wait"; readonly isReplaced?: boolean })
  | { readonly kind: "back" }
  | { readonly kind: "gone"; readonly staleNode: Node | undefined };

const wait = (reason: Reason, text: string): DisruptionStatus => ({ kind: "wait", reason, text });

function isRestartPending(
  { before, restarts }: NodeDisruption,
  server: Member,
  { resource, deployment, nodes }: PostUpdateState,
): boolean {
  const isRebuilt = server.imageId !== before.imageId;
  const isTouched = (deployment ?? resource)?.updatedTime !== before.updatedTime;
  const node = nodeOfServer(server.id, nodes);
  return node !== undefined && !hasRestartedSince(node, before.bootId) && (isRebuilt || (restarts && isTouched));
}

function waitForServer(server: Member, { nodes, daemonSetWaits }: PostUpdateState): DisruptionStatus | undefined {
  if (server.status === "off") return wait("NodeUnreachable", `server ${server.name} to be switched on`);
  if (server.status === "deleting") return wait("ServerDeleting", `server ${server.name} to go`);
  const readiness = readinessWaitOf({ size: 1, members: [server] }, nodes, daemonSetWaits);
  return readiness && wait(readiness.reason, readiness.text);
}

function statusOfExistingServer(disruption: NodeDisruption, server: Member, state: PostUpdateState): DisruptionStatus {
  if (disruption.before.off && server.status === "off") return { kind: "back" };
  if (isRestartPending(disruption, server, state)) return wait("NodeUpdating", `node ${disruption.node} to restart`);
  return waitForServer(server, state) ?? { kind: "back" };
}

export function disruptionStatusOf(disruption: NodeDisruption, state: PostUpdateState): DisruptionStatus {
  const { isStackBusy, resource, server, successor, nodes } = state;
  if (isStackBusy || (resource && isInProgress(resource)))
    return wait("CloudOperationPending", `Heat to finish with node ${disruption.node}`);
  if (server && successor) {
    const hasOwnNode = nodeOfServer(successor.id, nodes)?.name !== disruption.node;
    const isReplaced = hasOwnNode && !disruption.master && waitForServer(successor, state) === undefined;
    return {
      kind: "wait",
      reason: "ServerDeleting",
      text: `Heat to delete the server that ${successor.name} replaces`,
      isReplaced,
    };
  }
  if (server) return statusOfExistingServer(disruption, server, state);
  return statusOfDeletedServer(disruption, state);
}

function statusOfDeletedServer(disruption: NodeDisruption, state: PostUpdateState): DisruptionStatus {
  const { resource, successor, nodes } = state;
  if (resource && !successor && !resource.status.startsWith("DELETE"))
    return wait("ServerProvisioning", `Heat to give node ${disruption.node} a server`);
  const successorWait = successor && waitForServer(successor, state);
  if (successorWait) return successorWait;
  const node = nodeOfServer(disruption.serverId, nodes);
  if (successor && node === nodeOfServer(successor.id, nodes)) return { kind: "back" };
  // Another server of the group may have taken over the Node's name by now.
  const isTakenOver = node?.ready === true && node.bootId !== disruption.before.bootId;
  return { kind: "gone", staleNode: isTakenOver ? undefined : node };
}
