/** Describes a cluster's MachineDeployments as the engine's groups. */
import { PAUSED_ANNOTATION, type RawCluster, type RawMachineDeployment } from "../../clients/cluster-api/objects.ts";
import { type CloudView, EVERY_CAPABILITY, type Group, type GroupSettings } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { DriverPool } from "../plugin.ts";
import { rangeOf } from "./autoscaler.ts";
import { flavorIn, imageIn } from "./infrastructure.ts";
import { CLUSTER_SETTING, VERSION_SETTING } from "./marks.ts";
import { describeCondition, isDeleting, memberIdOf, memberOf, pendingReasonOf } from "./members.ts";
import { deploymentsOf, imagePathsOf, sourceOf } from "./pools.ts";
import type { ClusterObjects, Deployment } from "./reader.ts";
import { registrationOf } from "./registration.ts";

/**
 * Cluster API copies a Machine's labels of these domains to its Node:
 * https://cluster-api.sigs.k8s.io/reference/api/metadata-propagation
 */
export const isCopiedToNode = (key: string): boolean =>
  /^(node-role\.kubernetes\.io|([^/]+\.)?node-restriction\.kubernetes\.io|([^/]+\.)?node\.cluster\.x-k8s\.io)\//.test(
    key,
  );

export const isPaused = ({ metadata, spec }: RawCluster | RawMachineDeployment): boolean =>
  spec.paused === true || metadata.annotations?.[PAUSED_ANNOTATION] !== undefined;

function clusterUnavailableReason(cluster: RawCluster): string | undefined {
  if (isDeleting({ raw: cluster })) return `Cluster ${cluster.metadata.name} is being deleted`;
  return isPaused(cluster)
    ? `Cluster ${cluster.metadata.name} is paused, so Cluster API changes no Machine`
    : undefined;
}

/** While a MachineDeployment has two MachineSets, Cluster API chooses which of them shrinks. */
function deploymentUnavailableReason({ raw, machines }: Deployment): string | undefined {
  const subject = `MachineDeployment ${raw.metadata.name}`;
  if (isPaused(raw)) return `${subject} is paused, so Cluster API changes none of its Machines`;
  const sets = machines.flatMap((each) => (isDeleting(each) ? [] : each.raw.metadata.ownerReferences?.[0]?.uid));
  return new Set(sets).size > 1 ? `Cluster API is itself replacing the Machines of ${subject}` : undefined;
}

/** Says why these MachineDeployments must not be resized now. */
export const unavailableReason = (cluster: RawCluster, deployments: readonly Deployment[]): string | undefined =>
  clusterUnavailableReason(cluster) ?? deployments.map(deploymentUnavailableReason).find(Boolean);

function settingsOf({ metadata }: RawCluster, deployment: Deployment | undefined): GroupSettings {
  const { metadata: machine, spec } = deployment?.raw.spec.template ?? {};
  const { nodeLabels, taints } = registrationOf(deployment?.bootstrap);
  const copied = Object.entries(machine?.labels ?? {}).filter(([key]) => isCopiedToNode(key));
  return {
    role: "worker",
    labels: { [CLUSTER_SETTING]: metadata.name, ...(spec?.version && { [VERSION_SETTING]: spec.version }) },
    nodeLabels: { ...nodeLabels, ...Object.fromEntries(copied) },
    taints,
  };
}

function statusReasonOf(cluster: RawCluster, deployment: Deployment): string | undefined {
  const { status = {} } = deployment.raw;
  const pending = deployment.machines.find((machine) => memberIdOf(machine) === undefined && !isDeleting(machine));
  const pendingReason = pending && pendingReasonOf(pending);
  const scaling = (status.v1beta2 ?? status).conditions?.find(
    (condition) => condition.type.startsWith("Scaling") && condition.status === "True",
  );
  return (
    unavailableReason(cluster, [deployment]) ??
    (pendingReason && `Machine ${pending.raw.metadata.name} has no server (${pendingReason})`) ??
    (scaling && describeCondition(scaling))
  );
}

function statusOf(deployment: Deployment, members: Group["members"]): Group["status"] {
  if (isDeleting(deployment)) return "deleting";
  const { raw, machines } = deployment;
  const present = members.filter(({ status }) => status !== "deleting");
  return [machines.length, present.length].every((count) => count === raw.spec.replicas) ? "stable" : "changing";
}

function groupOf(cluster: RawCluster, deployment: Deployment, members: Group["members"], imagePaths: string[]): Group {
  const { raw, group, pool, infrastructure } = deployment;
  const [kind, spec] = [infrastructure?.kind ?? "", infrastructure?.spec.template.spec ?? {}];
  const status = statusOf(deployment, members);
  return {
    name: group,
    size: raw.spec.replicas ?? 0,
    range: rangeOf(raw),
    status,
    statusReason: status === "stable" ? undefined : statusReasonOf(cluster, deployment),
    imageId: imageIn(kind, spec, imagePaths),
    flavorName: flavorIn(kind, spec),
    settings: settingsOf(cluster, deployment),
    madeFor: pool,
    controlPlane: false,
    // A MachineDeployment that somebody else wrote stays, empty.
    can: { ...EVERY_CAPABILITY, delete: pool !== undefined },
    members,
    // Cluster API deletes a Machine's Node itself.
    staleNodes: [],
  };
}

export function viewOf(objects: ClusterObjects, nodes: readonly Node[], pools: readonly DriverPool[]): CloudView {
  const { cluster, deployments, machines } = objects;
  const imagePaths = imagePathsOf(pools);
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const groups = deployments.map((deployment) => {
    const members = deployment.machines.flatMap((each) => memberOf(each, (name) => byName.get(name), imagePaths) ?? []);
    return groupOf(cluster, deployment, members, imagePaths);
  });
  const traitsOf = (pool: DriverPool | undefined): Pick<CloudView, "defaults" | "forcedImageId" | "unavailable"> => ({
    defaults: { settings: settingsOf(cluster, pool && sourceOf(pool, deployments)), can: EVERY_CAPABILITY },
    forcedImageId: undefined,
    unavailable: unavailableReason(cluster, pool ? deploymentsOf(pool, deployments) : []),
  });
  return {
    ...traitsOf(undefined),
    groups: new Map(groups.map((group) => [group.name, group])),
    serverIds: new Set(machines.flatMap((machine) => memberIdOf(machine) ?? [])),
    quota: { instances: Infinity, vcpus: Infinity, ramMiB: Infinity },
    // A pool may be listed twice, and the first has its config.
    forPool: new Map(pools.toReversed().map((pool) => [pool.name, traitsOf(pool)])),
  };
}
