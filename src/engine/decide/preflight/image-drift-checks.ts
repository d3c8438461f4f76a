import type { FieldError } from "../../../lib/errors.ts";
import { templateOf } from "../../goal.ts";
import { driverRulesOf } from "../../model/driver-rules.ts";
import { describeImageDrift, runningImageOf } from "../../model/image-drift.ts";
import type { PoolContext } from "../pool-context.ts";

/**
 * A config that still names the image from before an upgrade may keep or shrink its pool. It may boot no server, since
 * that would undo the upgrade, or give the group a server of another image than the config's.
 */
export function checkImageDrift({ snapshot, journal, plan, operation, bounds, membership }: PoolContext): FieldError[] {
  const { goal } = plan.state;
  const { settled } = journal;
  if (!settled || templateOf(goal)?.imageId !== settled.imageId) return [];
  const drift = describeImageDrift(journal, snapshot.cloud, driverRulesOf(goal));
  const group = snapshot.cloud.groups.get(settled.group);
  if (drift === undefined || !group) return [];
  const needsServers =
    bounds.unrequested + operation.holes > 0 || membership.staying.some(({ established }) => !established);
  // A few stray servers are no upgrade while the group still boots the applied image.
  const hasMoved = (runningImageOf(group) ?? group.imageId) !== settled.imageId;
  if (needsServers && hasMoved)
    return [{ path: "image", message: `is out of date. ${drift}`, reason: "DriftDetected" }];
  plan.warn("DriftDetected", drift);
  return [];
}
