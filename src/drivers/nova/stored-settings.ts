/** A Nova pool keeps these values in the settings of its groups, and so in its journal. They are a stored format. */
import type { GroupSettings } from "../../engine/model/cloud.ts";

/** Keys in the settings of a Nova group, which a pool's journal keeps as `inherited`. */
const CLUSTER = "node-rollout/nova-cluster";
const PROJECT = "node-rollout/nova-project";
const ADOPTED = "node-rollout/nova-adopted";
const PORTS = "node-rollout/nova-adopted-ports";
const VOLUMES = "node-rollout/nova-adopted-volumes";

/** The cluster name and the project under which a Nova pool's servers are found. */
export interface NovaPoolScope {
  readonly cluster: string;
  readonly project: string;
}

/** The ids of ports and boot volumes. */
export interface PortsAndVolumes {
  readonly ports: readonly string[];
  readonly volumes: readonly string[];
}

/** The ports and volumes are those that the servers had when they were adopted. They may outlive the servers. */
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

/** Returns undefined for a group of another driver. */
export function novaPoolScopeOf({ labels }: Labelled): NovaPoolScope | undefined {
  const { [CLUSTER]: cluster, [PROJECT]: project } = labels;
  return cluster === undefined || project === undefined ? undefined : { cluster, project };
}

export function adoptedServersOf({ labels }: Labelled): AdoptedServers | undefined {
  const listed = (key: string): string[] => labels[key]?.split(" ").filter(Boolean) ?? [];
  const [group, ...serverIds] = listed(ADOPTED);
  return group === undefined ? undefined : { group, serverIds, ports: listed(PORTS), volumes: listed(VOLUMES) };
}
