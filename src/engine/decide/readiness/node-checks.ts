/** What a new node must show before any pod is moved for its sake. */
import type { Problem } from "../../../lib/errors.ts";
import { CORDON_TAINT, type Taint } from "../../model/cluster.ts";
import { etcdNotReadyReason } from "../control-plane/etcd.ts";
import type { DaemonSetHealth, NotReadyReason } from "./daemonset-health.ts";
import type { PoolContext } from "../pool-context.ts";
import { isUp, type Server } from "../pool-members.ts";
import { updateNotReadyReason } from "../scale-up/in-place-updates.ts";
import { isNewerMinorVersion } from "../preflight/version-skew.ts";

const isStartupTaint = ({ key, effect }: Taint): boolean =>
  effect !== "PreferNoSchedule" &&
  key !== CORDON_TAINT.key &&
  (key.startsWith("node.kubernetes.io/") || key.endsWith("/uninitialized") || key.endsWith("/agent-not-ready"));

/** Why waiting for this server cannot help. */
export function fatalNodeError(
  { operation, snapshot, spec }: PoolContext,
  { member, node }: Server,
): Problem | undefined {
  const wanted = operation.target?.imageId;
  if (member.imageId !== undefined && member.imageId !== wanted && !operation.target?.inPlace) {
    const message =
      `Server ${member.name} booted image ${member.imageId}, not ${wanted ?? ""}: this Magnum driver takes its image ` +
      "from the cluster template. Upgrade the cluster to a template with the new image.";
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

export function describeDown({ member, node }: Pick<Server, "member" | "node">): string {
  if (member.status === "off") return "its server is off";
  if (member.status === "failed") return `its server has failed (${member.fault ?? "the cloud gives no reason"})`;
  if (member.status === "building") return "its server is still building";
  if (!node) return "it has not joined the cluster";
  return `it is not Ready${node.badConditions.length > 0 ? ` (${node.badConditions.join("; ")})` : ""}`;
}

function downReasonOf({ member, node }: Server): Problem["reason"] {
  if (member.status === "failed") return "ServerCreateFailed";
  if (member.status === "building") return "ServerProvisioning";
  return node || member.status === "off" ? "NodeNotReady" : "NodeNotRegistered";
}

export function notReadyReasonOf(
  pool: PoolContext,
  server: Server,
  daemons: DaemonSetHealth,
  csiDrivers: readonly string[],
): NotReadyReason | undefined {
  if (!isUp(server)) return { reason: downReasonOf(server), text: describeDown(server) };
  const { node } = server;
  const serverReason = updateNotReadyReason(pool, server) ?? etcdNotReadyReason(pool, server);
  if (serverReason) return serverReason;
  const taint = node.taints.find(isStartupTaint);
  if (taint) return { reason: "NodeNotReady", text: `it still has the taint ${taint.key}` };
  const daemon = daemons.notReadyReason(node);
  if (daemon) return daemon;
  const resource = pool.spec.rollout.waitForResources.find((name) => !node.allocatable[name]);
  if (resource) return { reason: "NodeAddonsNotReady", text: `it has no allocatable ${resource}` };
  const driver = csiDrivers.find((name) => !pool.snapshot.cluster.csiDriversOn(node.name).includes(name));
  return driver
    ? { reason: "NodeAddonsNotReady", text: `the CSI driver ${driver} has not registered on it` }
    : undefined;
}
