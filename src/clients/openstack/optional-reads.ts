import { RolloutError } from "../../lib/errors.ts";
import { hasStatus } from "./http/reply.ts";

/** Returns undefined if the request is answered with one of these statuses. */
export async function unlessStatus<T>(request: Promise<T>, ...statuses: readonly number[]): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (hasStatus(error, ...statuses)) return undefined;
    throw error;
  }
}

/** Returns undefined if the service is missing, is down or refuses. It is for reads that a rollout can do without. */
export async function ifReadable<T>(request: Promise<T>): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (error instanceof RolloutError) return undefined;
    throw error;
  }
}
