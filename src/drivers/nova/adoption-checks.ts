/** Decides which servers a new Nova pool adopts, and whether they match its config. */
import type { AdoptionCandidate } from "./adopter.ts";
import { OWNERSHIP_KEYS, ownershipOf } from "./server-metadata.ts";
import type { FieldError } from "../../lib/errors.ts";
import type { Template } from "../../engine/journal.ts";
import { novaPoolScopeOf } from "./stored-settings.ts";
import type { CloudView } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { NovaSpec } from "./schema.ts";
import { isControlPlane } from "../../engine/model/well-known.ts";

const MAGNUM_LABEL = /^(magnum\.openstack\.org|capi\.stackhpc\.com|node\.cluster\.x-k8s\.io)\//;
const MAX_ERRORS_SHOWN = 3;

export interface AdoptionContext {
  readonly nodes: readonly Node[];
  readonly view: CloudView;
}

export const isMagnumNode = ({ labels }: Node): boolean => Object.keys(labels).some((key) => MAGNUM_LABEL.test(key));

/** A node selector never selects a control plane node for a pool of workers. */
export function selectedServerIds(
  { adopt }: NovaSpec,
  { controlPlane }: Pick<Template, "controlPlane">,
  nodes: readonly Node[],
): string[] {
  const { servers = [], nodeSelector } = adopt ?? {};
  if (!nodeSelector) return servers;
  const matching = nodes
    .filter(({ labels }) => Object.entries(nodeSelector).every(([key, value]) => labels[key] === value))
    .filter((node) => controlPlane ?? !isControlPlane(node));
  return [...new Set(matching.map(({ serverId, name }) => serverId ?? name))];
}

/** Returns why no pool may adopt this server, worded to follow the server's name in a sentence. */
export function notAdoptableReason(server: AdoptionCandidate, { nodes, view }: AdoptionContext): string | undefined {
  const ownership = ownershipOf(server);
  if (ownership) {
    const keys = Object.values(OWNERSHIP_KEYS).map((key) => `--property ${key}`);
    return (
      `belongs to pool ${ownership.pool} of cluster ${ownership.cluster}. If that pool has let it go, run ` +
      `"openstack server unset ${keys.join(" ")} ${server.id}".`
    );
  }
  const group = view.groups.values().find(({ members }) => members.some(({ id }) => id === server.id));
  if (group && novaPoolScopeOf(group.settings)) return `belongs to pool ${group.madeFor ?? ""}. Leave it out.`;
  const node = nodes.find(({ serverId }) => serverId === server.id);
  if (group || (node && isMagnumNode(node))) {
    return "belongs to Magnum or Cluster API. Adopt its node group with a pool that has no nova key.";
  }
  if (!node) return "has no Node in this cluster. Leave it out, or check the kubeconfig.";
  const isUsable = server.status === "running" || server.status === "off";
  return isUsable ? undefined : `is ${server.status}. Leave it out, or wait until it runs.`;
}

function mismatches(
  servers: readonly AdoptionCandidate[],
  { zones, bootVolume }: NovaSpec,
  template: Template,
): FieldError[] {
  const { min, max } = template.range ?? { min: template.size, max: template.size };
  const firstMismatch = (
    path: string,
    mismatchOf: (server: AdoptionCandidate) => string | false,
  ): [string, string | undefined] => [
    path,
    servers.flatMap((server) => (mismatchOf(server) ? `server ${server.name} ${mismatchOf(server) || ""}` : []))[0],
  ];
  const found: [path: string, fact: string | undefined][] = [
    firstMismatch("image", ({ imageId = template.imageId }) => imageId !== template.imageId && `runs image ${imageId}`),
    firstMismatch(
      "flavor",
      ({ flavorId = "" }) => flavorId !== template.flavor.id && `has the flavor with id ${flavorId}`,
    ),
    firstMismatch(
      "nova.zones",
      ({ zone }) => !!zone && zones.length > 0 && !zones.includes(zone) && `is in zone ${zone}`,
    ),
    firstMismatch(
      "nova.bootVolume",
      ({ onVolume }) => onVolume === !bootVolume && `has ${onVolume ? "a" : "no"} boot volume`,
    ),
    [
      template.range ? "minSize" : "size",
      servers.length < min || servers.length > max ? `nova.adopt finds ${servers.length}` : undefined,
    ],
  ];
  const advice = "Adopting moves nothing: set what the servers have, apply that, and change it afterwards.";
  return found.flatMap(([path, fact]) =>
    fact ? { path, message: `does not match: ${fact}. ${advice}`, reason: "AdoptionRefused" } : [],
  );
}

/** `found` maps each selected id to its server, or to undefined if the project has no such server. */
export function adoptionErrors(
  found: ReadonlyMap<string, AdoptionCandidate | undefined>,
  { nova, template }: { readonly nova: NovaSpec; readonly template: Template },
  context: AdoptionContext,
): FieldError[] {
  const reasons = [...found].flatMap(([id, server]) => {
    const node = context.nodes.find(({ serverId }) => serverId === id);
    if (!server) return `this project has no server ${id}${node ? `, which Node ${node.name} names` : ""}.`;
    const isWrongRole = node && isControlPlane(node) && !template.controlPlane;
    const wrongRole = isWrongRole ? "is of the control plane. Leave it out, or set controlPlane." : undefined;
    const reason = notAdoptableReason(server, context) ?? wrongRole;
    return reason === undefined ? [] : `server ${server.name} ${reason}`;
  });
  if (found.size === 0)
    reasons.push('matches no node that this pool could take. See "kubectl get nodes --show-labels".');
  if (reasons.length > 0)
    return reasons
      .slice(0, MAX_ERRORS_SHOWN)
      .map((message) => ({ path: "nova.adopt", message, reason: "AdoptionRefused" }));
  return mismatches(
    [...found.values()].filter((server) => server !== undefined),
    nova,
    template,
  );
}
