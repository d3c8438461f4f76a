/** Resolves a pool's image and flavor. */
import { isDeepStrictEqual } from "node:util";
import { ConfigError } from "../lib/errors.ts";
import { shapeOf } from "../engine/model/generation.ts";
import { type Journal, parseJournal, type Shape } from "../engine/journal.ts";
import type { Image } from "../engine/model/cloud.ts";
import type { Catalog } from "../engine/ports.ts";
import { parsePool, type PoolSpec } from "../config/schema/pool.ts";
import { orFaults, together } from "./errors.ts";
import type { PoolRequest, PoolSketch } from "./requests.ts";

type Journals = ReadonlyMap<string, string>;
type Wanted = Pick<PoolRequest, "spec" | "imageId">;

export interface Resolved {
  readonly shape: Shape;
  readonly imageKubernetesVersion: string | undefined;
  readonly cannotBootSettled?: string | undefined;
}

export function journalOf(pool: string | undefined, journals: Journals): Journal | undefined {
  const text = pool === undefined ? undefined : journals.get(pool);
  return pool === undefined || text === undefined ? undefined : parseJournal(pool, text);
}

const pinnedImageId = ({ spec, imageId }: Wanted, journal: Journal | undefined): string | undefined =>
  [journal?.operation?.target, journal?.settled].find((shape) => shape?.image === spec.image)?.imageId ?? imageId;

async function findImage(catalog: Catalog, { image }: PoolSpec, pinned = image): Promise<Image> {
  const { value, faults } = await orFaults(catalog.image(pinned));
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
function withoutBooting(spec: PoolSpec, imageId: string, settled: Shape | undefined): Resolved | undefined {
  if (!settled || spec.size > settled.size) return undefined;
  const { flavor, hash } = settled;
  if (![flavor.name, flavor.id].includes(spec.flavor)) return undefined;
  const shape = shapeOf(spec, imageId, flavor);
  // A sketch of a pool has size 0, and too little of its settings for the hash.
  const isSketch =
    (spec.maxSize ?? spec.size) === 0 &&
    imageId === settled.imageId &&
    isDeepStrictEqual({ ...spec.magnumLabels }, { ...settled.magnumLabels });
  return shape.hash === hash || isSketch ? { shape, imageKubernetesVersion: undefined } : undefined;
}

/** Why no server can boot in this shape any more. */
async function obstacleToBooting(catalog: Catalog, { imageId, flavor, machine }: Shape): Promise<string | undefined> {
  // Magnum is given a flavor's name, and Nova its id.
  const flavorReference = (machine !== undefined && flavor.id) || flavor.name;
  const { faults } = await orFaults(together([catalog.image(imageId), catalog.flavor(flavorReference)]));
  const retired = faults.map(({ path }) => (path === "flavor" ? `flavor ${flavor.name}` : `image ${imageId}`));
  return retired.length > 0 ? `the cloud no longer boots ${retired.join(" or ")}` : undefined;
}

/** Throws a ConfigError with the faults of the image and the flavor. */
export async function resolveShape(catalog: Catalog, wanted: Wanted, journals: Journals): Promise<Resolved> {
  const { spec } = wanted;
  const journal = journalOf(spec.name, journals) ?? journalOf(spec.renamedFrom, journals);
  const settled = journal?.settled;
  const pinned = pinnedImageId(wanted, journal);
  const { value, faults } = await orFaults(together([findImage(catalog, spec, pinned), catalog.flavor(spec.flavor)]));
  if (value) {
    const [image, flavor] = value;
    const shape = shapeOf(spec, image.id, flavor);
    const isLeft = settled !== undefined && settled.hash !== shape.hash;
    const cannotBootSettled = isLeft ? await obstacleToBooting(catalog, settled) : undefined;
    return { shape, imageKubernetesVersion: image.kubernetesVersion, cannotBootSettled };
  }
  const unchanged = withoutBooting(spec, pinned ?? spec.image, settled);
  if (!unchanged) throw new ConfigError(faults);
  return { ...unchanged, cannotBootSettled: await obstacleToBooting(catalog, unchanged.shape) };
}

async function isAboutToRoll(catalog: Catalog, { name, ...sketch }: PoolSketch, journals: Journals): Promise<boolean> {
  const journal = journalOf(name, journals);
  if (!journal) return false;
  // Where the sketch leaves it open, a needless precaution costs less than moving pods twice.
  if (journal.operation || journal.settled?.machine || sketch.magnumLabels === undefined) return true;
  const resolve = async (): Promise<Resolved> =>
    resolveShape(catalog, { spec: parsePool(name, { ...sketch, size: 0 }) }, journals);
  return (await orFaults(resolve())).value?.shape.hash !== journal.settled?.hash;
}

/** The followers whose nodes are going to be replaced. The others are as good a place for a pod as any. */
export async function poolsToAvoid(
  catalog: Catalog,
  followers: readonly PoolSketch[],
  journals: Journals,
): Promise<string[]> {
  const rolls = await Promise.all(followers.map((follower) => isAboutToRoll(catalog, follower, journals)));
  return followers.filter((_, index) => rolls[index]).map(({ name }) => name);
}
