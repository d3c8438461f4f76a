import { startManagementCluster } from "../../sandbox/cluster-api/index.ts";
import { proxyTo } from "../access.ts";
import { workloads } from "../workloads.ts";
import { groupFindings } from "./magnum.ts";
import { type Site, type SiteContext, TIMING } from "./setup.ts";

const ADOPTED = { name: "prod-md-0", size: 3 };

export async function clusterApi({ sandbox, proxies }: SiteContext): Promise<Site> {
  const management = await startManagementCluster("v1beta2");
  const options = { deployments: [ADOPTED], workloads: workloads(), timing: TIMING };
  const { cluster, imageId, objects, provider } = await management.scenario(sandbox, options);
  const server = { service: "management", dir: management.dir, endpoint: management.endpointOf("admin") } as const;
  const { kubeconfig } = await proxyTo(proxies, server);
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
    stop: () => management.stop(),
  };
}
