/** Resolves a pool's image and flavor. */
import { isDeepStrictEqual } from "node:util";
import { ConfigError } from "../lib/errors.ts";
import { buildTemplate } from "../engine/model/generation.ts";
import { type Journal, parseJournal, type Template } from "../engine/journal.ts";
import type { Image } from "../engine/model/cloud.ts";
import type { Catalog } from "../engine/ports.ts";
import { parsePool, type PoolSpec } from "../config/schema/pool.ts";
import { catchFieldErrors, allOrFieldErrors } from "./errors.ts";
import type { PoolRequest, PartialPoolConfig } from "./requests.ts";

type Journals = ReadonlyMap<string, string>;
type TemplateRequest = Pick<PoolRequest, "spec" | "imageId">;

export interface ResolvedTemplate {
  readonly template: Template;
  readonly imageKubernetesVersion: string | undefined;
  readonly rollbackBlockedReason?: string | undefined;
}

export function journalOf(pool: string | undefined, journals: Journals): Journal | undefined {
  const text = pool === undefined ? undefined : journals.get(pool);
  return pool === undefined || text === undefined ? undefined : parseJournal(pool, text);
}

const pinnedImageId = ({ spec, imageId }: TemplateRequest, journal: Journal | undefined): string | undefined =>
  [journal?.operation?.target, journal?.settled].find((template) => template?.image === spec.image)?.imageId ?? imageId;

async function findImage(catalog: Catalog, { image }: PoolSpec, pinned = image): Promise<Image> {
  const { value, faults } = await catchFieldErrors(catalog.image(pinned));
  if (value) return value;
  const pin = ` "${image}" stays pinned to that id until this text changes, so give the id of the image that you want.`;
  throw new ConfigError(
    faults.map(({ path, message }) => ({
      path,
      message: path === "image" && pinned !== image ? message + pin : message,
    })),
  );
}

/** A pool that boots nothing new must go on working after its image or flavor has been retired. */
function resolveFromApplied(
  spec: PoolSpec,
  imageId: string,
  settled: Template | undefined,
): ResolvedTemplate | undefined {
  if (!settled || spec.size > settled.size) return undefined;
  const { flavor, hash } = settled;
  if (![flavor.name, flavor.id].includes(spec.flavor)) return undefined;
  const template = buildTemplate(spec, imageId, flavor);
  // A sketch of a pool has size 0, and too little of its settings for the hash.
  const isPartialConfig =
    (spec.maxSize ?? spec.size) === 0 &&
    imageId === settled.imageId &&
    isDeepStrictEqual({ ...spec.magnumLabels }, { ...settled.magnumLabels });
  return template.hash === hash || isPartialConfig ? { template, imageKubernetesVersion: undefined } : undefined;
}

/** Why no server can boot in this template any more. */
async function cannotBootReason(catalog: Catalog, { imageId, flavor, machine }: Template): Promise<string | undefined> {
  // Magnum is given a flavor's name, and Nova its id.
  const flavorReference = (machine !== undefined && flavor.id) || flavor.name;
  const { faults } = await catchFieldErrors(
    allOrFieldErrors([catalog.image(imageId), catalog.flavor(flavorReference)]),
  );
  const retired = faults.map(({ path }) => (path === "flavor" ? `flavor ${flavor.name}` : `image ${imageId}`));
  return retired.length > 0 ? `the cloud no longer boots ${retired.join(" or ")}` : undefined;
}

/** Throws a ConfigError with the faults of the image and the flavor. */
export async function resolveTemplate(
  catalog: Catalog,
  request: TemplateRequest,
  journals: Journals,
): Promise<ResolvedTemplate> {
  const { spec } = request;
  const journal = journalOf(spec.name, journals) ?? journalOf(spec.renamedFrom, journals);
  const settled = journal?.settled;
  const pinned = pinnedImageId(request, journal);
  const { value, faults } = await catchFieldErrors(
    allOrFieldErrors([findImage(catalog, spec, pinned), catalog.flavor(spec.flavor)]),
  );
  if (value) {
    const [image, flavor] = value;
    const template = buildTemplate(spec, image.id, flavor);
    const isTemplateChanging = settled !== undefined && settled.hash !== template.hash;
    const rollbackBlockedReason = isTemplateChanging ? await cannotBootReason(catalog, settled) : undefined;
    return { template, imageKubernetesVersion: image.kubernetesVersion, rollbackBlockedReason };
  }
  const unchanged = resolveFromApplied(spec, pinned ?? spec.image, settled);
  if (!unchanged) throw new ConfigError(faults);
  return { ...unchanged, rollbackBlockedReason: await cannotBootReason(catalog, unchanged.template) };
}

async function isAboutToRoll(
  catalog: Catalog,
  { name, ...partialConfig }: PartialPoolConfig,
  journals: Journals,
): Promise<boolean> {
  const journal = journalOf(name, journals);
  if (!journal) return false;
  // Where the sketch leaves it open, a needless precaution costs less than moving pods twice.
  if (journal.operation || journal.settled?.machine || partialConfig.magnumLabels === undefined) return true;
  const resolve = async (): Promise<ResolvedTemplate> =>
    resolveTemplate(catalog, { spec: parsePool(name, { ...partialConfig, size: 0 }) }, journals);
  return (await catchFieldErrors(resolve())).value?.template.hash !== journal.settled?.hash;
}

/** The followers whose nodes are going to be replaced. The others are as good a place for a pod as any. */
export async function poolsToAvoid(
  catalog: Catalog,
  dependents: readonly PartialPoolConfig[],
  journals: Journals,
): Promise<string[]> {
  const rolls = await Promise.all(dependents.map((dependent) => isAboutToRoll(catalog, dependent, journals)));
  return dependents.filter((_, index) => rolls[index]).map(({ name }) => name);
}
