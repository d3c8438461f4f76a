/** Nova has no groups and remembers only servers, so the driver has to be told about each pool. */
import { RolloutError } from "../../lib/errors.ts";
import { type AdoptedServers, adoptedServersOf, type NovaPoolScope, novaPoolScopeOf } from "./stored-settings.ts";
import type { GroupRequest } from "../../engine/ports.ts";
import type { NovaSpec } from "./schema.ts";
import type { NovaPoolSpec } from "./schema.ts";
import type { DriverPool } from "../plugin.ts";
import { buildNovaTemplate } from "./template.ts";

export interface NovaPool extends DriverPool {
  readonly specs: readonly NovaPoolSpec[];
  /** These servers belong to their group even before their metadata says so. */
  readonly adopted?: AdoptedServers | undefined;
  /** These servers are being replaced, although their group stays. */
  readonly leaving?: readonly string[] | undefined;
}

/** Adds what the journal records to a pool that has not been through `prepareNovaPool`. */
export const withJournaledFields = (pool: NovaPool): NovaPool => ({
  ...pool,
  adopted: pool.adopted ?? (pool.journal && adoptedServersOf(pool.journal.inherited)),
  leaving: pool.leaving ?? pool.journal?.operation?.surplus,
});

/** Returns the cluster names and projects that the journals of these pools record. */
export const recordedScopes = (pools: readonly DriverPool[]): NovaPoolScope[] =>
  pools.flatMap(({ journal }) => (journal && novaPoolScopeOf(journal.inherited)) ?? []);

/** Leaves out the pools that are known only from a journal of another cluster or project. */
export const poolsInScope = (pools: readonly DriverPool[], scope: NovaPoolScope): NovaPool[] =>
  pools
    .filter(
      (pool) =>
        pool.specs.length > 0 ||
        recordedScopes([pool]).some(({ cluster, project }) => cluster === scope.cluster && project === scope.project),
    )
    .map(withJournaledFields);

/**
 * Finds the settings that give the requested generation's hash with its image and flavor. The secrets and the time
 * limits are taken from the newest config.
 */
export function specFor(
  pool: NovaPool | undefined,
  request: GroupRequest,
): { nova: NovaSpec; rollout: NovaPoolSpec["rollout"] } {
  const specs = pool?.specs ?? [];
  const nova = specs
    .flatMap((spec) => [spec, { ...spec, inPlace: pool?.journal?.settled?.inPlace }])
    .map((spec) => ({ ...spec, revision: request.template.revision }))
    .find((spec) => buildNovaTemplate(spec, request.imageId, request.flavor).hash === request.template.hash)?.nova;
  const [newest] = specs;
  if (nova && newest)
    return { nova: { ...nova, secrets: { ...nova.secrets, ...newest.nova?.secrets } }, rollout: newest.rollout };
  throw new RolloutError(
    "RollbackUnavailable",
    `No server can be added to ${request.name}, as the nova settings that it was made with are no longer in the ` +
      "config, and user data is stored nowhere else. Restore the old config.",
    { next: "rerun" },
  );
}
