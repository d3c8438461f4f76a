/** Describes one generation of a pool. */
import { createHash } from "node:crypto";
import { z } from "zod";
import type { BasePoolSpec } from "../../config/schema/base-pool.ts";
import type { Template } from "../../engine/journal.ts";
import type { Flavor } from "../../engine/model/cloud.ts";
import { baseTemplate } from "../base-template.ts";
import { settingsOf } from "./schema.ts";

const fieldsSchema = z.object({ version: z.string().optional(), imagePath: z.string().optional() });

export type TemplateFields = z.output<typeof fieldsSchema>;

export const fieldsOf = (template: Template | undefined): TemplateFields => fieldsSchema.parse(template ?? {});

export const shortHash = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 8);

/** Without the cloud's credentials, a flavor is only a name. */
export const flavorNamed = (name = ""): Flavor => ({ id: name, name, vcpus: 0, ramMiB: 0 });

/** The hash goes into group names, so a change to it for an existing config rolls every pool. */
const hashOf = (imageId: string, flavor: Flavor, version: string | undefined, revision: string | undefined): string =>
  shortHash(JSON.stringify([imageId, flavor.name, version ?? null, ...(revision === undefined ? [] : [revision])]));

export function buildTemplate(spec: BasePoolSpec, imageId: string, flavor: Flavor): Template {
  const { version, imagePath } = settingsOf(spec);
  const hash = hashOf(imageId, flavor, version, spec.revision);
  return {
    ...baseTemplate(spec, { hash, imageId, flavor }),
    ...(version && { version }),
    ...(imagePath && { imagePath }),
  };
}

/** An operator may have had Cluster API itself roll a generation to another image. */
export const templateWithImage = (template: Template, imageId: string): Template => ({
  ...template,
  imageId,
  image: imageId,
  hash: hashOf(imageId, template.flavor, fieldsOf(template).version, template.revision),
});

export const configOf = (template: Template): Record<string, unknown> => ({
  ...(template.flavor.name && { flavor: template.flavor.name }),
  clusterApi: fieldsOf(template),
});
