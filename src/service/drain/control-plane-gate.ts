import type { Outcome, ProgressObserver } from "../../engine/goal.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { describeMember } from "../../engine/model/etcd-quorum.ts";
import { isControlPlane } from "../../engine/model/well-known.ts";
import type { EtcdPort } from "../../engine/ports.ts";
import { ConfigError, RolloutError } from "../../lib/errors.ts";
import { formatList } from "../../lib/text.ts";
import {
  type ControlPlaneObjection,
  controlPlaneObjection,
  controlPlaneServersOf,
  type ControlPlaneState,
  FORCE_WHOLE_CLUSTER,
  leavingMembersOf,
  removalCommandOf,
  SET_CONTROL_PLANE,
} from "./control-plane-check.ts";
import type { GuardRequest } from "./requests.ts";
import type { TargetServers, Wait } from "./target-nodes.ts";
import type { GuardTargetObserver } from "./target-observer.ts";

interface ControlPlaneGateOptions {
  readonly request: GuardRequest;
  readonly servers: TargetServers;
  readonly targetObserver: Pick<GuardTargetObserver, "poll">;
  readonly etcd: Pick<EtcdPort, "read"> | undefined;
  readonly observer: ProgressObserver;
}

interface ControlPlaneVerdict {
  readonly state: ControlPlaneState;
  readonly objection: ControlPlaneObjection | undefined;
  readonly wait: Wait | undefined;
}

const namesOf = ({ leaving }: ControlPlaneState): string => formatList(leaving.map(({ node }) => node.name));

async function readVerdict(
  { request: { controlPlane }, servers, etcd }: ControlPlaneGateOptions,
  nodes: readonly Node[],
): Promise<ControlPlaneVerdict> {
  const reading =
    controlPlane?.etcd &&
    ((await etcd?.read(controlPlane.etcd, nodes.filter(isControlPlane))) ?? { error: "this runner has no way to it" });
  const state = { leaving: controlPlaneServersOf(servers, nodes), nodes, controlPlane, reading };
  const objection = controlPlaneObjection(state);
  const wait = objection && {
    reason: objection.reason,
    text: `the control plane to be able to spare ${namesOf(state)}: ${objection.message}`,
  };
  return { state, objection, wait };
}

/** A replacement boots its new server before the old one's drain is refused, so the user hears of it in advance. */
export function warnOfUncheckedControlPlane(
  { controlPlane }: GuardRequest,
  { servers, nodes }: { servers: TargetServers; nodes: readonly Node[] },
  observer: ProgressObserver,
): void {
  for (const { node } of controlPlane ? [] : controlPlaneServersOf(servers, nodes)) {
    const text = `Node ${node.name} is of the control plane, so the guard will refuse to drain it. ${SET_CONTROL_PLANE}`;
    observer.notice("warning", text, "EtcdUnreachable");
  }
}

/** Runs `drain` between two fresh reads of the control plane, and throws if either finds that the servers must stay. */
export async function drainControlPlane(
  options: ControlPlaneGateOptions,
  drain: () => Promise<Outcome>,
): Promise<Outcome> {
  const { request, targetObserver, observer } = options;
  const check = (limitMs: number): Promise<ControlPlaneVerdict> =>
    targetObserver.poll(limitMs, (nodes) => readVerdict(options, nodes));
  const before = await check(0);
  if (before.objection) {
    const { reason, message, remedy } = before.objection;
    const text = `the control plane cannot spare ${namesOf(before.state)}, as ${message}. ${remedy} ${FORCE_WHOLE_CLUSTER}`;
    throw new ConfigError([{ path: "controlPlane", message: text, reason }]);
  }
  const outcome = await drain();
  if (outcome.kind !== "done") return outcome;
  // A drain may take hours, in which a member may fail or another process may drain another node.
  const { state, objection } = await check(request.settings.rollout.readyTimeout);
  if (objection) {
    const { reason, message, remedy } = objection;
    const text = `The control plane cannot spare ${namesOf(state)} after the drain, as ${message}. ${remedy}`;
    throw new RolloutError(reason, text, { next: "rerun" });
  }
  for (const member of leavingMembersOf(state)) {
    const text = `A guard does not remove ${describeMember(member)}. Once its server is deleted, run ${removalCommandOf(member)}.`;
    observer.notice("warning", text, "ControlPlaneAtRisk");
  }
  return outcome;
}
