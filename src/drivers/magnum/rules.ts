/** Tells the engine what a pool's `magnumLabels` mean for its decisions. */
import type { Template } from "../../engine/journal.ts";
import type { Labels } from "../../engine/model/cluster.ts";
import { DEFAULT_DRIVER_RULES } from "../../engine/model/driver-rules.ts";
import {
  changedKeys,
  EMPTY_TEMPLATE_FIELDS,
  type MagnumLabels,
  rehashed,
  templateFieldsOf,
} from "../openstack/template.ts";
import type { DriverPlugin } from "../plugin.ts";
import { withImageDetails } from "../../engine/model/template-image.ts";

export function mergeMagnumLabels(inherited: Labels, own: MagnumLabels): Labels {
  const merged = Object.entries({ ...inherited, ...own });
  return Object.fromEntries(merged.filter((entry): entry is [string, string] => entry[1] !== null));
}

export const magnumLabelsOf = (template: Template): MagnumLabels => templateFieldsOf(template).magnumLabels;

export const magnumRules: DriverPlugin["rules"] = {
  ...DEFAULT_DRIVER_RULES,
  forcedImageRemedy:
    "Upgrade the cluster to a template with the new image, or move to the Nova pool that " +
    '"node-rollout import" prints. See docs/guides/nova.md#moving-off-magnums-helm-driver.',
  emptyTemplateFields: EMPTY_TEMPLATE_FIELDS,
  changedKeys,
  withImage: (template, imageId) => rehashed({ ...withImageDetails(template), image: imageId, imageId }),
  groupMismatches({ settings: { labels } }, template) {
    const own = magnumLabelsOf(template);
    const merged = mergeMagnumLabels(labels, own);
    return Object.keys(own)
      .filter((key) => merged[key] !== labels[key])
      .map((key) => ({ path: `magnumLabels.${key}`, actual: labels[key], wanted: merged[key] }));
  },
  kubeletVersions: (template, inherited) => [
    { path: "magnumLabels.kube_tag", version: mergeMagnumLabels(inherited.labels, magnumLabelsOf(template)).kube_tag },
  ],
  zones: (_spec, template) => [magnumLabelsOf(template).availability_zone ?? []].flat(),
};
