/** The last clock, for a pool that has nothing to do and nothing else to wait for. */
import type { DrainReport } from "./drain/drain.ts";
import type { Growth } from "./scale-up/scale-up.ts";
import type { Pool } from "./pool-context.ts";
import type { Allowance } from "./scale-up/quota.ts";
import { canShrinkByName } from "./scale-down/removal.ts";
import { isUp, nameOf } from "./pool-members.ts";
import { counted, duration, listed } from "../../lib/text.ts";

export interface Standstill {
  readonly growth: Growth;
  readonly report: DrainReport;
  readonly allowance: Allowance;
  /** Another pool is at work, and may yet free quota or room. */
  readonly othersAreBusy: boolean;
}

function causeOf({ roster, bounds, operation }: Pool, { growth, report, allowance }: Standstill): string {
  if (growth === "starved" && operation.target) {
    return `${allowance.shortage(operation.target.flavor, 1)}. Free some quota, or raise it`;
  }
  const off = roster.leaving.find(({ outdated, member }) => outdated && member.status === "off");
  if (off) return `server ${nameOf(off)} is off, so it cannot be updated in place. Start it, or delete it`;
  const changing = report.drained.find(({ group }) => group.status === "changing")?.group;
  if (changing) return `node group ${changing.name} is still changing. Check it in the cloud`;
  const stuck = report.drained.find(
    ({ group, member, outdated }) => !outdated && !canShrinkByName(group, new Set([member.id])),
  );
  if (stuck) {
    const { name, size, members } = stuck.group;
    const why =
      members.length === size
        ? "its driver cannot pick servers"
        : `it has ${members.length} servers for a size of ${size}`;
    return `node group ${name} can only go as a whole, as ${why}. Raise rollout.maxSurge, or repair the group`;
  }
  const down = [...roster.staying, ...roster.leaving].filter((server) => !isUp(server)).map(nameOf);
  if (bounds.removable === 0 && down.length > 0) {
    return `no more nodes can be spared while ${listed(down)} is not Ready. Repair it, or raise rollout.maxUnavailable`;
  }
  return (
    `${counted(roster.leaving.length, "old node")} cannot go within the pool's limits. ` +
    "Check rollout.maxSurge, maxUnavailable and maxDraining"
  );
}

export function awaitStandstill(pool: Pool, standstill: Standstill): void {
  const { plan, spec } = pool;
  const isStarved = standstill.growth === "starved";
  const limitMs = isStarved ? spec.rollout.bootTimeout : spec.rollout.drainTimeout;
  if (standstill.othersAreBusy) {
    plan.wait({ openEnded: true, describe: () => `the other pools${isStarved ? " to free quota" : ""}` });
    return;
  }
  const cause = causeOf(pool, standstill);
  const pressing = !standstill.report.drained.some(({ group }) => group.status === "changing");
  if (!plan.wait({ key: "standstill", limitMs, pressing, describe: () => `a way on: ${cause}.` })) return;
  plan.fail(`Nothing could be done for ${duration(limitMs)}: ${cause}.`, isStarved ? "configured" : "stop");
}
