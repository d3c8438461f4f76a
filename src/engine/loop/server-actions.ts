/** Actions that change a server where it stands. Each reads afresh what its decision relied on. */
import type { Action } from "../decide/actions.ts";
import { describeEtcdReadError, hostOf } from "../decide/control-plane/etcd.ts";
import { nameOf, type Server } from "../decide/pool-members.ts";
import { isUnreachable } from "../decide/scale-down/unreachable-nodes.ts";
import { transientError } from "../../lib/errors.ts";
import type { Goal } from "../goal.ts";
import type { EtcdMember } from "../model/etcd.ts";
import { etcdMembersOn, memberLossBlockedReason } from "../model/etcd-quorum.ts";
import type { ActionDependencies } from "./action-executor.ts";
import { verifyDrained } from "./verify-drained.ts";
import { nodeOfServer } from "../model/server-node-match.ts";

function verifyServerDrained(
  { ports, index }: ActionDependencies,
  { spec }: Goal,
  { group, member, update }: Server,
): Promise<void> {
  const keepsDisks = update !== undefined && spec.inPlace?.method === "hook";
  return verifyDrained({ ports, view: index, settings: spec.rollout, keepsDisks }, group, [member]);
}

async function verifyQuorum(
  { etcd }: ActionDependencies,
  goal: Goal,
  loss: { pick: (members: readonly EtcdMember[]) => EtcdMember[]; leaves: boolean },
): Promise<void> {
  if (!goal.spec.controlPlane?.etcd) return;
  const reading = await etcd.read(goal);
  const blockedReason =
    "error" in reading
      ? describeEtcdReadError(reading.error)
      : memberLossBlockedReason(reading.members, loss.pick(reading.members), loss.leaves);
  if (blockedReason !== undefined)
    throw transientError("Unassigned", `The control plane was left as it is, because ${blockedReason}.`);
}

/** Throws unless the server may be rebuilt or restarted now. */
export async function verifySafeToUpdate(deps: ActionDependencies, goal: Goal, server: Server): Promise<void> {
  await verifyServerDrained(deps, goal, server);
  await verifyQuorum(deps, goal, { pick: (members) => etcdMembersOn(members, hostOf(server)), leaves: false });
  deps.requireLock();
}

export async function removeEtcdMember(
  deps: ActionDependencies,
  goal: Goal,
  action: Action & { kind: "leaveEtcd" },
): Promise<void> {
  const { memberId, server } = action;
  if (server) await verifyServerDrained(deps, goal, server);
  await verifyQuorum(deps, goal, { pick: (members) => members.filter(({ id }) => id === memberId), leaves: true });
  deps.requireLock();
  await deps.etcd.remove(goal, memberId);
  await deps.etcd.read(goal);
}

export async function stopServer(deps: ActionDependencies, goal: Goal, server: Server): Promise<void> {
  const { cluster, driver } = deps.ports;
  const node = nodeOfServer(server.member.id, await cluster.listNodes());
  if (node && !isUnreachable(node))
    throw transientError("Unassigned", `Node ${nameOf(server)} is back, so its server was not stopped.`);
  await verifyQuorum(deps, goal, { pick: (members) => etcdMembersOn(members, hostOf(server)), leaves: false });
  deps.requireLock();
  await driver.stopServer(server.member.id);
}
