/** Finds what the cloud or the cluster's version rules out, before anything changes. */
import { traitsOf, asApplyGoal, templateOf } from "../../goal.ts";
import type { FieldError } from "../../../lib/errors.ts";
import type { GroupTemplate } from "../../journal.ts";
import { cloudForPool, type CloudView } from "../../model/cloud.ts";
import { describeImage } from "../../model/template-image.ts";
import { keepsDisks } from "../../model/in-place.ts";
import type { PoolContext } from "../pool-context.ts";
import { quotaErrors, type ServersNeeded } from "./quota-checks.ts";
import { areAllMembersKnown } from "../scale-down/removal.ts";
import { isIndividuallyRemovable, isUp } from "../pool-members.ts";
import { checkVersionSkew } from "./version-checks.ts";
import { pluralize, asSentence } from "../../../lib/text.ts";
import { driverRulesOf } from "../../model/driver-rules.ts";

const cloudFor = ({ snapshot, name }: PoolContext): CloudView => cloudForPool(snapshot.cloud, name);

function forcedImageErrors(pool: PoolContext, target: GroupTemplate): FieldError[] {
  const { forcedImageId } = cloudFor(pool);
  if (forcedImageId === undefined || forcedImageId === target.imageId || target.inPlace) return [];
  const message =
    `is ${describeImage(target)}, but this driver takes its image from the cluster template, so new servers would ` +
    `boot ${forcedImageId}. ${driverRulesOf(pool.plan.state.goal).forcedImageRemedy}`;
  return [{ path: "image", message, reason: "UnsupportedByDriver" }];
}

/** Returns how many new servers must exist before the first old one can go. If none goes, that is all of them. */
function serversNeeded(pool: PoolContext): ServersNeeded {
  const { membership, bounds } = pool;
  if (membership.leaving.length === 0) return { count: bounds.unrequested, why: "" };
  const whole = membership.leaving.find(
    (server) => !isIndividuallyRemovable(server) || (!server.outdated && !areAllMembersKnown(server.group)),
  )?.group;
  if (!membership.target && !cloudFor(pool).defaults.can.resize) {
    return { count: bounds.unrequested, why: "this cluster's node groups cannot be resized" };
  }
  const down = membership.leaving.some((server) => !isUp(server));
  if (!whole) return { count: down || bounds.removable > 0 ? 0 : 1, why: "" };
  const why = whole.can.removeByName
    ? `node group ${whole.name} has ${whole.members.length} servers for a size of ${whole.size}, so it can only go as a whole`
    : `this driver cannot remove chosen servers from node group ${whole.name}, so it can only go as a whole`;
  return { count: bounds.unrequested, why };
}

function surgeErrors(pool: PoolContext, target: GroupTemplate, others: readonly PoolContext[]): FieldError[] {
  const { count, why } = serversNeeded(pool);
  if (why && count > pool.bounds.headroom) {
    return [
      {
        path: "rollout.maxSurge",
        message: `is too low: ${why}, and ${pluralize(count, "server")} must boot first. Set it to 100%.`,
        reason: "UnsupportedByDriver",
      },
    ];
  }
  return quotaErrors(pool, target, others, { count, why });
}

/**
 * A pool may leave a generation that cannot boot, which is often why it is replaced, but may not ask it for more
 * servers.
 */
function checkTemplateBoots(
  { plan, journal, hasNewTemplate, membership, bounds }: PoolContext,
  target: GroupTemplate,
): FieldError[] {
  const { rollbackBlockedReason: cannotBootReason, bootErrors = [] } = asApplyGoal(plan.state.goal) ?? {};
  // A restart needs no image.
  const restarted = keepsDisks(target) ? membership.leaving.filter(({ outdated }) => outdated).length : 0;
  if (bounds.unrequested <= restarted) return [];
  if (bootErrors.length > 0 && target.hash === templateOf(plan.state.goal)?.hash) return [...bootErrors];
  if (cannotBootReason === undefined) return [];
  if (hasNewTemplate && membership.leaving.length > 0) {
    plan.warn(
      "RollbackUnavailable",
      `There is no way back once an old server has been removed or rebuilt, as ${cannotBootReason}. ` +
        "A failure after that stops the rollout, and keeps the servers that the pool has by then.",
    );
  }
  if (target.hash !== journal.settled?.hash) return [];
  const message = `needs servers for node group ${target.group}, but ${cannotBootReason}. Give an image and a flavor that boot.`;
  return [{ path: "image", message, reason: "ImageOrFlavorUnavailable" }];
}

export function undeletableGroupErrors({ membership, plan }: PoolContext): FieldError[] {
  if (!traitsOf(plan.state.goal).managesServers) return [];
  return membership.groups
    .filter((group) => !group.can.reachZero && !group.can.delete)
    .filter(
      (group) => membership.leaving.filter((server) => server.group === group).length === group.size && group.size > 0,
    )
    .map(({ name, resizeBlockedReason = "the cluster is autoscaled or the cloud's API is too old" }) => ({
      path: "",
      message:
        `node group ${name} can be neither deleted nor resized to 0 here, as ${resizeBlockedReason}. ` +
        "Let it go with onDelete: retain, and use a pool that adopts no default group.",
      reason: "UnsupportedByDriver",
    }));
}

export function checkCloud(pool: PoolContext, others: readonly PoolContext[], isFresh: boolean): FieldError[] {
  const { operation, bounds } = pool;
  const { target } = operation;
  const { unavailable, defaults } = cloudFor(pool);
  if (target?.range?.min === 0 && !defaults.can.reachZero) {
    return [
      {
        path: "minSize",
        message: "cannot be 0, as this cluster's node groups cannot be empty. Give at least 1.",
        reason: "UnsupportedByDriver",
      },
    ];
  }
  if (!operation.changesServers) return [];
  if (unavailable !== undefined) {
    return [
      {
        path: "cluster",
        message: `${asSentence(unavailable)} Wait until that is over.`,
        reason: "CloudOperationPending",
        next: "rerun",
      },
    ];
  }
  if (defaults.blocker) return [defaults.blocker];
  const boots = target && bounds.unrequested > 0;
  return [
    ...(boots
      ? [...checkTemplateBoots(pool, target), ...forcedImageErrors(pool, target), ...checkVersionSkew(pool, target)]
      : []),
    ...(boots && isFresh ? surgeErrors(pool, target, others) : []),
    ...undeletableGroupErrors(pool),
  ];
}
