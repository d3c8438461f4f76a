/** Asks the cloud for the target generation's servers, and again for those that fail. */
import type { GroupTemplate } from "../../journal.ts";
import type { Group } from "../../model/cloud.ts";
import type { GroupRequest } from "../../ports.ts";
import { groupKey } from "../actions.ts";
import { planControlPlaneJoins } from "../control-plane/ordering.ts";
import { waitForLateServers, journalServerRequest } from "./pending-requests.ts";
import { nodeMetadataOf } from "../readiness/node-metadata.ts";
import { updateOperation, type PoolContext } from "../pool-context.ts";
import { quotaDemandOf, type QuotaTracker } from "./quota.ts";
import { pluralize, formatDuration, asSentence } from "../../../lib/text.ts";
import { driverRulesOf } from "../../model/driver-rules.ts";
import type { ScaleUpStatus } from "./status.ts";

const MAX_RETRIES = 3;

function requestFor(pool: PoolContext, target: GroupTemplate, size: number): GroupRequest {
  const { role, volumeSize, labels } = pool.journal.inherited;
  const { labels: nodeLabels, taints } = nodeMetadataOf(pool);
  const settings = { role, volumeSize, labels, nodeLabels, taints };
  const { group: name, imageId, flavor } = target;
  const leaving = [...pool.operation.surplus, ...(pool.operation.replacing ?? [])];
  return { name, pool: pool.name, size, imageId, flavor, template: target, settings, leaving };
}

/** Asks again for failed or missing servers, and returns true while that is under way. */
function retryFailedServers(pool: PoolContext, target: GroupTemplate, group: Group): boolean {
  const { plan, operation, membership } = pool;
  const key = `retry ${operation.id} ${operation.retries}`;
  if (plan.isDone(key)) {
    updateOperation(pool, ({ retries }) => ({ retries: retries + 1, holes: 0 }));
    return true;
  }
  if (plan.state.actionsInFlight.has(key)) return true;
  // A failed server that has a Node may have pods, so it is drained like any other.
  const failed = membership.staying.flatMap(({ member, node, update }) =>
    member.status === "failed" && !node && !update ? member : [],
  );
  const lacksServers =
    group.members.length < group.size &&
    (group.status === "failed" || operation.holes + (group.missingServers ?? 0) > 0);
  // Filling a gap adds a server, for which the surge may have no room yet.
  if (
    failed.length === 0 &&
    (!lacksServers || (pool.bounds.headroom < 0 && membership.leaving.length + membership.removing.length > 0))
  )
    return false;
  const [first] = failed;
  const cause = first
    ? `Server ${first.name} failed to boot: ${asSentence(first.fault ?? "the cloud gives no reason")}`
    : `Node group ${group.name} lacks servers: ${asSentence(group.statusReason ?? "some were deleted")}`;
  if (operation.retries >= MAX_RETRIES || !group.can.resize) {
    const tries = pluralize(operation.retries + 1, "attempt");
    plan.fail(
      "ServerCreateFailed",
      `${cause} Gave up after ${tries}. Check the image, flavor and quota.`,
      "configured",
      { servers: failed },
    );
    return true;
  }
  plan.warn("ServerCreateFailed", `${cause} Asking again.`);
  const request = requestFor(pool, target, group.size);
  journalServerRequest(pool, request);
  plan.act(
    { kind: "retry", key, description: `replacing failed servers of ${group.name}`, group, failed, request },
    "configured",
  );
  return true;
}

function awaitServers({ plan, membership, bounds, spec }: PoolContext, group: Group): void {
  const missing = bounds.size - bounds.unrequested - membership.staying.length;
  if (missing <= 0) return;
  const limitMs = spec.rollout.bootTimeout;
  const describe = (): string => `the cloud to make ${pluralize(missing, "server")} in node group ${group.name}`;
  if (!plan.wait({ reason: "ServerProvisioning", key: `servers ${group.name} ${group.size}`, limitMs, describe }))
    return;
  const cloudStatus = group.statusReason ? ` ${asSentence(group.statusReason)}` : "";
  const advice = "Check the node group in the cloud, or raise rollout.bootTimeout.";
  plan.fail(
    "ServerProvisioning",
    `Waited ${formatDuration(limitMs)} for ${describe()}.${cloudStatus} ${advice}`,
    "configured",
    {},
  );
}

/** Growth waits for removals, because a new server could take the name, and so the Node, of one that is going. */
const hasPendingRemovals = ({ operation, plan }: PoolContext, group: Group): boolean =>
  operation.removals.some((removal) => removal.group === group.name) ||
  plan.actions.some((action) => action.kind === "deleteNode" && group.staleNodes.includes(action.node.name)) ||
  group.members.some(({ status }) => status === "deleting");

export function planScaleUp(pool: PoolContext, quota: QuotaTracker): ScaleUpStatus {
  const { plan, operation } = pool;
  const { target } = operation;
  const group = pool.membership.target;
  if (waitForLateServers(pool)) return "growing";
  if (!target) return "idle";
  if (group) awaitServers(pool, group);
  if (group && retryFailedServers(pool, target, group)) return "growing";
  if (!group && target.range && target.size === 0 && driverRulesOf(plan.state.goal).capabilities.emptyGroups) {
    const description = `the cloud to make node group ${target.group}, for the autoscaler to grow`;
    plan.act(
      { kind: "create", key: groupKey(target.group), description, request: requestFor(pool, target, 0) },
      "configured",
    );
    return "growing";
  }
  return requestServers(pool, target, quota);
}

function requestServers(pool: PoolContext, target: GroupTemplate, quota: QuotaTracker): ScaleUpStatus {
  const { plan, bounds } = pool;
  const group = pool.membership.target;
  const room = Math.min(
    bounds.unrequested - pool.membership.leaving.filter(({ outdated }) => outdated).length,
    bounds.headroom,
  );
  const wanted = room > 0 ? Math.min(room, planControlPlaneJoins(pool)) : 0;
  if (wanted <= 0) return "idle";
  const key = groupKey(target.group);
  if (group && hasPendingRemovals(pool, group)) return "growing";
  const demand = quotaDemandOf(pool, target);
  const granted = Math.min(wanted, quota.serversThatFit(demand));
  if (granted === 0) return "outOfQuota";
  if (granted < wanted && !group?.size) {
    plan.inform(`The surge is lowered from ${wanted} to ${granted}: ${quota.describeShortage(demand, wanted)}.`);
  }
  quota.reserve(demand, granted);
  const size = (group?.size ?? 0) + granted;
  const description = `the cloud to bring node group ${target.group} to ${pluralize(size, "server")}`;
  const request = requestFor(pool, target, size);
  journalServerRequest(pool, request);
  plan.act(
    group ? { kind: "grow", key, description, group, size, request } : { kind: "create", key, description, request },
    "configured",
  );
  plan.wait({ reason: "ServerProvisioning", describe: () => description });
  return "growing";
}
