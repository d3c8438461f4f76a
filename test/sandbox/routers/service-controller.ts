import type { Cluster, Node } from "../cluster/index.ts";
import { idOf, type Ref } from "../cluster/kinds.ts";
import type { Balancer, NewMember } from "./balancer.ts";
import { hasExclusionLabel, isExcluded, matchesNodeSelector, nodeSelectorOf } from "./membership.ts";
import type { Octavia } from "./octavia.ts";

const BALANCER_ANNOTATION = "loadbalancer.openstack.org/load-balancer-id";
const MONITOR_ANNOTATION = "loadbalancer.openstack.org/enable-health-monitor";
const SYNC_MS = 300;

export interface BalancedService {
  readonly balancer: Balancer;
  stop(): void;
}

function memberOf({ metadata: { name }, status }: Node, port = 0): NewMember[] {
  const address = status?.addresses?.find(({ type }) => type === "InternalIP")?.address;
  return address === undefined ? [] : [{ name, address, protocol_port: port }];
}

/**
 * Does for one LoadBalancer Service what OpenStack's cloud controller does: makes its balancer, names it in an
 * annotation, and replaces each pool's members when the nodes change. There is no health monitor unless the Service's
 * annotation asks for one.
 */
export async function balanceService(
  { api, nodes }: Pick<Cluster, "api" | "nodes">,
  octavia: Octavia,
  ref: Ref,
): Promise<BalancedService> {
  const services = await api.watch("Service");
  await Promise.all([services.catchUp(), nodes.catchUp()]);
  const service = services.get(ref);
  if (!service) throw new Error(`There is no Service ${idOf(ref)} to balance.`);
  const nodePorts = service.spec?.ports?.flatMap(({ nodePort }) => nodePort ?? []) ?? [];
  const selector = () => nodeSelectorOf(services.get(ref) ?? service);
  const membersOn = (port?: number): NewMember[] =>
    nodes
      .list()
      .filter((node) => !isExcluded(node) && matchesNodeSelector(selector(), node.metadata.labels))
      .flatMap((node) => memberOf(node, port));
  // Only these changes start a sync. So a node that gains the deletion taint, or a label that the selector asks for,
  // stays as it is until something else changes. See `shouldSyncUpdatedNode` in k8s.io/cloud-provider.
  const syncInputs = (): string =>
    JSON.stringify([
      selector(),
      nodes.list().map((node) => [node.metadata.uid, node.spec?.providerID, hasExclusionLabel(node)]),
    ]);

  let synced = syncInputs();
  const name = `kube_service_kubernetes_${ref.namespace ?? ""}_${ref.name}`;
  const monitor = service.metadata.annotations?.[MONITOR_ANNOTATION] === "true";
  const pools = nodePorts.map((port, at) => ({ name: `pool_${at}_${name}`, monitor, members: membersOn(port) }));
  const balancer = await octavia.addBalancer({ name, pools });
  await api.patch("Service", ref, { metadata: { annotations: { [BALANCER_ANNOTATION]: balancer.id } } });
  const timer = setInterval(() => {
    const inputs = syncInputs();
    if (inputs === synced) return;
    for (const [at, pool] of balancer.pools.entries()) {
      // A balancer takes one change at a time, so the other pools wait for a later turn.
      if (balancer.status !== "ACTIVE") return;
      balancer.replaceMembers(pool, membersOn(nodePorts[at]));
    }
    synced = inputs;
  }, SYNC_MS);
  return { balancer, stop: () => clearInterval(timer) };
}
