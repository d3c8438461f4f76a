/** Times out a pool that has nothing to do and nothing else to wait for. */
import type { Problem } from "../../lib/errors.ts";
import type { DrainReport } from "./drain/drain.ts";
import { claimToReplaceOn } from "./drain/volume-claims.ts";
import { waitForHeldPool } from "./gates/held-pools.ts";
import type { PoolContext } from "./pool-context.ts";
import { quotaDemandOf, type QuotaTracker } from "./scale-up/quota.ts";
import { canShrinkByName } from "./scale-down/removal.ts";
import { isDrainStarted, isUp, nameOf } from "./pool-members.ts";
import { formatDuration, formatList } from "../../lib/text.ts";
import type { ScaleUpStatus } from "./scale-up/status.ts";

export interface StallContext {
  readonly scaleUp: ScaleUpStatus;
  readonly report: DrainReport;
  readonly quota: QuotaTracker;
  /** Another pool is at work, and may yet free quota or room. */
  readonly othersAreBusy: boolean;
}

function causeOf(pool: PoolContext, { scaleUp, report, quota }: StallContext): Problem {
  const { membership, bounds, operation } = pool;
  if (scaleUp === "outOfQuota" && operation.target) {
    return {
      reason: "QuotaExceeded",
      message: `${quota.describeShortage(quotaDemandOf(pool, operation.target), 1)}. Free some quota, or raise it`,
    };
  }
  const off = membership.leaving.find(({ outdated, member }) => outdated && member.status === "off");
  if (off)
    return {
      reason: "NodeUnreachable",
      message: `server ${nameOf(off)} is off, so it cannot be updated in place. Start it, or delete it`,
    };
  for (const server of membership.leaving.filter(isDrainStarted)) {
    const claim = claimToReplaceOn(pool, server);
    if (claim === undefined) continue;
    return {
      reason: "LocalData",
      message: `claim ${claim} on node ${nameOf(server)} is replaced only once the other replicas are Ready. Repair them, or move the data by hand`,
    };
  }
  const changing = report.drained.find(({ group }) => group.status === "changing")?.group;
  if (changing)
    return {
      reason: "CloudOperationPending",
      message: `node group ${changing.name} is still changing. Check it in the cloud`,
    };
  const stuck = report.drained.find(
    ({ group, member, outdated }) => !outdated && !canShrinkByName(group, new Set([member.id])),
  );
  if (stuck) {
    const { name, size, members } = stuck.group;
    const why =
      members.length === size
        ? "its driver cannot pick servers"
        : `it has ${members.length} servers for a size of ${size}`;
    return {
      reason: "UnsupportedByDriver",
      message: `node group ${name} can only go as a whole, as ${why}. Raise rollout.maxSurge, or repair the group`,
    };
  }
  const down = [...membership.staying, ...membership.leaving].filter((server) => !isUp(server)).map(nameOf);
  if (bounds.removable === 0 && down.length > 0) {
    return {
      reason: "RolloutLimitReached",
      message: `no more nodes can be spared while ${formatList(down)} is not Ready. Repair it, or raise rollout.maxUnavailable`,
    };
  }
  const advice = "Check rollout.maxSurge, maxUnavailable and maxDraining";
  const message = `${formatList(membership.leaving.map(nameOf))} cannot go within the pool's limits. ${advice}`;
  return { reason: "RolloutLimitReached", message };
}

export function awaitStalledPool(pool: PoolContext, stall: StallContext): void {
  const { plan, spec } = pool;
  const isOutOfQuota = stall.scaleUp === "outOfQuota";
  const limitMs = isOutOfQuota ? spec.rollout.bootTimeout : spec.rollout.drainTimeout;
  if (stall.othersAreBusy) {
    plan.wait({
      reason: isOutOfQuota ? "QuotaExceeded" : "WaitingForDependency",
      openEnded: true,
      describe: () => `the other pools${isOutOfQuota ? " to free quota" : ""}`,
    });
    return;
  }
  if (isOutOfQuota && waitForHeldPool(pool, ({ operation }) => operation !== undefined)) return;
  const { reason, message: cause } = causeOf(pool, stall);
  const needsAttention = !stall.report.drained.some(({ group }) => group.status === "changing");
  if (!plan.wait({ reason, key: "stalled", limitMs, needsAttention, describe: () => `a way on: ${cause}.` })) return;
  plan.fail(
    reason,
    `Nothing could be done for ${formatDuration(limitMs)}: ${cause}.`,
    isOutOfQuota ? "configured" : "stop",
  );
}
