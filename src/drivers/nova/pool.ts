/** What the driver is told of a pool. Nova has no groups, and so remembers nothing but the servers. */
import { RolloutError } from "../../lib/errors.ts";
import { buildTemplate } from "../../engine/model/generation.ts";
import type { Journal } from "../../engine/journal.ts";
import type { AdoptedServers } from "../../engine/model/nova-pool.ts";
import type { GroupRequest } from "../../engine/ports.ts";
import type { NovaSpec } from "./schema.ts";
import type { PoolSpec } from "../../config/schema/pool.ts";

export interface NovaPool {
  readonly name: string;
  /** As it was before the run. */
  readonly journal?: Journal | undefined;
  /** These belong to their group even before they bear its marks. */
  readonly adopted?: AdoptedServers | undefined;
  /** The present spec, and then any earlier one. None for a pool that is only looked at. */
  readonly specs: readonly PoolSpec[];
  /** Servers that are being replaced, whose zones their successors should take. */
  readonly leaving?: readonly string[] | undefined;
}

/** The settings whose hash, with the image and flavor asked for, is the generation's. Secrets are the newest known. */
export function novaSpecFor(pool: NovaPool | undefined, request: GroupRequest): NovaSpec {
  const specs = pool?.specs ?? [];
  const nova = specs
    .flatMap((spec) => [spec, { ...spec, inPlace: pool?.journal?.settled?.inPlace }])
    .find((spec) => buildTemplate(spec, request.imageId, request.flavor).hash === request.hash)?.nova;
  if (nova) return { ...nova, secrets: { ...nova.secrets, ...specs[0]?.nova?.secrets } };
  throw new RolloutError(
    "Unassigned",
    `No server can be added to ${request.name}, as the nova settings that it was made with are no longer in the ` +
      'config, and user data is stored nowhere else. Restore the old config, and run "pulumi up".',
  );
}
