/** Finds the arguments of the pool that `pulumi import` names. It only reads: the next update adopts the servers. */
import { parseAccess } from "../../src/config/cluster-access.ts";
import type { Properties } from "../../src/config/plugin-properties.ts";
import { ConfigError } from "../../src/lib/errors.ts";
import type { ClusterAccess, ImportProposal } from "../../src/service/index.ts";

export type ProposalFinder = (access: ClusterAccess) => Promise<ImportProposal[]>;

const refusal = (message: string): ConfigError =>
  new ConfigError([{ path: "", reason: "UnresolvedReference", message }]);

/** The id is CLUSTER/GROUP. Servers that have no group go by the name that `node-rollout import` gives their pool. */
export async function importedArguments(id: string, findProposals: ProposalFinder): Promise<Properties> {
  // The name of a Cluster API cluster has a slash of its own.
  const [, cluster, group] = /^(.+)\/([^/]+)$/.exec(id) ?? [];
  const { access, fieldErrors } = parseAccess({ cluster });
  if (group === undefined || fieldErrors.length > 0)
    throw refusal(`cannot import "${id}". Write the id as CLUSTER/GROUP, such as prod/default-worker.`);
  const proposals = await findProposals(access);
  const adoptions = proposals.filter((proposal) => proposal.kind === "adopt");
  const found = adoptions.find(({ pool, config }) => (config.adopt ?? pool) === group);
  if (found) return { ...found.config, name: found.pool, cluster: access.cluster };
  const skipped = proposals.find(
    (proposal) => proposal.kind === "skip" && "group" in proposal && proposal.group === group,
  );
  if (skipped?.kind === "skip") throw refusal(`node group ${group} ${skipped.reason}`);
  const ids = adoptions.map(({ pool, config }) => `${access.cluster}/${config.adopt ?? pool}`);
  throw refusal(`cannot import "${id}". What this cluster has to import is: ${ids.join(", ") || "nothing"}.`);
}
