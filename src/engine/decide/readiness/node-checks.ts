/** What a new node must show before any pod is moved for its sake. */
import { checkStartupTaints, downCheckOf, type NotReadyReason } from "../../model/node-readiness.ts";
import { driverRulesOf } from "../../model/driver-rules.ts";
import { isSameTaint } from "../../model/node-state.ts";
import { etcdNotReadyReason } from "../control-plane/etcd.ts";
import type { DaemonSetHealth } from "./daemonset-health.ts";
import { nodeMetadataOf } from "./node-metadata.ts";
import type { PoolContext } from "../pool-context.ts";
import { isUp, type Server } from "../pool-members.ts";
import { updateNotReadyReason } from "../scale-up/in-place-updates.ts";
import { isNewerMinorVersion } from "../preflight/version-skew.ts";
import type { Problem } from "../../../lib/errors.ts";
import { describeImage } from "../../model/template-image.ts";
import type { Pod } from "../../model/cluster.ts";
import { podId } from "../../model/pods.ts";

const POD_STATUS_TIMEOUT_MS = 15_000;

/** Returns an error if no amount of waiting can make this server usable. */
export function fatalNodeError(
  { operation, snapshot, spec, plan }: PoolContext,
  { member, node }: Server,
): Problem | undefined {
  const wanted = operation.target?.imageId;
  if (member.imageId !== undefined && member.imageId !== wanted && !operation.target?.inPlace) {
    const message =
      `Server ${member.name} booted image ${member.imageId}, not ${operation.target ? describeImage(operation.target) : ""}: this driver takes its image ` +
      `from the cluster template. ${driverRulesOf(plan.state.goal).forcedImageRemedy}`;
    return { reason: "UnsupportedByDriver", message };
  }
  if (!node || spec.controlPlane || !isNewerMinorVersion(node.kubeletVersion, snapshot.apiVersion)) return undefined;
  const message =
    `Node ${node.name} runs kubelet ${node.kubeletVersion}, which is newer than the API server's ` +
    `${snapshot.apiVersion}. Upgrade the control plane first.`;
  return { reason: "KubeletVersionSkew", message };
}

/** The CSI drivers that every working old node has. */
export function requiredCsiDrivers({ membership, snapshot }: PoolContext): readonly string[] {
  const lists = membership.leaving
    .filter(isUp)
    .flatMap(({ established, node }) => (established ? [snapshot.cluster.csiDriversOn(node.name)] : []));
  return (lists[0] ?? []).filter((driver) => lists.every((list) => list.includes(driver)));
}

/**
 * Pods read Ready throughout a quick restart, and the kubelet reports on its Node before it does on them. The wait has a
 * limit because their times come from the node's clock.
 */
function staleStatusReason(
  { plan, spec }: PoolContext,
  { update, member, load, nodeState }: Server,
): NotReadyReason | undefined {
  const isStale = ({ ready, readyChangedAt }: Pod): boolean => ready && readyChangedAt < (nodeState?.since ?? 0);
  const stale = update && load.nodeBound.values().find(isStale);
  const limitMs = Math.min(POD_STATUS_TIMEOUT_MS, spec.rollout.bootTimeout / 8);
  if (!stale || plan.runTimer(`pod status ${member.id}`, limitMs)) return undefined;
  return { reason: "NodeAddonsNotReady", text: `pod ${podId(stale)} has not reported since the restart` };
}

export function notReadyReasonOf(
  pool: PoolContext,
  server: Server,
  daemons: DaemonSetHealth,
  csiDrivers: readonly string[],
): NotReadyReason | undefined {
  if (!isUp(server)) return downCheckOf(server);
  const { node } = server;
  const serverReason = updateNotReadyReason(pool, server) ?? etcdNotReadyReason(pool, server);
  if (serverReason) return serverReason;
  // A taint that the config sets is meant to last, whatever its key.
  const configured = nodeMetadataOf(pool).taints;
  const taint = checkStartupTaints({
    taints: node.taints.filter((own) => !configured.some((other) => isSameTaint(own, other))),
  });
  if (taint) return taint;
  const daemon = daemons.notReadyReason(node) ?? staleStatusReason(pool, server);
  if (daemon) return daemon;
  const resource = pool.spec.rollout.waitForResources.find((name) => !node.allocatable[name]);
  if (resource) return { reason: "NodeAddonsNotReady", text: `it has no allocatable ${resource}` };
  const driver = csiDrivers.find((name) => !pool.snapshot.cluster.csiDriversOn(node.name).includes(name));
  return driver
    ? { reason: "NodeAddonsNotReady", text: `the CSI driver ${driver} has not registered on it` }
    : undefined;
}
