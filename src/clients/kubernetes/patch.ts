import { transientError } from "../../lib/errors.ts";
import { isConflictOrNotFound } from "./http/errors.ts";
import { CLIENT_NAME } from "./http/transport.ts";
import type { RawObject } from "./api-types.ts";
import type { Patchable } from "./objects.ts";

export interface MergePatch {
  readonly metadata?: object;
  readonly spec?: object;
}

const MAX_TRIES = 12;

/**
 * Applies the patch that `change` computes, on condition that the object's resourceVersion is unchanged. After a
 * conflict it reads the object and calls `change` again. It returns the latest object, or undefined if the object is
 * gone.
 */
export async function patchWithRetry<Raw extends RawObject>(
  object: Patchable<Raw>,
  known: Raw | undefined,
  change: (current: Raw) => MergePatch | undefined,
): Promise<Raw | undefined> {
  let current = known;
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const patch = current && change(current);
    if (!current || !patch) return current;
    const body = { ...patch, metadata: { ...patch.metadata, resourceVersion: current.metadata.resourceVersion } };
    try {
      return await object.patch(body);
    } catch (error) {
      if (!isConflictOrNotFound(error)) throw error;
    }
    current = await object.read();
  }
  throw transientError(
    "ConcurrentChange",
    `${object.description} changes too often to be updated. Check what else writes to it.`,
  );
}

/**
 * Returns a metadata patch that gives up our ownership of the fields we wrote. While we own a field, the user's
 * server-side apply conflicts on it.
 */
export function withoutOurManagedFields({ metadata: { managedFields = [] } }: RawObject): object | undefined {
  const others = managedFields.filter(({ manager }) => manager !== CLIENT_NAME);
  if (others.length === managedFields.length) return undefined;
  // A list with one empty entry is how a patch tells the API server to clear managedFields:
  // https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/apimachinery/pkg/util/managedfields/internal/fieldmanager.go
  return { managedFields: others.length > 0 ? others : [{}] };
}
