import { type Cluster, isReady, type Node } from "../cluster/index.ts";
import type { Ref } from "../cluster/kinds.ts";
import type { Balancer, NewMember } from "./balancer.ts";
import type { Octavia } from "./octavia.ts";

const EXCLUSION_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers";
const BALANCER_ANNOTATION = "loadbalancer.openstack.org/load-balancer-id";
const SYNC_MS = 300;

export interface BalancedService {
  readonly balancer: Balancer;
  stop(): void;
}

/** A cordon makes no difference. */
const isCandidate = (node: Node): boolean =>
  isReady(node) && (node.metadata.labels?.[EXCLUSION_LABEL] ?? "false") === "false";

/**
 * Does for one LoadBalancer Service what OpenStack's cloud controller does: makes its balancer, names it in an
 * annotation, and every so often replaces each pool's members with the nodes that are not excluded.
 */
export async function balanceService({ api, nodes }: Cluster, octavia: Octavia, ref: Ref): Promise<BalancedService> {
  const nodePorts = (await api.get("Service", ref))?.spec?.ports?.flatMap(({ nodePort }) => nodePort ?? []) ?? [];
  const membersOn = (port = 0): NewMember[] =>
    nodes
      .list()
      .filter(isCandidate)
      .flatMap(({ metadata: { name }, status }) => {
        const address = status?.addresses?.find(({ type }) => type === "InternalIP")?.address;
        return address === undefined ? [] : [{ name, address, protocol_port: port }];
      });
  const name = `kube_service_kubernetes_${ref.namespace ?? ""}_${ref.name}`;
  const pools = nodePorts.map((port, at) => ({ name: `pool_${at}_${name}`, monitor: true, members: membersOn(port) }));
  const balancer = await octavia.addBalancer({ name, pools });
  await api.patch("Service", ref, { metadata: { annotations: { [BALANCER_ANNOTATION]: balancer.id } } });
  const timer = setInterval(() => {
    for (const [at, pool] of balancer.pools.entries()) {
      if (balancer.status === "ACTIVE") balancer.replaceMembers(pool, membersOn(nodePorts[at]));
    }
  }, SYNC_MS);
  return { balancer, stop: () => clearInterval(timer) };
}
