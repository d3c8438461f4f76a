/** Recognizes the names that Magnum's drivers give to servers. */
import type { MagnumDriverName } from "./backend.ts";
import { type ClusterRecord, type GroupSummary, isMaster } from "../../clients/openstack/magnum/records.ts";

export interface HeatName {
  readonly stack: string;
  /** The stack's name without its random suffix. */
  readonly stem: string;
  readonly master: boolean;
  readonly index: string;
}

export function parseHeatName(name: string): HeatName | undefined {
  const [, stack, stem, kind, index] = /^((.*)-[a-z0-9]{12})-(node|minion|master)-(\d+)$/.exec(name) ?? [];
  if (stack === undefined || stem === undefined || index === undefined) return undefined;
  return { stack, stem, index, master: kind === "master" };
}

const asStackName = (text: string): string =>
  text
    .replace(/[_.]/g, "-")
    .replace(/[^A-Za-z0-9-]/g, "")
    .toLowerCase();

/** Returns the prefix that the names of all this cluster's stacks share. */
export const clusterStem = (clusterName: string): string => asStackName(clusterName.slice(0, 20));

/**
 * Magnum truncates the names in a stack's name, so groups and even clusters can share a stem. For example, the groups
 * "workers-a1" and "workers-a2" of cluster "prod" both get "prod-workers-a". See _create_stack in
 * https://github.com/openstack/magnum/blob/22.0.0/magnum/drivers/heat/driver.py
 */
export const heatStem = (clusterName: string, group: Pick<GroupSummary, "name" | "is_default">): string =>
  asStackName(group.is_default ? clusterName.slice(0, 30) : `${clusterName.slice(0, 20)}-${group.name.slice(0, 9)}`);

/** Returns a group's name as the Helm driver writes it in labels and server names. */
export const sanitizeGroupName = (name: string): string =>
  name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .replace(/^-|-$/g, "");

/** Kubernetes cuts a name to this length before it adds its five random characters. */
const GENERATED_PREFIX_LENGTH = 58;
const RANDOM_PART = "-[a-z0-9]{5}";

/**
 * Whether a Cluster API driver could have given this name to a server of this group: the cluster's id, the group,
 * then random parts. One name can fit two groups, as "a-b2c4d-x7k9p" fits both "a" and "a-b2c4d".
 */
export function matchesMachineName(
  name: string,
  stackId: string,
  driver: MagnumDriverName,
  group: GroupSummary,
): boolean {
  const controlPlane = driver === "helm" ? "-control-plane" : "";
  const groupPart = `-${driver === "helm" ? sanitizeGroupName(group.name) : group.name}`;
  const prefix = stackId + (isMaster(group) ? controlPlane : groupPart);
  if (name.length >= GENERATED_PREFIX_LENGTH + 5) {
    return name.startsWith(`${prefix}-`.slice(0, GENERATED_PREFIX_LENGTH));
  }
  // vexxhost has one level more, and older releases put "infra" before the last two.
  const workerParts = driver === "helm" ? `(${RANDOM_PART}){1,2}` : `(${RANDOM_PART}){2,3}`;
  const parts = isMaster(group) && driver !== "helm" ? `(${RANDOM_PART}){1,2}` : workerParts;
  return name.startsWith(prefix) && new RegExp(`^${parts}$`).test(name.slice(prefix.length));
}

/** Whether a server or Node of this name could be part of this cluster. */
export function matchesClusterNaming(name: string, cluster: ClusterRecord, groups: readonly GroupSummary[]): boolean {
  const stem = parseHeatName(name)?.stem;
  if (stem !== undefined && groups.some((group) => heatStem(cluster.name, group) === stem)) return true;
  return !!cluster.stack_id && name.startsWith(`${cluster.stack_id}-`);
}
