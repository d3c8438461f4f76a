/** What a new node must show before any pod is moved for its sake. */
import { expectedDaemons } from "../landing/daemons.ts";
import type { Node, Pod, Taint } from "../model/cluster.ts";
import { isHealthy, podId } from "../model/pods.ts";
import type { Pool } from "./pool.ts";
import { isUp, type Server } from "./roster.ts";
import { isNewer } from "./versions.ts";

export interface Doubt {
  /** Completes "the node is not proven, as…". */
  readonly text: string;
  readonly pod?: Pod | undefined;
}

export const isStartupTaint = ({ key, effect }: Taint): boolean =>
  effect !== "PreferNoSchedule" &&
  key !== "node.kubernetes.io/unschedulable" &&
  (key.startsWith("node.kubernetes.io/") || key.endsWith("/uninitialized") || key.endsWith("/agent-not-ready"));

/** Why waiting for this server cannot help. */
export function disproof({ operation, snapshot }: Pool, { member, node }: Server): string | undefined {
  const wanted = operation.target?.imageId;
  if (member.imageId !== undefined && member.imageId !== wanted) {
    return (
      `Server ${member.name} booted image ${member.imageId}, not ${wanted ?? ""}: this Magnum driver takes its image ` +
      "from the cluster template. Upgrade the cluster to a template with the new image."
    );
  }
  if (!node || !isNewer(node.kubeletVersion, snapshot.apiVersion)) return undefined;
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

function daemonDoubt({ snapshot: { cluster }, operation }: Pool, node: Node): Doubt | undefined {
  const pods = [...cluster.loadOf(node.name).nodeBound];
  for (const { id } of expectedDaemons(cluster, node)) {
    const own = pods.filter(({ owner }) => owner?.id === id);
    if (own.some(isHealthy) || id in operation.degraded) continue;
    const [pod] = own;
    if (!pod) return { text: `${id} has no pod on it` };
    return { text: `pod ${podId(pod)} of ${id} is not Ready${pod.trouble ? ` (${pod.trouble})` : ""}`, pod };
  }
  return undefined;
}

export function describeDown({ member, node }: Pick<Server, "member" | "node">): string {
  if (member.status === "off") return "its server is off";
  if (member.status === "failed") return `its server has failed (${member.fault ?? "the cloud gives no reason"})`;
  if (!node) return member.status === "building" ? "its server is still building" : "it has not joined the cluster";
  return `it is not Ready${node.troubles.length > 0 ? ` (${node.troubles.join("; ")})` : ""}`;
}

export function doubtAbout(pool: Pool, server: Server, drivers: readonly string[]): Doubt | undefined {
  if (!isUp(server)) return { text: describeDown(server) };
  const { node } = server;
  const taint = node.taints.find(isStartupTaint);
  if (taint) return { text: `it still has the taint ${taint.key}` };
  const daemon = daemonDoubt(pool, node);
  if (daemon) return daemon;
  const resource = pool.spec.rollout.waitForResources.find((name) => !node.allocatable[name]);
  if (resource) return { text: `it has no allocatable ${resource}` };
  const driver = drivers.find((name) => !pool.snapshot.cluster.driversOn(node.name).includes(name));
  return driver ? { text: `the CSI driver ${driver} has not registered on it` } : undefined;
}
