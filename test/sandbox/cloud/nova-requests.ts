/** What Nova checks in more than one kind of request. */
import { z } from "zod";
import { Refusal } from "./http.ts";
import type { Image, Inventory } from "./inventory.ts";
import type { View } from "./nova-views.ts";

/** An optional field that microversions below 2.`minor` refuse. */
export function since<T>(view: View, minor: number, schema: z.ZodType<T>): z.ZodType<T | undefined> {
  return schema.refine(() => view.minor >= minor, `It is not allowed before microversion 2.${minor}.`).optional();
}

export const userDataSchema = z
  .base64()
  .max(65_535)
  .transform((encoded) => Buffer.from(encoded, "base64").toString());

export function bootableImage(inventory: Inventory, id: string): Image {
  const image = inventory.images.find((candidate) => candidate.id === id);
  if (!image) throw new Refusal(400, `Image ${id} could not be found.`);
  if (image.status !== "active") throw new Refusal(400, `Image ${id} is not active.`);
  return image;
}
