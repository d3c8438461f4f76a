/** Actions that change a server where it stands. Each reads afresh what its decision relied on. */
import type { Action } from "../decide/actions.ts";
import { describeSilence, hostOf } from "../decide/control-plane/etcd.ts";
import { nameOf, type Server } from "../decide/pool-members.ts";
import { isCutOff } from "../decide/scale-down/unreachable-nodes.ts";
import { notNow } from "../../lib/errors.ts";
import type { Goal } from "../goal.ts";
import type { EtcdMember } from "../model/etcd.ts";
import { membersOn, objectionToLosing } from "../model/etcd-quorum.ts";
import type { Workshop } from "./action-executor.ts";
import { confirmDrained } from "./verify-drained.ts";

function confirmServer({ ports, index }: Workshop, { spec }: Goal, { group, member, update }: Server): Promise<void> {
  const keepsDisks = update !== undefined && spec.inPlace?.method === "hook";
  return confirmDrained({ ports, view: index, settings: spec.rollout, keepsDisks }, group, [member]);
}

async function confirmQuorum(
  { etcd }: Workshop,
  goal: Goal,
  loss: { pick: (members: readonly EtcdMember[]) => EtcdMember[]; leaves: boolean },
): Promise<void> {
  if (!goal.spec.controlPlane?.etcd) return;
  const reading = await etcd.read(goal);
  const objection =
    "trouble" in reading
      ? describeSilence(reading.trouble)
      : objectionToLosing(reading.members, loss.pick(reading.members), loss.leaves);
  if (objection !== undefined) throw notNow(`The control plane was left as it is, because ${objection}.`);
}

/** Throws unless the server may be rebuilt or restarted now. */
export async function confirmUpdate(shop: Workshop, goal: Goal, server: Server): Promise<void> {
  await confirmServer(shop, goal, server);
  await confirmQuorum(shop, goal, { pick: (members) => membersOn(members, hostOf(server)), leaves: false });
  shop.requireLock();
}

export async function leaveEtcd(shop: Workshop, goal: Goal, action: Action & { kind: "leaveEtcd" }): Promise<void> {
  const { memberId, server } = action;
  if (server) await confirmServer(shop, goal, server);
  await confirmQuorum(shop, goal, { pick: (members) => members.filter(({ id }) => id === memberId), leaves: true });
  shop.requireLock();
  await shop.etcd.remove(goal, memberId);
  await shop.etcd.read(goal);
}

export async function stopServer(shop: Workshop, goal: Goal, server: Server): Promise<void> {
  const { cluster, driver } = shop.ports;
  const node = (await cluster.listNodes()).find(({ serverId }) => serverId === server.member.id);
  if (node && !isCutOff(node)) throw notNow(`Node ${nameOf(server)} is back, so its server was not stopped.`);
  await confirmQuorum(shop, goal, { pick: (members) => membersOn(members, hostOf(server)), leaves: false });
  shop.requireLock();
  await driver.stopServer(server.member.id);
}
