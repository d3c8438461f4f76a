/** A cluster and its workers, in the shape of the templates of cluster-api-provider-openstack. */
import { readFileSync } from "node:fs";
import type { Cluster } from "../cluster/index.ts";
import type { Objects } from "./objects.ts";

export const CLUSTER = "prod";

export interface DeploymentOptions {
  readonly name: string;
  readonly size: number;
  /** @defaultValue `"OpenStack"` */
  readonly provider?: "OpenStack" | "Rack";
  /** The MachineDeployment's own. */
  readonly labels?: Readonly<Record<string, string>>;
  readonly annotations?: Readonly<Record<string, string>>;
  /** The kubelet's flag, such as "tier=web". */
  readonly nodeLabels?: string;
  readonly taints?: readonly object[];
}

function machineSpec({ version }: Objects, imageId: string, provider = "OpenStack"): object {
  if (provider === "Rack") return { os: { image: imageId }, row: 1 };
  const flavor = version === "v1beta2" ? { filter: { name: "m1.large" } } : "m1.large";
  return { image: { id: imageId }, flavor, sshKeyName: "ops" };
}

/** There is no control plane provider. A cluster without one is initialized once a control plane Machine has a Node. */
export async function createCluster(objects: Objects, workload: Cluster, imageId: string): Promise<void> {
  const { api, namespace, version } = objects;
  await api.create({
    kind: "Secret",
    metadata: { namespace, name: `${CLUSTER}-kubeconfig`, labels: { "cluster.x-k8s.io/cluster-name": CLUSTER } },
    type: "cluster.x-k8s.io/secret",
    stringData: { value: readFileSync(workload.kubeconfigOf("admin"), "utf8") },
  });
  const { hostname: host, port } = new URL(workload.endpointOf("admin").url);
  const controlPlaneEndpoint = { host, port: Number(port) };
  await objects.create("OpenStackCluster", { metadata: { name: CLUSTER }, spec: { controlPlaneEndpoint } });
  const provisioned = version === "v1beta2" ? { initialization: { provisioned: true } } : { ready: true };
  await objects.patchStatus("OpenStackCluster", CLUSTER, provisioned);
  const infrastructureRef = objects.reference("OpenStackCluster", CLUSTER);
  await objects.create("Cluster", { metadata: { name: CLUSTER }, spec: { infrastructureRef } });
  const name = `${CLUSTER}-control-plane`;
  const labels = { "cluster.x-k8s.io/cluster-name": CLUSTER, "cluster.x-k8s.io/control-plane": "" };
  await objects.create("OpenStackMachine", { metadata: { name, labels }, spec: machineSpec(objects, imageId) });
  await objects.create("Machine", {
    metadata: { name, labels },
    spec: {
      clusterName: CLUSTER,
      version: workload.version,
      bootstrap: { dataSecretName: "join" },
      infrastructureRef: objects.reference("OpenStackMachine", name),
    },
  });
}

export async function createDeployment(
  objects: Objects,
  { name, size, provider = "OpenStack", labels, annotations, nodeLabels, taints }: DeploymentOptions,
  { imageId, version }: { imageId: string; version: string },
): Promise<void> {
  const flags = { "cloud-provider": "external", ...(nodeLabels && { "node-labels": nodeLabels }) };
  const kubeletExtraArgs =
    objects.version === "v1beta2" ? Object.entries(flags).map(([flag, value]) => ({ name: flag, value })) : flags;
  const joinConfiguration = { nodeRegistration: { name: "{{ local_hostname }}", kubeletExtraArgs, taints } };
  const template = (spec: object) => ({ metadata: { name, labels }, spec: { template: { spec } } });
  await objects.create("KubeadmConfigTemplate", template({ joinConfiguration }));
  await objects.create(`${provider}MachineTemplate`, template(machineSpec(objects, imageId, provider)));
  const spec = {
    clusterName: CLUSTER,
    version,
    failureDomain: "nova",
    bootstrap: { configRef: objects.reference("KubeadmConfigTemplate", name) },
    infrastructureRef: objects.reference(`${provider}MachineTemplate`, name),
  };
  await objects.create("MachineDeployment", {
    metadata: { name, labels, annotations },
    spec: { clusterName: CLUSTER, replicas: size, selector: {}, template: { spec } },
  });
}

/** Has a Machine replaced once its Node has not been Ready for so long. */
export async function createHealthCheck(objects: Objects, deployment: string, seconds: number): Promise<void> {
  const conditions = (timeout: object) => ["False", "Unknown"].map((status) => ({ type: "Ready", status, ...timeout }));
  const checks =
    objects.version === "v1beta2"
      ? { checks: { unhealthyNodeConditions: conditions({ timeoutSeconds: seconds }) } }
      : { unhealthyConditions: conditions({ timeout: `${seconds}s` }) };
  const selector = { matchLabels: { "cluster.x-k8s.io/deployment-name": deployment } };
  await objects.create("MachineHealthCheck", {
    metadata: { name: deployment },
    spec: { clusterName: CLUSTER, selector, ...checks },
  });
}
