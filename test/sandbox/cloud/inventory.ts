import { randomUUID } from "node:crypto";
import type { Flavor, ImageBehaviour } from "../servers.ts";
import { ACCOUNTS } from "./accounts.ts";

export interface ImageOptions {
  readonly name: string;
  readonly id?: string;
  readonly behaviour?: ImageBehaviour;
  readonly status?: "active" | "queued" | "saving" | "deactivated" | "killed";
  /** Left out of lists unless they ask for hidden images. */
  readonly hidden?: boolean;
  /** Other projects' community images are left out of lists unless they ask for them. */
  readonly visibility?: "public" | "private" | "shared" | "community";
  /** A project's id. By default, that of the sandbox's member. */
  readonly owner?: string;
  readonly minDiskGiB?: number;
  readonly minRamMiB?: number;
  readonly sizeBytes?: number;
  /** Stands for the image's bytes, so images with the same text have the same checksums. By default, its id. */
  readonly data?: string;
  /** Further attributes, such as `kube_version`. @defaultValue `{ os_distro: "fedora-coreos" }` */
  readonly properties?: Readonly<Record<string, string>>;
}

export interface Image extends Required<Omit<ImageOptions, "status">> {
  readonly createdAt: number;
  status: Required<ImageOptions>["status"];
}

export const diskGiBOf = ({ diskGiB = 40 }: Flavor): number => diskGiB;

export type FlavorOptions = Omit<Flavor, "id"> & { readonly id?: string };

const DEFAULT_FLAVORS: readonly Flavor[] = [
  { id: "3", name: "m1.medium", vcpus: 2, ramMiB: 4096 },
  { id: "4", name: "m1.large", vcpus: 4, ramMiB: 8192 },
  { id: "5", name: "m1.xlarge", vcpus: 8, ramMiB: 16384 },
  { id: "6", name: "g1.large", vcpus: 4, ramMiB: 16384, resources: { "nvidia.com/gpu": "1" } },
];

/** The images and flavors that the cloud offers. */
export class Inventory {
  images: Image[] = [];
  flavors: Flavor[] = [...DEFAULT_FLAVORS];

  addImage(options: ImageOptions): string {
    const { name, id = randomUUID(), behaviour = {}, status = "active", hidden = false } = options;
    const { visibility = "public", owner = ACCOUNTS.member.projectId } = options;
    const { minDiskGiB = 0, minRamMiB = 0, sizeBytes = 2 ** 30, properties = { os_distro: "fedora-coreos" } } = options;
    const needs = { minDiskGiB, minRamMiB, sizeBytes };
    this.images.push({
      id,
      name,
      behaviour,
      status,
      hidden,
      visibility,
      owner,
      ...needs,
      data: options.data ?? id,
      properties,
      createdAt: Date.now(),
    });
    return id;
  }

  /** The images that the sandbox's member can read by id. No image is shared with it. */
  get readableImages(): Image[] {
    return this.images.filter(
      ({ visibility, owner }) => ["public", "community"].includes(visibility) || owner === ACCOUNTS.member.projectId,
    );
  }

  findImage(id: string): Image | undefined {
    return this.readableImages.find((image) => image.id === id);
  }

  deleteImage(nameOrId: string): void {
    const doomed = resolve("Image", this.images, nameOrId);
    this.images = this.images.filter((image) => image !== doomed);
  }

  deleteFlavor(nameOrId: string): void {
    const doomed = this.resolveFlavor(nameOrId);
    this.flavors = this.flavors.filter((flavor) => flavor !== doomed);
  }

  addFlavor({ id = randomUUID(), ...flavor }: FlavorOptions): string {
    this.flavors.push({ id, ...flavor });
    return id;
  }

  resolveImage(nameOrId: string): Image {
    return resolve("Image", this.readableImages, nameOrId);
  }

  resolveFlavor(nameOrId: string): Flavor {
    return resolve("Flavor", this.flavors, nameOrId);
  }

  reset(): void {
    this.images = [];
    this.flavors = [...DEFAULT_FLAVORS];
  }
}

function resolve<T extends { id: string; name: string }>(kind: string, all: readonly T[], nameOrId: string): T {
  const [found, another] = all.filter(({ id, name }) => id === nameOrId || name === nameOrId);
  if (!found) throw new Error(`${kind} ${nameOrId} could not be found.`);
  if (another) throw new Error(`More than one ${kind} is named ${nameOrId}.`);
  return found;
}
