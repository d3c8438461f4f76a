/** What a new node must show before any pod is moved for its sake. */
import { CORDON_TAINT, type Taint } from "../../model/cluster.ts";
import { etcdDoubtAbout } from "../control-plane/etcd.ts";
import type { DaemonHealth, Doubt } from "./daemonset-health.ts";
import type { Pool } from "../pool-context.ts";
import { isUp, type Server } from "../pool-members.ts";
import { updateDoubtAbout } from "../scale-up/in-place-updates.ts";
import { isNewer } from "../preflight/version-skew.ts";

const isStartupTaint = ({ key, effect }: Taint): boolean =>
  effect !== "PreferNoSchedule" &&
  key !== CORDON_TAINT.key &&
  (key.startsWith("node.kubernetes.io/") || key.endsWith("/uninitialized") || key.endsWith("/agent-not-ready"));

/** Why waiting for this server cannot help. */
export function disproof({ operation, snapshot, spec }: Pool, { member, node }: Server): string | undefined {
  const wanted = operation.target?.imageId;
  if (member.imageId !== undefined && member.imageId !== wanted && !operation.target?.inPlace) {
    return (
      `Server ${member.name} booted image ${member.imageId}, not ${wanted ?? ""}: this Magnum driver takes its image ` +
      "from the cluster template. Upgrade the cluster to a template with the new image."
    );
  }
  if (!node || spec.controlPlane || !isNewer(node.kubeletVersion, snapshot.apiVersion)) return undefined;
  return (
    `Node ${node.name} runs kubelet ${node.kubeletVersion}, which is newer than the API server's ` +
    `${snapshot.apiVersion}. Upgrade the control plane first.`
  );
}

/** The CSI drivers that every working old node has. */
export function requiredDrivers({ roster, snapshot }: Pool): readonly string[] {
  const lists = roster.leaving
    .filter(isUp)
    .flatMap(({ established, node }) => (established ? [snapshot.cluster.driversOn(node.name)] : []));
  return (lists[0] ?? []).filter((driver) => lists.every((list) => list.includes(driver)));
}

export function describeDown({ member, node }: Pick<Server, "member" | "node">): string {
  if (member.status === "off") return "its server is off";
  if (member.status === "failed") return `its server has failed (${member.fault ?? "the cloud gives no reason"})`;
  if (member.status === "building") return "its server is still building";
  if (!node) return "it has not joined the cluster";
  return `it is not Ready${node.troubles.length > 0 ? ` (${node.troubles.join("; ")})` : ""}`;
}

export function doubtAbout(
  pool: Pool,
  server: Server,
  daemons: DaemonHealth,
  drivers: readonly string[],
): Doubt | undefined {
  if (!isUp(server)) return { text: describeDown(server) };
  const { node } = server;
  const machine = updateDoubtAbout(pool, server) ?? etcdDoubtAbout(pool, server);
  if (machine) return machine;
  const taint = node.taints.find(isStartupTaint);
  if (taint) return { text: `it still has the taint ${taint.key}` };
  const daemon = daemons.beforeProof(node);
  if (daemon) return daemon;
  const resource = pool.spec.rollout.waitForResources.find((name) => !node.allocatable[name]);
  if (resource) return { text: `it has no allocatable ${resource}` };
  const driver = drivers.find((name) => !pool.snapshot.cluster.driversOn(node.name).includes(name));
  return driver ? { text: `the CSI driver ${driver} has not registered on it` } : undefined;
}
