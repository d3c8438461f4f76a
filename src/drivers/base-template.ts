import type { BasePoolSpec } from "../config/schema/base-pool.ts";
import type { Template } from "../engine/journal.ts";

/** The fields of a template that the engine reads. A driver adds its own beside them. */
export function baseTemplate(spec: BasePoolSpec, resolved: Pick<Template, "hash" | "imageId" | "flavor">): Template {
  const { image, size, minSize, maxSize, nodeLabels, inPlace, revision } = spec;
  return {
    ...resolved,
    image,
    size,
    nodeLabels,
    taints: spec.taints.map(({ key, value, effect }) => (value ? { key, value, effect } : { key, effect })),
    ...(minSize !== undefined && maxSize !== undefined && { range: { min: minSize, max: maxSize } }),
    ...(revision !== undefined && { revision }),
    ...(inPlace && { inPlace }),
    ...(spec.controlPlane && { controlPlane: true }),
  };
}
