/** A journal can be edited or copied, so the servers that it lists as adopted are checked against other evidence. */
import type { Adopter } from "./adopter.ts";
import { ownershipOf } from "./server-metadata.ts";
import type { NovaPool } from "./pool.ts";
import { ConfigError } from "../../lib/errors.ts";
import { POOL_LABEL } from "../../engine/model/node-state.ts";
import { selectedServerIds, type AdoptionContext } from "./adoption-checks.ts";

/** Returns the servers that the config adopts, and those whose Nodes have the pool's label. */
function confirmedServerIds({ name, specs: [spec] }: NovaPool, { nodes }: AdoptionContext): Set<string | undefined> {
  const names = [name, spec?.renamedFrom ?? name];
  const labelled = nodes.filter(({ labels }) => names.some((each) => each === labels[POOL_LABEL]));
  const chosen = spec?.nova ? selectedServerIds(spec.nova, { controlPlane: spec.controlPlane && true }, nodes) : [];
  return new Set([...chosen, ...labelled.map(({ serverId }) => serverId)]);
}

/**
 * A server with ownership metadata is skipped, because it belongs to the pool that the metadata names, whatever a
 * journal says.
 */
export async function assertAdopted(
  pool: NovaPool,
  context: AdoptionContext,
  adopter: Pick<Adopter, "candidate">,
): Promise<void> {
  const { name, journal, adopted } = pool;
  if (!journal || !adopted) return;
  const confirmed = confirmedServerIds(pool, context);
  for (const id of adopted.serverIds.filter((each) => context.view.serverIds.has(each) && !confirmed.has(each))) {
    const server = await adopter.candidate(id);
    if (!server || server.status === "deleting" || ownershipOf(server)) continue;
    const message =
      `the journal of pool ${name} says that it adopted server ${server.name} (${id}), and nothing else does. ` +
      `If it did, restore nova.adopt. If not, delete ConfigMap kube-system/node-rollout-${name}, ` +
      "so that the pool's own servers are found again.";
    throw new ConfigError([{ path: "", message, reason: "OwnershipConflict" }]);
  }
}
