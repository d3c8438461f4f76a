/** Proposes Nova pools to take the place of groups that cannot be given another image. It writes nothing. */
import type { Group } from "../../engine/model/cloud.ts";
import type { Labels, Node } from "../../engine/model/cluster.ts";
import type { Catalog } from "../../engine/ports.ts";
import { catchFieldErrors } from "../../lib/field-errors.ts";
import { reservePoolName, taintsConfig } from "../import-helpers.ts";
import type { ImportedConfig, ImportProposal, SuccessorRequest } from "../plugin.ts";
import type { Adopter } from "./adopter.ts";
import type { ServerSettings, ServerSettingsReader } from "./server-settings.ts";
import { type SimilarServers, successorConfigOf } from "./successor-config.ts";

const DEFAULT_MAX_PODS = 110;

/**
 * The cloud controller puts such a group on every node for a Service, and deletes it with the Service. See
 * https://github.com/kubernetes/cloud-provider-openstack/blob/master/pkg/openstack/loadbalancer_sg.go
 */
const SERVICE_SECURITY_GROUP = /^lb-sg-/;

/**
 * A label with no prefix is the user's own by Kubernetes' convention, and so is a role. Any other may come from an
 * add-on that has looked at the machine, or may tell Magnum that the node is in one of its groups.
 */
const USERS_LABEL = /^(node-role\.kubernetes\.io\/)?[^/]+$/;

const withoutServiceGroups = (settings: ServerSettings): ServerSettings => ({
  ...settings,
  ports: settings.ports.map((port) => ({
    ...port,
    securityGroups: port.securityGroups.filter(({ reference }) => !SERVICE_SECURITY_GROUP.test(reference)),
  })),
});

function sharedLabelsOf(nodes: readonly Node[]): Labels {
  const isShared = ([key, value]: [string, string]): boolean =>
    USERS_LABEL.test(key) && nodes.every(({ labels }) => labels[key] === value);
  return Object.fromEntries(Object.entries(nodes[0]?.labels ?? {}).filter(isShared));
}

/** A project cannot read its servers' user data, so these are the flags that a Node gives away. */
function kubeletArgsOf(nodes: readonly Node[]): Record<string, string | number> {
  const maxPods = nodes[0]?.capacity.pods ?? DEFAULT_MAX_PODS;
  return {
    ...(nodes.some(({ providerId }) => providerId) && { "cloud-provider": "external" }),
    ...(maxPods !== DEFAULT_MAX_PODS && { "max-pods": maxPods }),
  };
}

export function successorPoolOf(
  [first, ...rest]: SimilarServers,
  { image, flavor }: { readonly image: string; readonly flavor: string },
  allNodes: readonly Node[],
): ImportedConfig {
  const servers = [first, ...rest].map(({ server }) => server);
  const nodes = allNodes.filter(({ serverId }) => servers.some(({ id }) => id === serverId));
  const [nodeLabels, kubeletExtraArgs] = [sharedLabelsOf(nodes), kubeletArgsOf(nodes)];
  return {
    image,
    flavor,
    size: servers.length,
    ...(Object.keys(nodeLabels).length > 0 && { nodeLabels }),
    ...taintsConfig(servers, nodes),
    nova: {
      ...successorConfigOf([withoutServiceGroups(first), ...rest.map(withoutServiceGroups)]),
      join: "kubeadm",
      ...(Object.keys(kubeletExtraArgs).length > 0 && { kubeadm: { kubeletExtraArgs } }),
    },
  };
}

export async function proposeSuccessorPools(
  catalog: Catalog,
  { adopter, settings }: { readonly adopter: Adopter; readonly settings: ServerSettingsReader },
  { groups, nodes, imageId, takenNames }: SuccessorRequest,
): Promise<ImportProposal[]> {
  const taken = new Set(takenNames);
  const { value: image } = await catchFieldErrors(catalog.image(imageId));
  const imageName = image?.name ?? "This image is retired. Give one that boots.";
  const propose = async (group: Group): Promise<ImportProposal[]> => {
    const stem = group.madeFor ?? (group.name === "default-worker" ? "workers" : group.name);
    const usualName = reservePoolName(`nova-${stem}`, new Set());
    if (takenNames.has(usualName)) {
      return [
        { kind: "skip", group: group.name, reason: `gets no successor, as there is a pool ${usualName} already.` },
      ];
    }
    const pool = reservePoolName(usualName, taken);
    const servers = await Promise.all(group.members.map(({ id }) => adopter.candidate(id)));
    const usable = servers.flatMap((server) =>
      server?.status === "running" || server?.status === "off" ? server : [],
    );
    const [first, ...rest] = await Promise.all(usable.map((server) => settings.read(server)));
    if (!first) return [];
    const config = successorPoolOf([first, ...rest], { image: imageId, flavor: group.flavorName }, nodes);
    return [{ kind: "succeed", pool, group: group.name, config, imageName }];
  };
  return (await Promise.all(groups.map(propose))).flat();
}
