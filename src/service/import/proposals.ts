/** Decides what becomes of each group on import. Pure. */
import { sharedTaints } from "../../engine/decide/preflight/shared-taints.ts";
import type { FieldError } from "../../lib/errors.ts";
import type { Journal } from "../../engine/journal.ts";
import type { Group, Image, Member } from "../../engine/model/cloud.ts";
import type { Node, Taint } from "../../engine/model/cluster.ts";
import type { PoolConfig } from "../../config/schema/pool.ts";

const LONGEST_NAME = 20;

export interface ImportCandidate {
  readonly group: Group;
  readonly image: Image | undefined;
  /** In looking up its image and its flavor. */
  readonly faults: readonly FieldError[];
}

export type ImportProposal =
  | { readonly kind: "adopt"; readonly pool: string; readonly config: PoolConfig; readonly imageName: string }
  | { readonly kind: "skip"; readonly group: string; readonly reason: string }
  | { readonly kind: "skip"; readonly server: string; readonly reason: string };

/** As adoption reads it: where the group's image name no longer resolves, its servers tell. */
export const imageIdOf = ({ imageId, members }: Group): string | undefined =>
  imageId ?? members.find((member) => member.imageId)?.imageId;

/** The config for the taints that these servers' Nodes share, and that the pool would not inherit. */
export function taintsConfig(
  servers: readonly Pick<Member, "id">[],
  nodes: readonly Node[],
  inherited: readonly Taint[] = [],
): Pick<PoolConfig, "taints"> {
  const own = nodes.filter(({ serverId }) => servers.some(({ id }) => id === serverId));
  const taints = sharedTaints(own, inherited);
  return taints.length > 0 ? { taints } : {};
}

export function reservePoolName(group: string, taken: Set<string>): string {
  const words = group === "default-worker" ? "workers" : group.toLowerCase().replace(/[^a-z0-9]+/g, "-");
  const stem = /^[a-z]/.test(words) ? words : `pool-${words}`.replace("--", "-");
  for (let copy = 1; ; copy++) {
    const suffix = copy === 1 ? "" : `-${copy}`;
    const name = stem.slice(0, LONGEST_NAME - suffix.length).replace(/-$/, "") + suffix;
    if (taken.has(name)) continue;
    taken.add(name);
    return name;
  }
}

function skipReason({ group, faults }: ImportCandidate, journals: readonly Journal[]): string | undefined {
  const { name, status, madeFor, members, size } = group;
  const owner = journals.find(({ generations }) => generations.some((generation) => generation.group === name));
  if (owner) return `already belongs to pool ${owner.pool} of ${owner.owner.scope}.`;
  if (status === "deleting") return "is being deleted.";
  if (status === "changing") return "is being changed by Magnum. Import it once that is over.";
  if (status === "failed") return `has failed in Magnum (${group.statusReason ?? "no reason given"}). Repair it first.`;
  if (members.length !== size) {
    return `has ${members.length} servers for a size of ${size}, which a first run would mend. Resize it first.`;
  }
  if (madeFor !== undefined && size === 0) return `is an empty former generation of a pool named ${madeFor}.`;
  const causes = faults.map(({ path, message }) => `${path}: ${message}`);
  return causes.length > 0 ? `cannot be adopted. ${causes.join(" ")}` : undefined;
}

/** The labels, node labels and taints that Magnum records need no mention: a pool inherits those of its group. */
export function importProposalsOf(
  candidates: readonly ImportCandidate[],
  byPool: ReadonlyMap<string, Journal>,
  nodes: readonly Node[] = [],
): ImportProposal[] {
  const journals = [...byPool.values()];
  // A pool claims every group that was ever made under its name, and would then empty all but one.
  const taken = new Set([...byPool.keys(), ...candidates.flatMap(({ group }) => group.madeFor ?? [])]);
  return candidates.map((candidate) => {
    const { group, image } = candidate;
    const reason = skipReason(candidate, journals);
    if (reason !== undefined || !image) {
      return { kind: "skip", group: group.name, reason: reason ?? "names an image that no longer exists." };
    }
    const taints = taintsConfig(group.members, nodes, group.settings.taints);
    const config = { adopt: group.name, image: image.id, flavor: group.flavorName, size: group.size, ...taints };
    return { kind: "adopt", pool: reservePoolName(group.name, taken), config, imageName: image.name };
  });
}
