/**
 * Finds a Cluster, and checks that the two kubeconfigs belong together. With the wrong workload cluster every server
 * would look empty, and with the wrong management cluster it would look deleted.
 */
import type { ManagementClient } from "../../clients/cluster-api/index.ts";
import { CLUSTER, type RawCluster } from "../../clients/cluster-api/objects.ts";
import type { ObjectRef } from "../../clients/kubernetes/objects.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { clusterApiClusterOf } from "../../engine/model/well-known.ts";
import { ConfigError } from "../../lib/errors.ts";
import type { Cluster } from "../plugin.ts";
import { DRIVER_NAME } from "./marks.ts";
import type { ClusterObjects } from "./reader.ts";

const REFERENCE = /^(?:([a-z0-9][-a-z0-9]*)\/)?([a-z0-9][-a-z0-9.]*)(?:@(.*))?$/;

/** A name without a namespace is in that of the kubeconfig's context, as it is for kubectl. */
export function parseReference(
  client: ManagementClient,
  reference: string,
): ObjectRef & { endpoint: string | undefined } {
  const [, namespace = client.defaultNamespace, name, endpoint] = REFERENCE.exec(reference) ?? [];
  if (name !== undefined) return { namespace, name, endpoint };
  const message = `cannot be "${reference}". Give the namespace and the name of a Cluster, such as default/prod.`;
  throw new ConfigError([{ path: "cluster", message }]);
}

/** The id has the control plane's address, which stays when `clusterctl move` gives the Cluster another uid. */
export async function findCluster(client: ManagementClient, reference: string): Promise<Cluster | undefined> {
  const { namespace, name, endpoint: wanted } = parseReference(client, reference);
  const found = await client.object<RawCluster>(CLUSTER, namespace, name).read();
  const { host = "", port = "" } = found?.spec.controlPlaneEndpoint ?? {};
  const endpoint = `${host}:${port}`;
  if (!found || endpoint !== (wanted ?? endpoint)) return undefined;
  return { uuid: `${namespace}/${name}@${endpoint}`, name: `${namespace}/${name}`, driver: DRIVER_NAME };
}

/** The Cluster that these Nodes say they belong to, as `namespace/name`. */
export const clusterOfNodes = (nodes: readonly Node[]): string | undefined =>
  nodes.map(clusterApiClusterOf).find(Boolean);

export function missingClusterError(client: ManagementClient, reference: string, nodes: readonly Node[]): ConfigError {
  const { namespace, name } = parseReference(client, reference);
  const [wanted, actual] = [`${namespace}/${name}`, clusterOfNodes(nodes)];
  const missing = `the management cluster at ${client.server} has no Cluster ${wanted}`;
  if (actual === wanted) {
    const message = `${missing} with these nodes, which still run. Give the kubeconfig of the cluster that manages them now.`;
    return new ConfigError([{ path: "managementKubeconfig", message, reason: "ClusterMismatch" }]);
  }
  const advice = actual
    ? `The nodes of the kubeconfig belong to ${actual}.`
    : 'Choose one from "kubectl get clusters -A".';
  return new ConfigError([{ path: "cluster", message: `${missing}. ${advice}`, reason: "UnresolvedReference" }]);
}

export function assertSameCluster({ cluster, machines }: ClusterObjects, nodes: readonly Node[], server: string): void {
  const providerIds = new Set(machines.map(({ raw }) => raw.spec.providerID));
  if (nodes.some(({ providerId }) => providerId !== undefined && providerIds.has(providerId))) return;
  if (!machines.some(({ raw }) => raw.status?.nodeRef) && clusterOfNodes(nodes) === undefined) return;
  const message =
    `none of its nodes is a Machine of Cluster ${cluster.metadata.name} in the management cluster at ${server}. ` +
    "Check this kubeconfig, managementKubeconfig and cluster.";
  throw new ConfigError([{ path: "kubeconfig", message, reason: "ClusterMismatch" }]);
}

/** A role is granted for one namespace, so a mistyped one gives a 403 instead of a 404. */
export function forbiddenClusterError(
  client: ManagementClient,
  reference: string,
  nodes: readonly Node[],
): ConfigError {
  const { namespace, name } = parseReference(client, reference);
  const [wanted, actual] = [`${namespace}/${name}`, clusterOfNodes(nodes)];
  const hint = actual === undefined || actual === wanted ? "" : ` The nodes of the kubeconfig belong to ${actual}.`;
  const message =
    `its user may not read Cluster ${wanted}.${hint} Check cluster, or grant the rights that ` +
    "docs/guides/cluster-api.md lists.";
  return new ConfigError([{ path: "managementKubeconfig", message, reason: "KubernetesForbidden" }]);
}
