/** Decides whether the control plane can spare a guard's target. */
import type { ControlPlaneSpec } from "../../config/schema/control-plane.ts";
import { hostOf } from "../../engine/decide/control-plane/etcd.ts";
import { hostLossProblem } from "../../engine/decide/control-plane/host-loss.ts";
import type { Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { EtcdMember, EtcdReading } from "../../engine/model/etcd.ts";
import { blockingPeerOf, etcdMembersOn } from "../../engine/model/etcd-quorum.ts";
import { nodeStateOf } from "../../engine/model/node-state.ts";
import { nodeOfServer } from "../../engine/model/server-node-match.ts";
import { isControlPlane } from "../../engine/model/well-known.ts";
import type { Problem } from "../../lib/errors.ts";
import { ON_DELETE_VARIABLE } from "../delete/on-delete.ts";
import type { TargetServers } from "./target-nodes.ts";

export interface ControlPlaneServer {
  readonly member: Member;
  readonly node: Node;
}

export interface ControlPlaneState {
  readonly leaving: readonly ControlPlaneServer[];
  readonly nodes: readonly Node[];
  readonly controlPlane: ControlPlaneSpec | undefined;
  /** This is undefined unless `controlPlane` says how to reach etcd. */
  readonly reading: EtcdReading | undefined;
}

/** The message completes a sentence after "as", and the remedy is a sentence of its own. */
export interface ControlPlaneObjection extends Problem {
  readonly remedy: string;
}

export const SET_CONTROL_PLANE = "Set controlPlane.etcd, or controlPlane.externalEtcd if the nodes hold no member.";
export const FORCE_WHOLE_CLUSTER = `To destroy the whole cluster, set ${ON_DELETE_VARIABLE} to force.`;

export const removalCommandOf = ({ id }: EtcdMember): string => `"etcdctl member remove ${id}"`;

/** A server that is off or has failed adds nothing to the control plane, so it is left out. */
export const controlPlaneServersOf = ({ members }: TargetServers, nodes: readonly Node[]): ControlPlaneServer[] =>
  members.flatMap((member) => {
    const node = nodeOfServer(member.id, nodes);
    return node && isControlPlane(node) && member.status !== "off" && member.status !== "failed"
      ? { member, node }
      : [];
  });

export const leavingMembersOf = ({ leaving, reading }: ControlPlaneState): EtcdMember[] =>
  reading && "members" in reading ? leaving.flatMap((server) => etcdMembersOn(reading.members, hostOf(server))) : [];

/** Without postDrain hooks to record, the state annotation of an empty node still says "draining". */
const isDrained = (node: Node): boolean => ["draining", "drained"].includes(nodeStateOf(node)?.step ?? "");
const isStaying = (node: Node): boolean => node.ready && !isDrained(node);

/**
 * Pulumi may run all drains before it deletes a server, so etcd still shows the member of a drained node as healthy.
 * Unless it counts as down, two drains would each find that etcd can spare one member, and etcd would lose both.
 */
function withDrainedAsDown(members: readonly EtcdMember[], others: readonly Node[]): EtcdMember[] {
  const membersOn = (nodes: readonly Node[]): EtcdMember[] =>
    nodes.flatMap((node) => etcdMembersOn(members, hostOf({ node })));
  // A later server may have taken the address of a drained Node that nobody has removed.
  const staying = membersOn(others.filter(isStaying));
  const drained = membersOn(others.filter(isDrained)).filter((member) => !staying.includes(member));
  const unhealthyReason = "is on a node that another drain has cordoned for deletion";
  return members.map((member) =>
    drained.includes(member) ? { ...member, unhealthyReason: member.unhealthyReason ?? unhealthyReason } : member,
  );
}

function quorumObjection(
  state: ControlPlaneState,
  given: EtcdReading,
  others: readonly Node[],
): ControlPlaneObjection | undefined {
  const reading = "error" in given ? given : { members: withDrainedAsDown(given.members, others) };
  const problem = hostLossProblem(reading, {
    disturbed: state.leaving.map(hostOf),
    others: others.map((node) => hostOf({ node })),
    mayStop: true,
  });
  if (!problem) return undefined;
  if ("error" in reading) return { ...problem, remedy: "Check etcd, and the settings in controlPlane.etcd." };
  const peer = problem.reason === "EtcdUnhealthy" && blockingPeerOf(reading.members, leavingMembersOf(state));
  const remedy = peer
    ? `If that member's server is gone or is to go, run ${removalCommandOf(peer)}. Otherwise bring the member back.`
    : "Check that this is the cluster's own etcd, and that it has three healthy members or more.";
  return { ...problem, remedy };
}

/** Returns why the leaving servers must stay, if they must. */
export function controlPlaneObjection(state: ControlPlaneState): ControlPlaneObjection | undefined {
  const { leaving, nodes, controlPlane, reading } = state;
  if (leaving.length === 0) return undefined;
  // A Node can be Ready while its member is down, so the Nodes cannot stand in for etcd.
  if (!controlPlane) {
    const remedy = `${SET_CONTROL_PLANE} If the guard has no resource left, first put this one back for one update.`;
    return { reason: "EtcdUnreachable", message: "etcd's quorum cannot be checked", remedy };
  }
  const others = nodes.filter((each) => isControlPlane(each) && !leaving.some(({ node }) => node === each));
  if (!others.some(isStaying)) {
    const message = "no other control-plane node is Ready and stays";
    return { reason: "ControlPlaneAtRisk", message, remedy: "Add one first." };
  }
  return reading && quorumObjection(state, reading, others);
}
