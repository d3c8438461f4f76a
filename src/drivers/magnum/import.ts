/** Proposes a pool for each of a Magnum cluster's groups of workers. It writes nothing. */
import { type Journal, parseJournals } from "../../engine/journal.ts";
import type { Group, Image } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { runningImageOf } from "../../engine/model/image-drift.ts";
import type { Catalog } from "../../engine/ports.ts";
import { type FieldError, formatFieldError } from "../../lib/errors.ts";
import { catchFieldErrors } from "../../lib/field-errors.ts";
import { describeImage, reservePoolName, taintsConfig } from "../import-helpers.ts";
import type { ImportProposal, ImportRequest } from "../plugin.ts";

export interface ImportCandidate {
  readonly group: Group;
  readonly image: Pick<Image, "id" | "name"> | undefined;
  /** Why no server can boot from the group's image and flavor. */
  readonly fieldErrors: readonly FieldError[];
}

/** The image is taken from the group's servers, as it is in an adoption. */
const imageIdOf = (group: Group): string | undefined =>
  runningImageOf(group) ?? group.imageId ?? group.members.find((member) => member.imageId)?.imageId;

function skipReason({ group, fieldErrors }: ImportCandidate, journals: readonly Journal[]): string | undefined {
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
  // Servers on a retired image or flavor can be adopted, but an empty group would be of no use.
  const causes = members.length > 0 ? [] : fieldErrors.map(formatFieldError);
  return causes.length > 0 ? `cannot be adopted. ${causes.join(" ")}` : undefined;
}

/**
 * A proposal leaves out the labels, node labels and taints that Magnum records, because a pool inherits those of its
 * group.
 */
export function importProposalsOf(
  candidates: readonly ImportCandidate[],
  byPool: ReadonlyMap<string, Journal>,
  nodes: readonly Node[] = [],
): ImportProposal[] {
  const journals = [...byPool.values()];
  // A pool claims every group that was ever created under its name and empties all but one, so those names are taken.
  const taken = new Set([...byPool.keys(), ...candidates.flatMap(({ group }) => group.madeFor ?? [])]);
  return candidates.map((candidate) => {
    const { group, image } = candidate;
    const reason = skipReason(candidate, journals);
    if (reason !== undefined || !image) {
      return { kind: "skip", group: group.name, reason: reason ?? "names an image that no longer exists." };
    }
    const taints = taintsConfig(group.members, nodes, group.settings.taints);
    const config = { adopt: group.name, image: image.id, flavor: group.flavorName, size: group.size, ...taints };
    const pool = reservePoolName(group.name === "default-worker" ? "workers" : group.name, taken);
    return { kind: "adopt", pool, config, imageName: image.name };
  });
}

/** `groups` must hold only Magnum's groups, and none of a Nova pool. */
export async function proposeMagnumImports(
  catalog: Catalog,
  groups: readonly Group[],
  { nodes, journals }: ImportRequest,
): Promise<ImportProposal[]> {
  const candidates = groups
    .filter(({ controlPlane }) => !controlPlane)
    .map(async (group) => {
      const imageId = imageIdOf(group);
      const image = imageId === undefined ? undefined : await catchFieldErrors(catalog.image(imageId));
      const flavor = await catchFieldErrors(catalog.flavor(group.flavorName));
      const found = imageId === undefined ? undefined : { id: imageId, name: await describeImage(catalog, imageId) };
      return { group, image: found, fieldErrors: [...(image?.fieldErrors ?? []), ...flavor.fieldErrors] };
    });
  return importProposalsOf(await Promise.all(candidates), parseJournals(journals), nodes);
}
