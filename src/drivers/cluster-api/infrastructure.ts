/**
 * Reads and sets the image and the flavor in the spec of an infrastructure machine or of its template. OpenStack's
 * fields are those of https://github.com/kubernetes-sigs/cluster-api-provider-openstack/tree/main/api
 */
import { z } from "zod";
import type { Fields, RawResource } from "../../clients/cluster-api/objects.ts";
import { isUuid } from "../../config/schema/values.ts";

const TEMPLATE_PREFIX = "spec.template.spec.";

/** An image, or since v1beta2 a flavor. A filter with tags may match another image than its name alone does. */
const idOrName = z.union([
  z.object({ id: z.string() }).transform(({ id }) => id),
  z.object({ filter: z.strictObject({ name: z.string() }) }).transform(({ filter }) => filter.name),
]);

const parameterOf = (reference: string): Fields =>
  isUuid(reference) ? { id: reference } : { filter: { name: reference } };

export const isOpenStack = (kind: string): boolean => /^OpenStackMachine(Template)?$/.test(kind);

export const asFields = (value: unknown): Fields =>
  typeof value === "object" && value !== null ? (value as Fields) : {};

const keysOf = (imagePath: string): string[] => imagePath.slice(TEMPLATE_PREFIX.length).split(".");

export function textAt(spec: Fields, imagePath: string): string | undefined {
  const found = keysOf(imagePath).reduce<unknown>((parent, key) => asFields(parent)[key], spec);
  return typeof found === "string" ? found : undefined;
}

function withText(parent: unknown, [key, ...rest]: readonly string[], text: string): unknown {
  return key === undefined ? text : { ...asFields(parent), [key]: withText(asFields(parent)[key], rest, text) };
}

/** Returns undefined if the spec names its image in a way that a pool's config cannot. */
export function imageIn(kind: string, spec: Fields, imagePaths: readonly string[]): string | undefined {
  const given = imagePaths.map((path) => textAt(spec, path)).find((text) => text !== undefined);
  const image = given ?? (isOpenStack(kind) ? idOrName.safeParse(spec.image).data : undefined);
  return image !== undefined && isUuid(image) ? image.toLowerCase() : image;
}

export const withImage = (spec: Fields, image: string, imagePath: string | undefined): Fields =>
  imagePath === undefined ? { ...spec, image: parameterOf(image) } : asFields(withText(spec, keysOf(imagePath), image));

/** It is empty for other providers. */
export function flavorIn(kind: string, { flavor, flavorID }: Fields): string {
  return (isOpenStack(kind) ? idOrName.or(z.string()).safeParse(flavorID ?? flavor).data : undefined) ?? "";
}

export function withFlavor(kind: string, spec: Fields, flavor: string): Fields {
  if (flavor === flavorIn(kind, spec)) return spec;
  if (typeof spec.flavor === "object") return { ...spec, flavor: parameterOf(flavor) };
  return { ...spec, flavor: undefined, flavorID: undefined, [isUuid(flavor) ? "flavorID" : "flavor"]: flavor };
}

const conditionsSchema = z.object({
  conditions: z.array(z.object({ type: z.string(), reason: z.string().optional(), message: z.string().optional() })),
});

/** The state of an OpenStackMachine's server shows only in the reason of this condition. */
export function instanceConditionOf(machine: RawResource | undefined): {
  reason?: string | undefined;
  message?: string | undefined;
} {
  const conditions =
    machine && isOpenStack(machine.kind) ? conditionsSchema.safeParse(machine.status).data?.conditions : [];
  return conditions?.find(({ type }) => type === "InstanceReady") ?? {};
}
