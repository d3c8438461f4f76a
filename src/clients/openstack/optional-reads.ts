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
