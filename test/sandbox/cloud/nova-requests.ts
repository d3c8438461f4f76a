/** What Nova checks in more than one kind of request. */
import { z } from "zod";
import type { Server } from "../servers.ts";
import type { Compute } from "./compute.ts";
import { Refusal } from "./http.ts";
import type { View } from "./nova-views.ts";

/** An optional field that microversions below 2.`minor` refuse. */
export function since<T>(view: View, minor: number, schema: z.ZodType<T>): z.ZodType<T | undefined> {
  return schema.refine(() => view.minor >= minor, `It is not allowed before microversion 2.${minor}.`).optional();
}

export const userDataSchema = z
  .base64()
  .max(65_535)
  .transform((encoded) => Buffer.from(encoded, "base64").toString());

/** A lock stops every member, the one who set it too. Nova checks it before the server's state. */
export function requireUnlocked(compute: Compute, server: Server): void {
  if (compute.isLocked(server)) throw new Refusal(409, `Instance ${server.id} is locked`);
}
