/** Nodes as the members of load balancers. */
import type { Backend, BackendPort, BalancedService } from "../../hooks/ports.ts";
import { EXCLUSION_LABEL } from "../../engine/model/cluster.ts";
import { isHealthy } from "../../engine/model/pods.ts";
import { isExcludedFromBalancers } from "../../engine/model/topology.ts";
import type { PodMatch } from "../../config/schema/hook-kinds.ts";
import { edit, type Patch } from "./patch.ts";
import type { Api } from "./http/client.ts";
import { pathOf } from "./http/paths.ts";
import { trimNode } from "./transform/node.ts";
import { trimPod } from "./transform/pod.ts";
import type { RawNode, RawPod, RawService } from "./api-types.ts";

/** Marks the label as ours, and holds the value that it had, or nothing. A stored format. */
const EXCLUSION_ANNOTATION = "node-rollout/excluded";
const BALANCER_ANNOTATION = "loadbalancer.openstack.org/load-balancer-id";

export const createBackendPort = (api: Api): BackendPort => ({
  nodes: async () => (await api.list(pathOf("nodes"), backendOf)).items,
  nodesRunning: (pods) => nodesRunning(api, pods),
  service: (id) => readService(api, id),
  exclude: (node) => editNode(api, node, excluding),
  include: (node) => editNode(api, node, including),
});

const isExcluded = ({ metadata }: RawNode): boolean => isExcludedFromBalancers(metadata.labels ?? {});

const backendOf = (raw: RawNode): Backend => ({
  name: raw.metadata.name,
  addresses: trimNode(raw).addresses ?? [],
  excluded: isExcluded(raw),
});

async function nodesRunning(api: Api, { namespace, labels }: PodMatch): Promise<Set<string>> {
  const labelSelector = Object.entries(labels)
    .map((pair) => pair.join("="))
    .join(",");
  const nodeOf = (raw: RawPod): string | undefined => (isHealthy(trimPod(raw)) ? raw.spec?.nodeName : undefined);
  return new Set((await api.list(pathOf("pods", { namespace }), nodeOf, { labelSelector })).items);
}

async function readService(api: Api, id: string): Promise<BalancedService | undefined> {
  const [namespace, name] = id.split("/");
  const raw = await api.get<RawService>(pathOf("services", { namespace, name }));
  if (!raw) return undefined;
  const { type, ports = [], selector, externalTrafficPolicy } = raw.spec ?? {};
  return {
    balancerId: type === "LoadBalancer" ? raw.metadata.annotations?.[BALANCER_ANNOTATION] : undefined,
    nodePorts: ports.flatMap(({ nodePort }) => nodePort ?? []),
    localPods: externalTrafficPolicy === "Local" && selector ? { namespace, labels: selector } : undefined,
  };
}

async function editNode(api: Api, name: string, change: (node: RawNode) => Patch | undefined): Promise<void> {
  const path = pathOf("nodes", { name });
  await edit(api, path, await api.get<RawNode>(path), change);
}

const marked = (label: string | null, annotation: string | null): Patch => ({
  metadata: { labels: { [EXCLUSION_LABEL]: label }, annotations: { [EXCLUSION_ANNOTATION]: annotation } },
});

const excluding = (node: RawNode): Patch | undefined =>
  isExcluded(node) ? undefined : marked("true", node.metadata.labels?.[EXCLUSION_LABEL] ?? "");

function including({ metadata }: RawNode): Patch | undefined {
  const before = metadata.annotations?.[EXCLUSION_ANNOTATION];
  return before === undefined ? undefined : marked(before === "" ? null : before, null);
}
