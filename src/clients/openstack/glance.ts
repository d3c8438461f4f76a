import { z } from "zod";
import { ConfigError } from "../../lib/errors.ts";
import type { Image } from "../../engine/model/cloud.ts";
import { isUuid } from "../../config/schema/values.ts";
import { hasStatus } from "./http/reply.ts";
import { ServiceClient } from "./http/service-client.ts";
import type { Session } from "./http/session.ts";
import { GLANCE } from "./service-types.ts";
import { findByName } from "./names.ts";

const imageRecord = z.object({
  id: z.string(),
  name: z.string().nullish(),
  status: z.string(),
  kube_version: z.string().optional(),
  os_distro: z.string().nullish(),
  min_disk: z.number().nullish(),
  min_ram: z.number().nullish(),
  size: z.number().nullish(),
  virtual_size: z.number().nullish(),
  created_at: z.string().nullish(),
  checksum: z.string().nullish(),
  os_hash_algo: z.string().nullish(),
  os_hash_value: z.string().nullish(),
});
type ImageRecord = z.infer<typeof imageRecord>;

const imagePage = z
  .object({ images: z.array(imageRecord), next: z.string().nullish() })
  .transform(({ images, next }) => ({ items: images, next }));

const imageConfigError = (message: string): ConfigError =>
  new ConfigError([{ path: "image", message, reason: "ImageOrFlavorUnavailable" }]);

/** An image from before Rocky has only the MD5 sum, and one whose data Glance never saw has no digest at all. */
function imageOf({ id, name, kube_version, checksum, os_hash_algo, os_hash_value }: ImageRecord): Image {
  const checksums = [
    ...(os_hash_algo && os_hash_value ? [`${os_hash_algo}:${os_hash_value}`] : []),
    ...(checksum ? [`md5:${checksum}`] : []),
  ];
  return { id, name: name ?? id, kubernetesVersion: kube_version, ...(checksums.length > 0 && { checksums }) };
}

/** What an image asks of the server that boots it. 0 means nothing. */
export interface ImageRequirements {
  readonly minRamMiB: number;
  readonly minDiskGiB: number;
  /** The size of the image once it is unpacked, where Glance knows that, or else of its file. */
  readonly sizeGiB: number;
  /** The property `os_distro`, by which Magnum's drivers choose how to set a server up. */
  readonly osDistro?: string;
}

export class Glance {
  readonly #service: ServiceClient;

  constructor(session: Session) {
    this.#service = new ServiceClient(session, GLANCE);
  }

  async image(reference: string): Promise<Image> {
    const matches = await this.#find(reference);
    const [image] = matches;
    if (!image) {
      throw imageConfigError(
        `this project has no image "${reference}". Take an id from "openstack image list". ` +
          "Another project's community image can be given only by its id.",
      );
    }
    if (matches.length > 1) {
      const ids = matches.map(({ id }) => id).join(", ");
      throw imageConfigError(`${matches.length} images are named "${reference}". Use one of their ids: ${ids}.`);
    }
    if (image.status !== "active") {
      throw imageConfigError(
        `image "${reference}" is ${image.status}, and only an active one boots. Make it active, or choose another.`,
      );
    }
    return imageOf(image);
  }

  /** Returns the latest active image of this name, if it was made after the image `id`. */
  async newerNamed(name: string, id: string): Promise<Image | undefined> {
    const named = await findByName(name, (form) => this.#listByName(form));
    const own = named.find((image) => image.id === id) ?? (await this.#find(id))[0];
    const timeOf = (image: ImageRecord | undefined): number => Date.parse(image?.created_at ?? "") || 0;
    const [latest] = named.filter(({ status }) => status === "active").sort((a, b) => timeOf(b) - timeOf(a));
    // Glance keeps only whole seconds, so of two images from the same second neither is known to be the newer.
    return latest && timeOf(latest) > timeOf(own) ? imageOf(latest) : undefined;
  }

  /**
   * Resolves the image reference that a node group or a cluster template stores, even if that image can no longer boot.
   */
  async idOf(reference: string): Promise<string | undefined> {
    if (isUuid(reference)) return reference.toLowerCase();
    const matches = await this.#find(reference);
    return matches.length === 1 ? matches[0]?.id : undefined;
  }

  /** Returns undefined if there is no such image. */
  async requirements(id: string): Promise<ImageRequirements | undefined> {
    const [image] = await this.#find(id);
    if (!image) return undefined;
    const sizeGiB = Math.ceil(Math.max(image.size ?? 0, image.virtual_size ?? 0) / 2 ** 30);
    return {
      minRamMiB: image.min_ram ?? 0,
      minDiskGiB: image.min_disk ?? 0,
      sizeGiB,
      ...(image.os_distro && { osDistro: image.os_distro }),
    };
  }

  async #find(reference: string): Promise<ImageRecord[]> {
    if (isUuid(reference)) {
      try {
        return [await this.#service.get(`images/${reference.toLowerCase()}`, imageRecord)];
      } catch (error) {
        if (!hasStatus(error, 404)) throw error;
      }
    }
    return findByName(reference, async (name) => {
      const listed = await this.#listByName(name);
      return listed.length > 0 ? listed : this.#listByName(name, "os_hidden=true");
    });
  }

  /**
   * Any project may publish a community image under any name, and a server would hand it the cluster's join secrets.
   * The list therefore names no visibility, so that Glance shows only this project's own community images:
   * https://github.com/openstack/glance/blob/c76abb08/glance/db/sqlalchemy/api.py#L704-L715
   */
  async #listByName(name: string, filter?: string): Promise<ImageRecord[]> {
    try {
      // Glance reads the text before a colon as an operator. See split_filter_op in glance/common/utils.py.
      const exact = name.includes(":") ? `eq:${name}` : name;
      const path = `images?name=${encodeURIComponent(exact)}${filter ? `&${filter}` : ""}`;
      return (await this.#service.list(path, imagePage)).filter((image) => image.name === name);
    } catch (error) {
      // An older Glance does not know the filter.
      if (filter && hasStatus(error, 400, 403)) return [];
      throw error;
    }
  }
}
