/** What the cloud or the cluster's version rules out, found before anything changes. */
import type { ConfigFault } from "../../../lib/errors.ts";
import { mergeMagnumLabels } from "../../model/generation.ts";
import type { PlacedShape } from "../../journal.ts";
import type { CloudView } from "../../model/cloud.ts";
import { controlPlaneAhead } from "../control-plane/ordering.ts";
import type { Pool } from "../pool-context.ts";
import { Allowance } from "../scale-up/quota.ts";
import { isAccountedFor } from "../scale-down/removal.ts";
import { goesAlone, isUp } from "../pool-members.ts";
import { isNewer } from "./version-skew.ts";
import { counted, sentence } from "../../../lib/text.ts";

/** The cloud as this pool's driver shows it. */
const cloudFor = ({ snapshot: { cloud }, name }: Pool): CloudView => ({ ...cloud, ...cloud.forPool?.get(name) });

function imageFaults(pool: Pool, target: PlacedShape): ConfigFault[] {
  const { snapshot, plan, journal, onTrial, spec } = pool;
  const [cloud, { apiVersion }] = [cloudFor(pool), snapshot];
  const faults: ConfigFault[] = [];
  if (cloud.forcedImageId !== undefined && cloud.forcedImageId !== target.imageId && !target.inPlace) {
    const message =
      `is ${target.imageId}, but this Magnum driver takes its image from the cluster template, so new servers would ` +
      `boot ${cloud.forcedImageId}. Upgrade the cluster to a template with the new image.`;
    faults.push({ path: "image", message });
  }
  const versions = [
    ["image", plan.mission.goal.imageKubernetesVersion],
    ["magnumLabels.kube_tag", mergeMagnumLabels(journal.inherited.labels, target.magnumLabels).kube_tag],
  ] as const;
  // A control plane brings the API server's next version with it.
  const followsApiServer = onTrial && !spec.controlPlane && !controlPlaneAhead(pool);
  for (const [path, version = ""] of followsApiServer ? versions : []) {
    if (!isNewer(version, apiVersion)) continue;
    const message = `brings kubelet ${version}, which is newer than the API server's ${apiVersion}. Upgrade the control plane first.`;
    faults.push({ path, message });
  }
  return faults;
}

/** How many new servers must exist before the first old one can go, or in all if none does. */
function serversNeeded(pool: Pool): { count: number; why: string } {
  const { roster, bounds } = pool;
  if (roster.leaving.length === 0) return { count: bounds.unordered, why: "" };
  const whole = roster.leaving.find(
    (server) => !goesAlone(server) || (!server.outdated && !isAccountedFor(server.group)),
  )?.group;
  if (!roster.target && !cloudFor(pool).defaults.can.resize) {
    return { count: bounds.unordered, why: "this cluster's node groups cannot be resized" };
  }
  const down = roster.leaving.some((server) => !isUp(server));
  if (!whole) return { count: down || bounds.removable > 0 ? 0 : 1, why: "" };
  const why = whole.can.removeByName
    ? `node group ${whole.name} has ${whole.members.length} servers for a size of ${whole.size}, so it can only go as a whole`
    : `this Magnum driver cannot remove chosen servers from node group ${whole.name}, so it can only go as a whole`;
  return { count: bounds.unordered, why };
}

function surgeFaults(pool: Pool, target: PlacedShape, others: readonly Pool[]): ConfigFault[] {
  const { count, why } = serversNeeded(pool);
  if (why && count > pool.bounds.headroom) {
    return [
      {
        path: "rollout.maxSurge",
        message: `is too low: ${why}, and ${counted(count, "server")} must boot first. Set it to 100%.`,
      },
    ];
  }
  const allowance = new Allowance(pool.snapshot.cloud.quota, []);
  const growth = Math.max(0, pool.bounds.unordered - pool.roster.leaving.length);
  const needed = why ? count : Math.min(pool.bounds.unordered, count + growth);
  for (const { operation, roster, bounds } of others) {
    // Another pool's surge is only borrowed.
    const servers = roster.staying.length + roster.leaving.length + roster.departing.length;
    allowance.take(operation.target?.flavor ?? target.flavor, Math.min(0, bounds.size - servers));
  }
  if (allowance.serversOf(target.flavor) >= needed) return [];
  const isRoll = pool.roster.leaving.length > 0 && growth === 0;
  const advice =
    isRoll && !why ? "Raise the quota, or set rollout.maxUnavailable to 1." : "Raise the quota, or lower the size.";
  const message = `${allowance.shortage(target.flavor, needed)}${why ? `, and ${why}` : ""}. ${advice}`;
  return [{ path: isRoll ? "rollout.maxSurge" : "size", message }];
}

/** A generation that cannot boot may be left, which is often why it is being replaced, but not filled again. */
function retiredFaults({ plan, journal, onTrial, roster, bounds }: Pool, target: PlacedShape): ConfigFault[] {
  const obstacle = plan.mission.goal.cannotBootSettled;
  // An update hook needs no image.
  const hooked = target.inPlace?.method === "hook" ? roster.leaving.filter(({ outdated }) => outdated).length : 0;
  if (obstacle === undefined || bounds.unordered <= hooked) return [];
  if (onTrial && roster.leaving.length > 0) {
    plan.warn(
      `There is no way back once an old server has been removed or rebuilt, as ${obstacle}. ` +
        "A failure after that stops the rollout, and keeps the servers that the pool has by then.",
    );
  }
  if (target.hash !== journal.settled?.hash) return [];
  const message = `needs servers for node group ${target.group}, but ${obstacle}. Give an image and a flavor that boot.`;
  return [{ path: "image", message }];
}

function exitFaults({ roster, plan }: Pool): ConfigFault[] {
  if (plan.mission.goal.drainOnly) return [];
  return roster.groups
    .filter((group) => !group.can.reachZero && !group.can.delete)
    .filter(
      (group) => roster.leaving.filter((server) => server.group === group).length === group.size && group.size > 0,
    )
    .map(({ name }) => ({
      path: "",
      message:
        `node group ${name} can be neither deleted nor resized to 0 here, as the cluster is autoscaled or Magnum's API is ` +
        "older than 1.10. Let it go with onDelete: retain, and use a pool that adopts no default group.",
    }));
}

export function cloudFaults(pool: Pool, others: readonly Pool[], isFresh: boolean): ConfigFault[] {
  const { operation, bounds } = pool;
  const { target } = operation;
  const { unavailable } = cloudFor(pool);
  if (target?.range?.min === 0 && !cloudFor(pool).defaults.can.reachZero) {
    return [
      { path: "minSize", message: "cannot be 0, as this cluster's node groups cannot be empty. Give at least 1." },
    ];
  }
  if (!operation.changesServers) return [];
  if (unavailable !== undefined) {
    return [
      { path: "cluster", message: `${sentence(unavailable)} Wait until that is over, and run "pulumi up" again.` },
    ];
  }
  const boots = target && bounds.unordered > 0;
  return [
    ...(boots ? [...retiredFaults(pool, target), ...imageFaults(pool, target)] : []),
    ...(boots && isFresh ? surgeFaults(pool, target, others) : []),
    ...exitFaults(pool),
  ];
}
