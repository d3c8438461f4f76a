import type { OpenStack } from "../../clients/openstack/index.ts";
import { ConfigError } from "../../lib/errors.ts";
import { isUuid } from "../../config/schema/values.ts";
import { standaloneCluster, parseStandaloneClusterId } from "../../drivers/openstack/cluster-identity.ts";

/** Finds the same cluster id as the agent does, without asking Kubernetes. */
export async function resolveClusterId(cloud: OpenStack, reference: string, isNova: boolean): Promise<string> {
  if (parseStandaloneClusterId(reference)) return reference;
  const found = !isNova || (await cloud.hasMagnum()) ? await cloud.findCluster(reference) : undefined;
  if (found) return found.uuid;
  if (isNova)
    return isUuid(reference) ? reference : standaloneCluster({ cluster: reference, project: cloud.projectId }).uuid;
  const names = (await cloud.listClusterNames()).join(", ") || "none";
  const message = `this project has no cluster "${reference}"; it has ${names}. Check the credentials (${cloud.source}).`;
  throw new ConfigError([{ path: "cluster", message, reason: "UnresolvedReference" }]);
}
