/**
 * Checks that the kubeconfig and the credentials lead to the pool's cluster. With the wrong kubeconfig its servers
 * would look empty, and with the wrong credentials they would look deleted.
 */
import type { NovaPool } from "./pool.ts";
import { ConfigError } from "../../lib/errors.ts";
import { type NovaPoolScope, novaPoolScopeOf } from "./stored-settings.ts";
import { POOL_LABEL } from "../../engine/model/node-state.ts";
import type { CloudView } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { serverIdsOf } from "../../engine/model/server-node-match.ts";

const clusterMismatch = (path: string, message: string): ConfigError =>
  new ConfigError([{ path, message, reason: "ClusterMismatch" }]);

export const wrongProjectError = (owner: NovaPoolScope, project: string): ConfigError =>
  clusterMismatch(
    "cloud",
    `the credentials are for project ${project}, but the Nova pools of cluster ${owner.cluster} are in project ` +
      `${owner.project}. Use that project's credentials.`,
  );

export function assertSameClusterIdentity({ name, journal }: NovaPool, clusterIdentity: NovaPoolScope): void {
  const recorded = journal && novaPoolScopeOf(journal.inherited);
  if (recorded && recorded.cluster !== clusterIdentity.cluster) {
    throw clusterMismatch(
      "kubeconfig",
      `it leads to a cluster whose pool ${name} was made under the name ${recorded.cluster}, not ${clusterIdentity.cluster}. ` +
        "Use the right kubeconfig, or set cluster back: a Nova pool's cluster cannot be renamed.",
    );
  }
  if (recorded && recorded.project !== clusterIdentity.project)
    throw wrongProjectError(recorded, clusterIdentity.project);
}

/** `view` must hold only Nova's groups, and `pools` only the pools of this cluster and project. */
export function assertSameServers(
  clusterIdentity: NovaPoolScope,
  pools: readonly NovaPool[],
  nodes: readonly Node[],
  view: CloudView,
): void {
  const joined = new Set(nodes.flatMap(serverIdsOf));
  const journalled = new Set(pools.flatMap(({ journal }) => journal?.generations.map(({ group }) => group) ?? []));
  const groups = [...view.groups.values()].filter(({ size }) => size > 0);
  const isKnown = groups.some(({ name, members }) => journalled.has(name) || members.some(({ id }) => joined.has(id)));
  const server = groups[0]?.members[0];
  if (server && !isKnown) {
    throw clusterMismatch(
      "kubeconfig",
      `it is for another cluster: it knows no server of ${clusterIdentity.cluster}, such as ${server.name}. ` +
        "Use the right one, or give this cluster a name that no other in the project has.",
    );
  }
  if ([...view.serverIds].some((id) => joined.has(id))) return;
  const isStrict = pools.some(({ specs, journal }) => !journal && specs[0]?.nova?.hybrid === false);
  const isOurs = ({ labels }: Node): boolean => pools.some(({ name }) => name === labels[POOL_LABEL]);
  const node = nodes.find((each) => each.ready && (isStrict || isOurs(each)));
  if (!node) return;
  throw clusterMismatch(
    "kubeconfig",
    `none of its nodes, such as ${node.name}, which is Ready, is a server of project ${clusterIdentity.project} in this ` +
      "region. Check the kubeconfig, the credentials and the region." +
      (isOurs(node) ? "" : " If the cluster's other nodes do run elsewhere, set nova.hybrid to true."),
  );
}
