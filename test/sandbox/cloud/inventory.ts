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
}

export type Image = Required<ImageOptions> & { readonly createdAt: number };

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
    this.images.push({ id, name, behaviour, status, hidden, visibility, owner, createdAt: Date.now() });
    return id;
  }

  addFlavor({ id = randomUUID(), ...flavor }: FlavorOptions): string {
    this.flavors.push({ id, ...flavor });
    return id;
  }

  resolveImage(nameOrId: string): Image {
    return resolve("Image", this.images, nameOrId);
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
