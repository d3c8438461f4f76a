import { startManagementCluster } from "../../sandbox/cluster-api/index.ts";
import { nodeNameOf } from "../../sandbox/cluster/node-status.ts";
import { proxyTo } from "../access.ts";
import { workloads } from "../workloads.ts";
import { groupFindings } from "./magnum.ts";
import { type Site, type SiteContext, TIMING } from "./setup.ts";

const ADOPTED = { name: "prod-md-0", size: 3 };

const SHUTDOWN_TAINT = { key: "node.cloudprovider.kubernetes.io/shutdown", effect: "NoSchedule" };

/**
 * Cluster API does not watch a server's power, so only the cloud controller's taint shows that one is off. See MonitorNodes in
 * https://github.com/kubernetes/cloud-provider/blob/master/controllers/nodelifecycle/node_lifecycle_controller.go
 */
function reportShutdowns({ cluster, servers }: SiteContext["sandbox"]): () => void {
  return cluster.nodes.subscribe(({ metadata, spec, status }, isGone) => {
    const taints = spec?.taints ?? [];
    const isReady = status?.conditions?.some((each) => each.type === "Ready" && each.status === "True");
    const isOff = servers.list().some((server) => nodeNameOf(server) === metadata.name && server.status === "SHUTOFF");
    if (isGone || isReady || !isOff || taints.some(({ key }) => key === SHUTDOWN_TAINT.key)) return;
    const patch = {
      metadata: { resourceVersion: metadata.resourceVersion },
      spec: { taints: [...taints, SHUTDOWN_TAINT] },
    };
    // A conflict means a newer Node, which comes here again.
    void cluster.api.patch("Node", metadata, patch).catch(() => undefined);
  });
}

export async function clusterApi({ sandbox, proxies }: SiteContext): Promise<Site> {
  const management = await startManagementCluster("v1beta2");
  const options = { deployments: [ADOPTED], workloads: workloads(), timing: TIMING };
  const { cluster, imageId, objects, provider } = await management.scenario(sandbox, options);
  const server = { service: "management", dir: management.dir, endpoint: management.endpointOf("admin") } as const;
  const { kubeconfig } = await proxyTo(proxies, server);
  const stopReporting = reportShutdowns(sandbox);
  return {
    cluster,
    imageId,
    pools: { workers: { size: ADOPTED.size, adopt: ADOPTED.name, clusterApi: { version: sandbox.cluster.version } } },
    env: (isProxied) => ({
      NODE_ROLLOUT_MANAGEMENT_KUBECONFIG: isProxied ? kubeconfig : management.kubeconfigOf("admin"),
    }),
    failNextServer() {
      let faults = 1;
      provider.faultOf = () => (faults-- > 0 ? "No valid host was found." : undefined);
    },
    async findings(broken) {
      const templates = await objects.list("OpenStackMachineTemplate");
      const imageOf = (name: string) =>
        templates.find(({ metadata }) => metadata.name === name)?.spec?.template?.spec?.image?.id;
      const groups = (await objects.list("MachineDeployment"))
        .filter(({ metadata }) => !metadata.deletionTimestamp)
        .map(({ metadata: { name }, spec }) => ({ name, count: spec?.replicas ?? 0, imageId: imageOf(name) }));
      return groupFindings(groups, [ADOPTED.name], broken);
    },
    stop() {
      stopReporting();
      return management.stop();
    },
  };
}
