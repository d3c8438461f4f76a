/** Resolves a pool's image and flavor in Glance and Nova. */
import type { BasePoolSpec } from "../../config/schema/base-pool.ts";
import type { Template } from "../../engine/journal.ts";
import type { Flavor, Image } from "../../engine/model/cloud.ts";
import { keepsDisks } from "../../engine/model/in-place.ts";
import type { Catalog } from "../../engine/ports.ts";
import { ConfigError } from "../../lib/errors.ts";
import { allOrFieldErrors, catchFieldErrors } from "../../lib/field-errors.ts";
import type { DriverPlugin, ResolvedTemplate, TemplateRequest } from "../plugin.ts";
import { flavorInUse, imageInUse, type RetiredClients } from "./retired.ts";
import { changedKeys, rehashed, templateFieldsOf } from "./template.ts";
import { describeImage, type ImageDetails, withImageDetails } from "../../engine/model/template-image.ts";

type TemplateBuilder = DriverPlugin["buildTemplate"];

type AdoptingSpec = BasePoolSpec & { readonly nova?: { readonly adopt?: unknown } | undefined };

const adoptsServers = ({ adopt, nova }: AdoptingSpec): boolean => (adopt ?? nova?.adopt) !== undefined;

const pinnedImageId = ({ spec, imageId, journal }: TemplateRequest): string | undefined =>
  [journal?.operation?.target, journal?.settled].find(
    (template) => template?.image.normalize() === spec.image.normalize(),
  )?.imageId ?? imageId;

const detailsOf = ({ name, checksums }: Image): ImageDetails => ({ imageName: name, imageChecksums: checksums });

/** An image that has been retired keeps the details with which it was last applied. */
async function withKnownDetails(
  catalog: Catalog,
  template: Template,
  applied: Template | undefined,
): Promise<Template> {
  const { value: image } = await catchFieldErrors(catalog.image(template.imageId));
  if (image) return withImageDetails(template, detailsOf(image));
  return withImageDetails(template, applied?.imageId === template.imageId ? applied : undefined);
}

async function findImage(catalog: Catalog, { image }: BasePoolSpec, pinned = image): Promise<Image> {
  const { value, fieldErrors } = await catchFieldErrors(catalog.image(pinned));
  if (value) return value;
  const pin = ` "${image}" stays pinned to that id until this text changes, so give the id of the image that you want.`;
  throw new ConfigError(
    fieldErrors.map(({ path, message, ...rest }) => ({
      ...rest,
      path,
      message: path === "image" && pinned !== image ? message + pin : message,
    })),
  );
}

/**
 * Reuses the applied template, because a pool that boots no new server must keep working after its image or flavor has
 * been retired.
 */
function resolveFromApplied(
  spec: BasePoolSpec,
  imageId: string,
  applied: Template | undefined,
  buildTemplate: TemplateBuilder,
): Template | undefined {
  if (!applied || spec.size > applied.size) return undefined;
  const { flavor, hash } = applied;
  if (spec.flavor?.normalize() !== flavor.name.normalize() && spec.flavor !== flavor.id) return undefined;
  const template = buildTemplate(spec, imageId, flavor);
  // Another pool's partial config has size 0, and too few of its settings for the hash.
  const isPartialConfig =
    (spec.maxSize ?? spec.size) === 0 &&
    imageId === applied.imageId &&
    !changedKeys(template, applied).includes("magnumLabels");
  // A restart needs no image, whatever its revision.
  const booted = keepsDisks(template) ? rehashed({ ...template, revision: applied.revision }) : template;
  return booted.hash === hash || isPartialConfig ? template : undefined;
}

/** An adoption boots no server, so it takes an image or a flavor that has been retired since the servers booted. */
async function resolveForAdoption(
  catalog: Catalog,
  clients: RetiredClients,
  references: { readonly image: string; readonly flavor: string },
): Promise<[imageId: string, flavor: Flavor] | undefined> {
  const imageId =
    (await catchFieldErrors(catalog.image(references.image))).value?.id ??
    (await imageInUse(clients, references.image));
  if (imageId === undefined) return undefined;
  const flavor =
    (await catchFieldErrors(catalog.flavor(references.flavor))).value ??
    (await flavorInUse(clients, references.flavor));
  return flavor && [imageId, flavor];
}

/** Returns why no server can boot from this template any more. */
async function cannotBootReason(catalog: Catalog, template: Template): Promise<string | undefined> {
  const { imageId, flavor } = template;
  const { machine } = templateFieldsOf(template);
  // Magnum is given a flavor's name, and Nova its id.
  const flavorReference = (machine !== undefined && flavor.id) || flavor.name;
  const { fieldErrors } = await catchFieldErrors(
    allOrFieldErrors([catalog.image(imageId), catalog.flavor(flavorReference)]),
  );
  const retired = fieldErrors.map(({ path }) =>
    path === "flavor" ? `flavor ${flavor.name}` : `image ${describeImage(template)}`,
  );
  return retired.length > 0 ? `the cloud no longer boots ${retired.join(" or ")}` : undefined;
}

/** Throws a ConfigError with the field errors of the image and the flavor. */
export async function resolveInCatalog(
  catalog: Catalog,
  request: TemplateRequest,
  buildTemplate: TemplateBuilder,
  connect: () => Promise<{ readonly clients: RetiredClients }>,
): Promise<ResolvedTemplate> {
  const { spec, journal } = request;
  if (spec.flavor === undefined) throw new Error(`The schema has let pool ${spec.name} through without a flavor.`);
  const applied = journal?.settled;
  const pinned = pinnedImageId(request);
  const { value, fieldErrors } = await catchFieldErrors(
    allOrFieldErrors([findImage(catalog, spec, pinned), catalog.flavor(spec.flavor)]),
  );
  if (value) {
    const [image, flavor] = value;
    const template = withImageDetails(buildTemplate(spec, image.id, flavor), detailsOf(image));
    const isTemplateChanging = applied !== undefined && applied.hash !== template.hash;
    const rollbackBlockedReason = isTemplateChanging ? await cannotBootReason(catalog, applied) : undefined;
    return { template, imageKubernetesVersion: image.kubernetesVersion, rollbackBlockedReason };
  }
  const references = { image: pinned ?? spec.image, flavor: spec.flavor };
  const adopted =
    !journal && adoptsServers(spec)
      ? await resolveForAdoption(catalog, (await connect()).clients, references)
      : undefined;
  const template = adopted
    ? buildTemplate(spec, ...adopted)
    : resolveFromApplied(spec, references.image, applied, buildTemplate);
  if (!template) throw new ConfigError(fieldErrors);
  const rollbackBlockedReason = await cannotBootReason(catalog, template);
  return {
    template: await withKnownDetails(catalog, template, applied),
    imageKubernetesVersion: undefined,
    rollbackBlockedReason,
    ...(adopted && { bootErrors: fieldErrors }),
  };
}
