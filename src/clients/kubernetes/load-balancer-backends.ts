/** Reads nodes and Services for the load balancer hooks, and keeps nodes out of load balancers with a label. */
import type { BackendNode, BackendPort, LoadBalancerService } from "../../hooks/ports.ts";
import { isHealthy } from "../../engine/model/pods.ts";
import { isExcludedFromBalancers } from "../../engine/model/topology.ts";
import type { PodMatch } from "../../config/schema/hook-kinds.ts";
import { patchWithRetry, type MergePatch } from "./patch.ts";
import type { KubeClient } from "./http/client.ts";
import { pathOf } from "./http/paths.ts";
import { transformNode } from "./transform/node.ts";
import { transformPod } from "./transform/pod.ts";
import type { RawNode, RawPod } from "./api-types.ts";
import { EXCLUSION_LABEL } from "../../engine/model/well-known.ts";
import { nodeObject } from "./objects.ts";

/**
 * This annotation shows that we set the label, and holds the label's former value or an empty string. It is a stored
 * format.
 */
const EXCLUSION_ANNOTATION = "node-rollout/excluded";
const BALANCER_ANNOTATION = "loadbalancer.openstack.org/load-balancer-id";

export const createBackendPort = (api: KubeClient): BackendPort => ({
  nodes: async () => (await api.list(pathOf("nodes"), backendOf)).items,
  nodesRunning: (pods) => nodesRunning(api, pods),
  service: (id) => readService(api, id),
  exclude: (node) => updateNode(api, node, excludePatch),
  include: (node) => updateNode(api, node, includePatch),
});

const isExcluded = ({ metadata }: RawNode): boolean => isExcludedFromBalancers(metadata.labels ?? {});

const backendOf = (raw: RawNode): BackendNode => ({
  name: raw.metadata.name,
  addresses: transformNode(raw).addresses ?? [],
  excluded: isExcluded(raw),
});

async function nodesRunning(api: KubeClient, { namespace, labels }: PodMatch): Promise<Set<string>> {
  const labelSelector = Object.entries(labels)
    .map((pair) => pair.join("="))
    .join(",");
  const nodeOf = (raw: RawPod): string | undefined => (isHealthy(transformPod(raw)) ? raw.spec?.nodeName : undefined);
  return new Set((await api.list(pathOf("pods", { namespace }), nodeOf, { labelSelector })).items);
}

async function readService(api: KubeClient, id: string): Promise<LoadBalancerService | undefined> {
  const [namespace = "", name = ""] = id.split("/");
  const raw = await api.find(({ core }) => core.readNamespacedService({ namespace, name }));
  if (!raw) return undefined;
  const { type, ports = [], selector, externalTrafficPolicy } = raw.spec ?? {};
  return {
    balancerId: type === "LoadBalancer" ? raw.metadata.annotations?.[BALANCER_ANNOTATION] : undefined,
    nodePorts: ports.flatMap(({ nodePort }) => nodePort ?? []),
    localPods: externalTrafficPolicy === "Local" && selector ? { namespace, labels: selector } : undefined,
  };
}

async function updateNode(
  api: KubeClient,
  name: string,
  change: (node: RawNode) => MergePatch | undefined,
): Promise<void> {
  const object = nodeObject(api, name);
  await patchWithRetry(object, await object.read(), change);
}

const exclusionPatch = (label: string | null, annotation: string | null): MergePatch => ({
  metadata: { labels: { [EXCLUSION_LABEL]: label }, annotations: { [EXCLUSION_ANNOTATION]: annotation } },
});

const excludePatch = (node: RawNode): MergePatch | undefined =>
  isExcluded(node) ? undefined : exclusionPatch("true", node.metadata.labels?.[EXCLUSION_LABEL] ?? "");

function includePatch({ metadata }: RawNode): MergePatch | undefined {
  const before = metadata.annotations?.[EXCLUSION_ANNOTATION];
  return before === undefined ? undefined : exclusionPatch(before === "" ? null : before, null);
}
