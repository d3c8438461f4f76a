import type { ApplyGoal } from "../goal.ts";
import type { Journal } from "../journal.ts";
import { driverRulesOf, type KubeletVersion } from "./driver-rules.ts";
import { keepsDisks } from "./in-place.ts";

/**
 * Returns the kubelet version that a change brings, if anything declares one. A driver's setting counts only if the
 * config changes it, because one that is inherited may have been left behind by an upgrade of the cluster.
 */
export function declaredKubeletVersion(
  goal: ApplyGoal,
  { settled, inherited }: Pick<Journal, "settled" | "inherited">,
): { readonly path: string; readonly version: string } | undefined {
  const { template, imageKubernetesVersion } = goal;
  const { hash, image, imageId, flavor, size, nodeLabels, taints, inPlace } = template;
  const rules = driverRulesOf(goal);
  const blank = { hash, image, imageId, flavor, size, nodeLabels, taints, ...rules.emptyTemplateFields };
  const before = rules.kubeletVersions(settled ?? blank, inherited).map(({ version }) => version);
  const candidates: KubeletVersion[] = [
    { path: "inPlace.version", version: inPlace?.versionFrom === "kubeletVersion" ? inPlace.version : undefined },
    ...rules.kubeletVersions(template, inherited).filter(({ version }) => !before.includes(version)),
    { path: "image", version: keepsDisks(template) ? undefined : imageKubernetesVersion },
  ];
  return candidates.flatMap(({ path, version }) => (version === undefined ? [] : { path, version }))[0];
}
