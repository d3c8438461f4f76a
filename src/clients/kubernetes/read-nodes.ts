import type { FreshNodeRead } from "../../engine/ports.ts";
import type { KubeClient } from "./http/client.ts";
import { pathOf } from "./http/paths.ts";
import { transformNode } from "./transform/node.ts";
import { transformPod } from "./transform/pod.ts";
import { transformAttachment } from "./transform/storage.ts";
import type { RawNode, RawPod } from "./api-types.ts";

/** A consistent list of one node's pods may scan all pods in etcd, so several nodes share one unfiltered list. */
export async function readNodes(api: KubeClient, names: readonly string[]): Promise<Map<string, FreshNodeRead>> {
  const wanted = new Set(names);
  const [first] = wanted;
  if (first === undefined) return new Map();
  const only = (field: string) => (wanted.size === 1 ? { fieldSelector: `${field}=${first}` } : undefined);
  const wantedNode = (raw: RawNode) => (wanted.has(raw.metadata.name) ? transformNode(raw) : undefined);
  const wantedPod = (raw: RawPod) =>
    raw.spec?.nodeName !== undefined && wanted.has(raw.spec.nodeName) ? transformPod(raw) : undefined;
  const [nodes, pods, attachments] = await Promise.all([
    api.list(pathOf("nodes"), wantedNode, only("metadata.name")),
    api.list(pathOf("pods"), wantedPod, only("spec.nodeName")),
    api.list(pathOf("volumeattachments"), transformAttachment),
  ]);
  const nodesByName = new Map(nodes.items.map((node) => [node.name, node]));
  const podsByNode = Map.groupBy(pods.items, ({ nodeName }) => nodeName);
  const attachmentsByNode = Map.groupBy(attachments.items, ({ nodeName }) => nodeName);
  return new Map(
    names.map((name) => [
      name,
      { node: nodesByName.get(name), pods: podsByNode.get(name) ?? [], attachments: attachmentsByNode.get(name) ?? [] },
    ]),
  );
}
