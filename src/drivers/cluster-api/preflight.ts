/** Finds what rules out a change to a pool, before anything changes. */
import { CONTROL_PLANE_LABEL } from "../../clients/cluster-api/objects.ts";
import { isShutDown } from "../../engine/model/well-known.ts";
import { ConfigError, type FieldError, type Problem } from "../../lib/errors.ts";
import type { PoolChange, PreparedPool } from "../plugin.ts";
import { flavorIn, isOpenStack, textAt } from "./infrastructure.ts";
import { describeOwned, ownerOf } from "./ownership.ts";
import { deploymentsOf, sourceOf } from "./pools.ts";
import { type ClusterObjects, type Deployment, templateReferencesOf } from "./reader.ts";
import { isKubeadm } from "./registration.ts";
import { settingsOf } from "./schema.ts";

function missingSourceError({ spec }: PoolChange, { deployments }: ClusterObjects): FieldError {
  const { copyOf } = settingsOf(spec);
  const choices = `The cluster's MachineDeployments are: ${deployments.map(({ group }) => group).join(", ") || "none"}.`;
  const [path, name] = spec.adopt === undefined ? ["clusterApi.copyOf", copyOf] : ["adopt", spec.adopt];
  if (name !== undefined)
    return { path, message: `the cluster has no MachineDeployment ${name}. ${choices}`, reason: "UnresolvedReference" };
  return {
    path,
    message: `is missing. Name a MachineDeployment here to copy it, or in adopt to take it over. ${choices}`,
  };
}

/** A pool that has emptied a MachineDeployment no longer cares who writes it. */
function ownershipErrors({ pool }: PoolChange, { deployments }: ClusterObjects): FieldError[] {
  return deploymentsOf(pool, deployments).flatMap(({ raw, group }) => {
    const owner = ownerOf(raw);
    const isLeftBehind = raw.spec.replicas === 0 && pool.journal !== undefined && pool.journal.settled?.group !== group;
    if (owner === undefined || isLeftBehind) return [];
    const message = `MachineDeployment ${raw.metadata.name} ${describeOwned(group, owner)}`;
    return { path: "adopt", message, reason: "OwnershipConflict" };
  });
}

function imagePathErrors({ spec }: PoolChange, { infrastructure }: Deployment): FieldError[] {
  if (!infrastructure) return [];
  const { imagePath } = settingsOf(spec);
  const { kind, metadata } = infrastructure;
  const path = "clusterApi.imagePath";
  if (imagePath === undefined) {
    const message = `is missing. Give the field of ${kind} ${metadata.name} that names its image, such as spec.template.spec.ami.id.`;
    return isOpenStack(kind) ? [] : [{ path, message }];
  }
  const message = `is ${imagePath}, but ${kind} ${metadata.name} has no text there. Give the field that names its image.`;
  return textAt(infrastructure.spec.template.spec ?? {}, imagePath) === undefined ? [{ path, message }] : [];
}

const flavorOf = ({ infrastructure }: Deployment): string =>
  flavorIn(infrastructure?.kind ?? "", infrastructure?.spec.template.spec ?? {});

function flavorErrors({ spec }: PoolChange, source: Deployment): FieldError[] {
  const kind = source.infrastructure?.kind;
  if (kind === undefined || isOpenStack(kind) === (spec.flavor !== undefined)) return [];
  const message = isOpenStack(kind)
    ? `is missing. MachineDeployment ${source.raw.metadata.name} has ${flavorOf(source)}.`
    : `means nothing to a ${kind}. Remove it.`;
  return [{ path: "flavor", message }];
}

/** Only the cloud could stop such a server, and the pool has no credentials for it. */
function unreachableErrors({ replacing, nodes }: PoolChange): FieldError[] {
  return nodes
    .filter((node) => node.unreachable && !isShutDown(node) && replacing.includes(node.serverId ?? ""))
    .map(({ name }) => ({
      path: "",
      reason: "NodeUnreachable",
      message:
        `node ${name} is unreachable, so its pods may still be running, and Cluster API cannot stop a server. ` +
        "Stop it in the cloud, or delete its Machine.",
    }));
}

function missingTemplateErrors({ raw, infrastructure, bootstrap }: Deployment): FieldError[] {
  return templateReferencesOf(raw)
    .filter((_, index) => ![infrastructure, bootstrap][index])
    .map(({ kind, name }) => ({
      path: "",
      reason: "UnresolvedReference",
      message: `MachineDeployment ${raw.metadata.name} names ${kind} ${name}, which does not exist. Create it again.`,
    }));
}

const minorOf = (version: string): string => version.split(".", 2).join(".");

/**
 * Returns the control plane's version if Cluster API would make no Machine of this one, as kubeadm joins only its own
 * minor version: https://cluster-api.sigs.k8s.io/tasks/experimental-features/machineset-preflight-checks
 */
function conflictingVersion(
  version: string | undefined,
  source: Deployment,
  objects: ClusterObjects,
): string | undefined {
  const skipped = source.raw.metadata.annotations?.["machineset.cluster.x-k8s.io/skip-preflight-checks"] ?? "";
  if (version === undefined || !isKubeadm(source.bootstrap) || /\b(All|KubeadmVersionSkew)\b/.test(skipped))
    return undefined;
  const versions = objects.machines.flatMap(({ raw }) =>
    raw.metadata.labels?.[CONTROL_PLANE_LABEL] === undefined ? [] : (raw.spec.version ?? []),
  );
  return versions.some((other) => minorOf(other) === minorOf(version)) ? undefined : versions[0];
}

function versionFindings(
  { spec }: PoolChange,
  source: Deployment,
  objects: ClusterObjects,
): Omit<PreparedPool, "pool" | "warnings"> {
  const present = source.raw.spec.template.spec.version;
  const wanted = settingsOf(spec).version ?? present;
  const [forward, back] = [wanted, present].map((version) => conflictingVersion(version, source, objects));
  const describe = (version = "", controlPlane = ""): string =>
    `Cluster API makes no Machine of ${version} for a control plane of ${controlPlane}`;
  const message = `${describe(wanted, forward)}. Give the control plane's version, and an image that has it.`;
  return {
    bootErrors: forward ? [{ path: "clusterApi.version", message, reason: "KubeletVersionSkew" }] : [],
    rollbackBlockedReason: back && describe(present, back),
  };
}

function flavorWarnings({ spec }: PoolChange, source: Deployment): Problem[] {
  const message =
    `The size of flavor ${spec.flavor ?? ""} is unknown without OpenStack's credentials, so the plan assumes that of ` +
    `${flavorOf(source)}. No pod is moved unless it fits on a node that has joined.`;
  return (spec.flavor ?? "") === flavorOf(source) ? [] : [{ reason: "PlanIncomplete", message }];
}

export function preparePool(change: PoolChange, objects: ClusterObjects): PreparedPool {
  const source = sourceOf(change.pool, objects.deployments);
  if (!source) throw new ConfigError([missingSourceError(change, objects)]);
  const errors = [
    ...ownershipErrors(change, objects),
    ...missingTemplateErrors(source),
    ...imagePathErrors(change, source),
    ...flavorErrors(change, source),
    ...unreachableErrors(change),
  ];
  if (errors.length > 0) throw new ConfigError(errors);
  return { pool: change.pool, warnings: flavorWarnings(change, source), ...versionFindings(change, source, objects) };
}
