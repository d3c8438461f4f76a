/** Asks the cloud for the target generation's servers, and again for those that fail. */
import { mergeMagnumLabels } from "../../model/generation.ts";
import type { PlacedShape } from "../../journal.ts";
import type { Group } from "../../model/cloud.ts";
import type { GroupRequest } from "../../ports.ts";
import { groupKey } from "../actions.ts";
import { joinsAllowed } from "../control-plane/ordering.ts";
import { awaitsLateServers, journalRequest } from "./pending-requests.ts";
import { outfitOf } from "../readiness/node-metadata.ts";
import { amend, type Pool } from "../pool-context.ts";
import type { Allowance } from "./quota.ts";
import { counted, duration, sentence } from "../../../lib/text.ts";

const MAX_RETRIES = 3;

/** "starved": the surge has room, and the quota has none. */
export type Growth = "growing" | "starved" | "resting";

function requestFor(pool: Pool, target: PlacedShape, size: number): GroupRequest {
  const { role, volumeSize, labels } = pool.journal.inherited;
  const { labels: nodeLabels, taints } = outfitOf(pool);
  const settings = { role, volumeSize, labels: mergeMagnumLabels(labels, target.magnumLabels), nodeLabels, taints };
  const { group: name, hash, imageId, flavor } = target;
  return { name, pool: pool.name, hash, size, imageId, flavor, settings };
}

/** True while failed or missing servers are being dealt with. */
function repair(pool: Pool, target: PlacedShape, group: Group): boolean {
  const { plan, operation, roster } = pool;
  const key = `retry ${operation.id} ${operation.retries}`;
  if (plan.isDone(key)) {
    amend(pool, ({ retries }) => ({ retries: retries + 1, holes: 0 }));
    return true;
  }
  if (plan.mission.busy.has(key)) return true;
  // One that has a Node may have pods, and gets a drain like any other.
  const failed = roster.staying.flatMap(({ member, node, update }) =>
    member.status === "failed" && !node && !update ? member : [],
  );
  const isShort =
    group.members.length < group.size && (group.status === "failed" || operation.holes + (group.vacant ?? 0) > 0);
  // Filling a gap adds a server, for which the surge may have no room yet.
  if (
    failed.length === 0 &&
    (!isShort || (pool.bounds.headroom < 0 && roster.leaving.length + roster.departing.length > 0))
  )
    return false;
  const [first] = failed;
  const cause = first
    ? `Server ${first.name} failed to boot: ${sentence(first.fault ?? "the cloud gives no reason")}`
    : `Node group ${group.name} lacks servers: ${sentence(group.statusReason ?? "some were deleted")}`;
  if (operation.retries >= MAX_RETRIES || !group.can.resize) {
    const tries = counted(operation.retries + 1, "attempt");
    plan.fail(`${cause} Gave up after ${tries}. Check the image, flavor and quota.`, "configured", { servers: failed });
    return true;
  }
  plan.warn(`${cause} Asking again.`);
  const request = requestFor(pool, target, group.size);
  journalRequest(pool, request);
  plan.act(
    { kind: "retry", key, reason: `replacing failed servers of ${group.name}`, group, failed, request },
    "configured",
  );
  return true;
}

function awaitServers({ plan, roster, bounds, spec }: Pool, group: Group): void {
  const missing = bounds.size - bounds.unordered - roster.staying.length;
  if (missing <= 0) return;
  const limitMs = spec.rollout.bootTimeout;
  const describe = (): string => `the cloud to make ${counted(missing, "server")} in node group ${group.name}`;
  if (!plan.wait({ key: `servers ${group.name} ${group.size}`, limitMs, describe })) return;
  const reason = group.statusReason ? ` ${sentence(group.statusReason)}` : "";
  const advice = "Check the node group in the cloud, or raise rollout.bootTimeout.";
  plan.fail(`Waited ${duration(limitMs)} for ${describe()}.${reason} ${advice}`, "configured", {});
}

/** A new server could take the name, and so the Node, of one that is gone or going. */
const isSettling = ({ operation, plan }: Pool, group: Group): boolean =>
  operation.removals.some((removal) => removal.group === group.name) ||
  plan.actions.some((action) => action.kind === "deleteNode" && group.staleNodes.includes(action.node.name)) ||
  group.members.some(({ status }) => status === "deleting");

export function planGrowth(pool: Pool, allowance: Allowance): Growth {
  const { plan, operation } = pool;
  const { target } = operation;
  const group = pool.roster.target;
  if (awaitsLateServers(pool)) return "growing";
  if (!target) return "resting";
  if (group) awaitServers(pool, group);
  if (group && repair(pool, target, group)) return "growing";
  if (!group && target.range && target.size === 0 && !pool.spec.nova) {
    const reason = `the cloud to make node group ${target.group}, for the autoscaler to grow`;
    plan.act(
      { kind: "create", key: groupKey(target.group), reason, request: requestFor(pool, target, 0) },
      "configured",
    );
    return "growing";
  }
  return orderServers(pool, target, allowance);
}

function orderServers(pool: Pool, target: PlacedShape, allowance: Allowance): Growth {
  const { plan, bounds } = pool;
  const group = pool.roster.target;
  const room = Math.min(
    bounds.unordered - pool.roster.leaving.filter(({ outdated }) => outdated).length,
    bounds.headroom,
  );
  const wanted = room > 0 ? Math.min(room, joinsAllowed(pool)) : 0;
  if (wanted <= 0) return "resting";
  const key = groupKey(target.group);
  if (group && isSettling(pool, group)) return "growing";
  const granted = Math.min(wanted, allowance.serversOf(target.flavor));
  if (granted === 0) return "starved";
  if (granted < wanted && !group?.size) {
    plan.inform(`The surge is lowered from ${wanted} to ${granted}: ${allowance.shortage(target.flavor, wanted)}.`);
  }
  allowance.take(target.flavor, granted);
  const size = (group?.size ?? 0) + granted;
  const reason = `the cloud to bring node group ${target.group} to ${counted(size, "server")}`;
  const request = requestFor(pool, target, size);
  journalRequest(pool, request);
  plan.act(
    group ? { kind: "grow", key, reason, group, size, request } : { kind: "create", key, reason, request },
    "configured",
  );
  plan.wait({ describe: () => reason });
  return "growing";
}
