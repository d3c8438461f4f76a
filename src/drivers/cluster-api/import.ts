/** Proposes a pool for each of a cluster's MachineDeployments. */
import { type Journal, parseJournals } from "../../engine/journal.ts";
import type { Group } from "../../engine/model/cloud.ts";
import { reservePoolName, taintsConfig } from "../import-helpers.ts";
import type { ImportProposal, ImportRequest } from "../plugin.ts";
import { describeOwned, ownerOf } from "./ownership.ts";
import type { ClusterObjects, Deployment } from "./reader.ts";

function skipReason({ raw }: Deployment, group: Group, journals: readonly Journal[]): string | undefined {
  const { name, status, statusReason, madeFor, size } = group;
  const journal = journals.find(({ generations }) => generations.some((generation) => generation.group === name));
  if (journal) return `already belongs to pool ${journal.pool} of ${journal.owner.scope}.`;
  const owner = ownerOf(raw);
  if (owner !== undefined) return describeOwned(name, owner);
  if (status === "deleting") return "is being deleted.";
  if (status !== "stable") return `is changing (${statusReason ?? "no reason given"}). Import it once that is over.`;
  return madeFor !== undefined && size === 0 ? `is an empty former generation of a pool named ${madeFor}.` : undefined;
}

export function proposeImports({ cluster, deployments }: ClusterObjects, request: ImportRequest): ImportProposal[] {
  const byPool = parseJournals(request.journals);
  // A pool claims every group that was ever created under its name, so those names are taken.
  const taken = new Set([...byPool.keys(), ...deployments.flatMap(({ pool }) => pool ?? [])]);
  return deployments.flatMap((deployment): ImportProposal | [] => {
    const group = request.view.groups.get(deployment.group);
    if (!group) return [];
    const { name, members, range, size, flavorName, settings } = group;
    const image = members.find(({ imageId }) => imageId)?.imageId ?? group.imageId;
    const reason = skipReason(deployment, group, [...byPool.values()]);
    if (reason !== undefined || image === undefined) {
      const unknown = `does not show its image. Write its pool by hand, with adopt: ${name} and clusterApi.imagePath.`;
      return { kind: "skip", group: name, reason: reason ?? unknown };
    }
    const { version } = deployment.raw.spec.template.spec;
    const config = {
      adopt: name,
      image,
      ...(flavorName && { flavor: flavorName }),
      ...(range ? { minSize: range.min, maxSize: range.max } : { size }),
      ...taintsConfig(members, request.nodes, settings.taints),
      clusterApi: version === undefined ? {} : { version },
    };
    const prefix = `${cluster.metadata.name}-`;
    const pool = reservePoolName(name.startsWith(prefix) ? name.slice(prefix.length) : name, taken);
    return { kind: "adopt", pool, config, imageName: `The image of MachineDeployment ${deployment.raw.metadata.name}` };
  });
}
