import { Document, isScalar } from "yaml";
import { CONFIG_PREFIX } from "../../config/keys.ts";
import type { ClusterAccess, ImportProposal } from "../../service/index.ts";
import { oneLine } from "../../reports/escape.ts";

/** Text from the cloud is put on one line, because a line break would end the YAML comment. */
const comment = (text: string): string => ` ${oneLine(text)}`;

/**
 * Renders YAML that is valid as a stack's config and as a spec. The kubeconfig is left out, as it may be a credential.
 */
export function renderAdoptions(
  { cluster, cloud, region, context }: ClusterAccess,
  adoptions: readonly ImportProposal[],
): string {
  const proposed = adoptions.filter((adoption) => adoption.kind !== "skip");
  const adopted = proposed.filter(({ kind }) => kind === "adopt");
  // With nothing to adopt the key is left out, because an empty map pasted into a stack's config would delete its
  // pools.
  const pools =
    proposed.length > 0 ? Object.fromEntries(proposed.map(({ pool, config }) => [pool, config])) : undefined;
  const entries = Object.entries({ cluster, cloud, region, context, pools });
  const config = Object.fromEntries(entries.map(([key, value]) => [CONFIG_PREFIX + key, value]));
  // Pulumi's parser reads a bare "yes" or "0755" as YAML 1.1 does.
  const document = new Document({ config }, { compat: "yaml-1.1" });
  for (const { pool, imageName } of proposed) {
    const image = document.getIn(["config", `${CONFIG_PREFIX}pools`, pool, "image"], true);
    if (isScalar(image)) image.comment = comment(imageName);
  }
  const notes = adoptions
    .filter((each) => each.kind === "skip")
    .map((each) => `${"group" in each ? `Node group ${each.group}` : `Server ${each.server}`} ${each.reason}`);
  if (adopted.some(({ config }) => config.nova)) {
    notes.push('Add nova.join or nova.userData before the first "pulumi up": a later change replaces servers.');
  }
  for (const { pool, group } of proposed.filter((each) => each.kind === "succeed")) {
    notes.push(
      `Pool ${pool} boots new servers to take the place of node group ${group}, whose image cannot change. ` +
        "Follow docs/guides/nova.md#moving-off-magnums-helm-driver, or leave that pool out.",
    );
  }
  if (adopted.length === 0) notes.push("No node group is left to adopt.");
  if (notes.length > 0) document.commentBefore = notes.map(comment).join("\n");
  return document.toString({ lineWidth: 0 }).trimEnd();
}
