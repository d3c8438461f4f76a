/** What the engine knows of a Nova pool: a digest of its servers' settings, and where they live. */
import { createHash } from "node:crypto";
import type { FieldError } from "../../lib/errors.ts";
import type { GroupSettings } from "./cloud.ts";
import type { NovaSpec } from "../../drivers/nova/schema.ts";

/** Stored in group names: whatever changes this for an existing config rolls every Nova pool. */
export function novaTemplateHash(nova: NovaSpec): string {
  const { networks, securityGroups, zones, keyPair, serverGroup, userData, bootVolume, metadata, configDrive } = nova;
  const hashedFields = [
    ...[networks, securityGroups, zones].map((list) => list.toSorted()),
    ...[keyPair, serverGroup, userData?.trimEnd(), bootVolume?.size, bootVolume?.type, configDrive],
    Object.entries(metadata).sort(([a], [b]) => (a < b ? -1 : 1)),
  ];
  return createHash("sha256").update(JSON.stringify(hashedFields)).digest("hex").slice(0, 16);
}

/** Keys in the settings of a Nova group, which a pool's journal keeps as `inherited`. */
const CLUSTER = "node-rollout/nova-cluster";
const PROJECT = "node-rollout/nova-project";
const ADOPTED = "node-rollout/nova-adopted";
const PORTS = "node-rollout/nova-adopted-ports";
const VOLUMES = "node-rollout/nova-adopted-volumes";

/** Under which name, and in which project, a Nova pool's servers are found. */
export interface NovaPoolScope {
  readonly cluster: string;
  readonly project: string;
}

/** The ids of ports and boot volumes. */
export interface PortsAndVolumes {
  readonly ports: readonly string[];
  readonly volumes: readonly string[];
}

/** With what the servers had when they were adopted, which may outlive them. */
export interface AdoptedServers extends PortsAndVolumes {
  readonly group: string;
  readonly serverIds: readonly string[];
}

type Labelled = Pick<GroupSettings, "labels">;

export const novaLabels = ({ cluster, project }: NovaPoolScope, adopted?: AdoptedServers): GroupSettings["labels"] => ({
  [CLUSTER]: cluster,
  [PROJECT]: project,
  ...(adopted && {
    [ADOPTED]: [adopted.group, ...adopted.serverIds].join(" "),
    [PORTS]: adopted.ports.join(" "),
    [VOLUMES]: adopted.volumes.join(" "),
  }),
});

/** Undefined for what Magnum makes. */
export function novaPoolScopeOf({ labels }: Labelled): NovaPoolScope | undefined {
  const { [CLUSTER]: cluster, [PROJECT]: project } = labels;
  return cluster === undefined || project === undefined ? undefined : { cluster, project };
}

export function adoptedServersOf({ labels }: Labelled): AdoptedServers | undefined {
  const listed = (key: string): string[] => labels[key]?.split(" ").filter(Boolean) ?? [];
  const [group, ...serverIds] = listed(ADOPTED);
  return group === undefined ? undefined : { group, serverIds, ports: listed(PORTS), volumes: listed(VOLUMES) };
}

export const poolKindChangeError = (toNova: boolean): FieldError => ({
  path: "nova",
  message:
    `cannot be ${toNova ? "added to a Magnum pool" : "taken from a Nova pool"}. Declare a pool of another name, ` +
    'run "pulumi up", and then remove this one, which drains it.',
});
