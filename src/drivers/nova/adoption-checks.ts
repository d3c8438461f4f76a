/** Decides which servers a new Nova pool takes over, and whether they are what its config says. Pure. */
import type { Candidate } from "./adopter.ts";
import { MARK_KEYS, marksOf } from "./server-metadata.ts";
import type { ConfigFault } from "../../lib/errors.ts";
import type { Shape } from "../../engine/journal.ts";
import { homeOf, isControlPlane } from "../../engine/model/nova-pool.ts";
import type { CloudView } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { NovaSpec } from "./schema.ts";

const MAGNUM_LABEL = /^(magnum\.openstack\.org|capi\.stackhpc\.com|node\.cluster\.x-k8s\.io)\//;
const SHOWN = 3;

export interface Scene {
  readonly nodes: readonly Node[];
  readonly view: CloudView;
}

export const isMagnums = ({ labels }: Node): boolean => Object.keys(labels).some((key) => MAGNUM_LABEL.test(key));

/** A selector never gives a pool of workers a node of the control plane. */
export function chosenIds(
  { adopt }: NovaSpec,
  { controlPlane }: Pick<Shape, "controlPlane">,
  nodes: readonly Node[],
): string[] {
  const { servers = [], nodeSelector } = adopt ?? {};
  if (!nodeSelector) return servers;
  const matching = nodes
    .filter(({ labels }) => Object.entries(nodeSelector).every(([key, value]) => labels[key] === value))
    .filter((node) => controlPlane ?? !isControlPlane(node));
  return [...new Set(matching.map(({ serverId, name }) => serverId ?? name))];
}

/** Why no pool may adopt this server, as the end of a sentence about it. */
export function obstacleTo(server: Candidate, { nodes, view }: Scene): string | undefined {
  const marks = marksOf(server);
  if (marks) {
    const keys = Object.values(MARK_KEYS).map((key) => `--property ${key}`);
    return (
      `belongs to pool ${marks.pool} of cluster ${marks.cluster}. If that pool has let it go, run ` +
      `"openstack server unset ${keys.join(" ")} ${server.id}".`
    );
  }
  const group = view.groups.values().find(({ members }) => members.some(({ id }) => id === server.id));
  if (group && homeOf(group.settings)) return `belongs to pool ${group.madeFor ?? ""}. Leave it out.`;
  const node = nodes.find(({ serverId }) => serverId === server.id);
  if (group || (node && isMagnums(node))) {
    return "belongs to Magnum or Cluster API. Adopt its node group with a pool that has no nova key.";
  }
  if (!node) return "has no Node in this cluster. Leave it out, or check the kubeconfig.";
  const isSound = server.status === "running" || server.status === "off";
  return isSound ? undefined : `is ${server.status}. Leave it out, or wait until it runs.`;
}

function mismatches(servers: readonly Candidate[], { zones, bootVolume }: NovaSpec, shape: Shape): ConfigFault[] {
  const { min, max } = shape.range ?? { min: shape.size, max: shape.size };
  const first = (path: string, objection: (server: Candidate) => string | false): [string, string | undefined] => [
    path,
    servers.flatMap((server) => (objection(server) ? `server ${server.name} ${objection(server) || ""}` : []))[0],
  ];
  const found: [path: string, fact: string | undefined][] = [
    first("image", ({ imageId = shape.imageId }) => imageId !== shape.imageId && `runs image ${imageId}`),
    first("flavor", ({ flavorId = "" }) => flavorId !== shape.flavor.id && `has the flavor with id ${flavorId}`),
    first("nova.zones", ({ zone }) => !!zone && zones.length > 0 && !zones.includes(zone) && `is in zone ${zone}`),
    first("nova.bootVolume", ({ onVolume }) => onVolume === !bootVolume && `has ${onVolume ? "a" : "no"} boot volume`),
    [
      shape.range ? "minSize" : "size",
      servers.length < min || servers.length > max ? `nova.adopt finds ${servers.length}` : undefined,
    ],
  ];
  const advice = 'Adopting moves nothing: set what the servers have, run "pulumi up", and change it afterwards.';
  return found.flatMap(([path, fact]) => (fact ? { path, message: `does not match: ${fact}. ${advice}` } : []));
}

/** `found` has each chosen id, with its server if the project has one. */
export function adoptionFaults(
  found: ReadonlyMap<string, Candidate | undefined>,
  { nova, shape }: { readonly nova: NovaSpec; readonly shape: Shape },
  scene: Scene,
): ConfigFault[] {
  const objections = [...found].flatMap(([id, server]) => {
    const node = scene.nodes.find(({ serverId }) => serverId === id);
    if (!server) return `this project has no server ${id}${node ? `, which Node ${node.name} names` : ""}.`;
    const isMisplaced = node && isControlPlane(node) && !shape.controlPlane;
    const misplaced = isMisplaced ? "is of the control plane. Leave it out, or set controlPlane." : undefined;
    const obstacle = obstacleTo(server, scene) ?? misplaced;
    return obstacle === undefined ? [] : `server ${server.name} ${obstacle}`;
  });
  if (found.size === 0)
    objections.push('matches no node that this pool could take. See "kubectl get nodes --show-labels".');
  if (objections.length > 0) return objections.slice(0, SHOWN).map((message) => ({ path: "nova.adopt", message }));
  return mismatches(
    [...found.values()].filter((server) => server !== undefined),
    nova,
    shape,
  );
}
