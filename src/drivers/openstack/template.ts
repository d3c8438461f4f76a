/** The template of a Magnum pool or a Nova pool. Its fields and its hash are stored formats. */
import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import type { BasePoolSpec } from "../../config/schema/base-pool.ts";
import type { Template } from "../../engine/journal.ts";
import type { Flavor } from "../../engine/model/cloud.ts";
import { RolloutError } from "../../lib/errors.ts";
import { baseTemplate } from "../base-template.ts";

const templateFields = z.object({
  /** A null removes a label that the pool has inherited. A Nova pool stores an empty map. */
  magnumLabels: z.record(z.string(), z.string().nullable()).readonly(),
  /** A digest of a Nova pool's server settings. */
  machine: z.string().optional(),
  /** Those of a Nova pool's server settings that are no secret. The hash covers them through `machine`. */
  nova: z.record(z.string(), z.unknown()).optional(),
});

export type OpenStackTemplateFields = z.output<typeof templateFields>;
export type MagnumLabels = OpenStackTemplateFields["magnumLabels"];

export const EMPTY_TEMPLATE_FIELDS: OpenStackTemplateFields = { magnumLabels: {} };

/** The engine stores these fields without reading them, so they are validated here. */
export function templateFieldsOf(template: Template): OpenStackTemplateFields {
  const { data } = templateFields.safeParse(template);
  if (data) return data;
  throw new RolloutError(
    "StateCorrupted",
    `A journal's record of generation ${template.hash} is damaged. Restore the pool's ConfigMap in kube-system, ` +
      "or delete it so that the pool's groups are found again.",
  );
}

/** This hash goes into group names, so a change to it for an existing config rolls every pool. */
export function generationHash(
  imageId: string,
  flavorName: string,
  magnumLabels: MagnumLabels,
  ...more: string[]
): string {
  const labels = Object.entries(magnumLabels).sort(([a], [b]) => (a < b ? -1 : 1));
  return createHash("sha256")
    .update(JSON.stringify([imageId, flavorName, labels, ...more]))
    .digest("hex")
    .slice(0, 8);
}

function hashOf(template: Template, fields: OpenStackTemplateFields): string {
  const revision = template.revision === undefined ? undefined : `revision ${template.revision}`;
  const more = [fields.machine, template.inPlace?.version, revision].filter((part) => part !== undefined);
  return generationHash(template.imageId, template.flavor.name, fields.magnumLabels, ...more);
}

/** Returns the template with the hash of its present fields. */
export const rehashed = (template: Template): Template => ({
  ...template,
  hash: hashOf(template, templateFieldsOf(template)),
});

export function openStackTemplate(
  spec: BasePoolSpec,
  imageId: string,
  flavor: Flavor,
  fields: OpenStackTemplateFields,
): Template {
  const template = { ...baseTemplate(spec, { hash: "", imageId, flavor }), ...fields };
  return { ...template, hash: hashOf(template, fields) };
}

export function changedKeys(a: Template, b: Template): string[] {
  const [first, second] = [templateFieldsOf(a), templateFieldsOf(b)];
  return [
    ...(isDeepStrictEqual({ ...first.magnumLabels }, { ...second.magnumLabels }) ? [] : ["magnumLabels"]),
    ...(first.machine === second.machine ? [] : ["nova"]),
  ];
}

export const configOfTemplate = (template: Template): Record<string, unknown> => ({
  flavor: template.flavor.id,
  magnumLabels: templateFieldsOf(template).magnumLabels,
});
