/** What a template says about its image besides the id. None of it is part of a hash, or decides whether to run. */
import type { Template } from "../journal.ts";

export type ImageDetails = Pick<Template, "imageName" | "imageChecksums">;

/** Gives the template these details in place of its own. With none, it is left with none. */
export function withImageDetails<T extends Template>(template: T, { imageName, imageChecksums }: ImageDetails = {}): T {
  const result = { ...template, imageName, imageChecksums };
  if (imageName === undefined) delete result.imageName;
  if (imageChecksums === undefined) delete result.imageChecksums;
  return result;
}

/** Returns the image's name, or else what the config calls it, which may be its id. */
export const imageNameOf = ({ imageName, image }: Pick<Template, "image" | "imageName">): string => imageName ?? image;

/** Two uploads may share a name, so the start of the id follows it, as in "ubuntu-24.04 (1a2b3c4d)". */
export const formatImage = (id: string, name: string | null | undefined): string =>
  name && name !== id ? `${name} (${id.slice(0, 8)})` : id;

export const describeImage = (template: Pick<Template, "image" | "imageId" | "imageName">): string =>
  formatImage(template.imageId, imageNameOf(template));
