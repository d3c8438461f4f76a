/** Finds what rules out a change to a pool, before anything changes. */
import { isShutDown } from "../../engine/model/well-known.ts";
import { ConfigError, type FieldError, type Problem } from "../../lib/errors.ts";
import type { PoolChange, PreparedPool } from "../plugin.ts";
import { flavorIn, imageIn, isOpenStack, textAt } from "./infrastructure.ts";
import { hasLostNode, isDeleting } from "./members.ts";
import { describeOwned, ownerOf } from "./ownership.ts";
import { deploymentsOf, sourceOf } from "./pools.ts";
import { type ClusterObjects, type Deployment, templateReferencesOf } from "./reader.ts";
import { settingsOf } from "./schema.ts";
import { versionConflict } from "./version-checks.ts";

const versionOf = ({ raw }: Deployment): string | undefined => raw.spec.template.spec.version;

function missingSourceError({ spec }: PoolChange, { deployments }: ClusterObjects): FieldError {
  const { copyOf } = settingsOf(spec);
  const names = deployments.map(({ group, raw: { metadata } }) =>
    group === metadata.name ? group : `${group} (for ${metadata.name})`,
  );
  const choices = `The cluster's MachineDeployments are: ${names.join(", ") || "none"}.`;
  const [path, name] = spec.adopt === undefined ? ["clusterApi.copyOf", copyOf] : ["adopt", spec.adopt];
  if (name !== undefined)
    return { path, message: `the cluster has no MachineDeployment ${name}. ${choices}`, reason: "UnresolvedReference" };
  return {
    path,
    message: `is missing. Name a MachineDeployment here to copy it, or in adopt to take it over. ${choices}`,
  };
}

/** A pool that has emptied a MachineDeployment no longer cares who writes it. */
function ownershipErrors({ pool }: PoolChange, { deployments }: ClusterObjects, booting: Deployment): FieldError[] {
  return deploymentsOf(pool, deployments).flatMap(({ raw, group }) => {
    const owner = ownerOf(raw);
    const isLeftBehind = raw.spec.replicas === 0 && group !== booting.group;
    if (owner === undefined || isLeftBehind) return [];
    const message = `MachineDeployment ${raw.metadata.name} ${describeOwned(group, owner)}`;
    return { path: "adopt", message, reason: "OwnershipConflict" };
  });
}

function imagePathErrors({ spec }: PoolChange, { infrastructure, group }: Deployment): FieldError[] {
  if (!infrastructure) return [];
  const { imagePath } = settingsOf(spec);
  const { kind, metadata } = infrastructure;
  const path = "clusterApi.imagePath";
  const own = infrastructure.spec.template.spec ?? {};
  if (imagePath === undefined) {
    // A copy replaces OpenStack's image in any form, but an adoption has to compare it with the config's.
    if (isOpenStack(kind) && (group !== spec.adopt || imageIn(kind, own, []) !== undefined)) return [];
    const example = `spec.template.spec.${isOpenStack(kind) ? "image.imageRef.name" : "ami.id"}`;
    const message = `is missing. Give the field of ${kind} ${metadata.name} that names its image, such as ${example}.`;
    return [{ path, message }];
  }
  const message = `is ${imagePath}, but ${kind} ${metadata.name} has no text there. Give the field that names its image.`;
  return textAt(own, imagePath) === undefined ? [{ path, message }] : [];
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

function versionErrors({ spec }: PoolChange, booting: Deployment, objects: ClusterObjects): FieldError[] {
  const conflict = versionConflict(settingsOf(spec).version ?? versionOf(booting), booting, objects);
  if (conflict === undefined) return [];
  const message = `${conflict}. Give the control plane's version, and an image that has it.`;
  return [{ path: "clusterApi.version", message, reason: "KubeletVersionSkew" }];
}

/** Nothing would ever show that such a Machine's server is gone, so a rollout could only time out on it. */
function lostNodeErrors({ pool }: PoolChange, { deployments }: ClusterObjects): FieldError[] {
  return deploymentsOf(pool, deployments)
    .flatMap(({ machines }) => machines.filter(hasLostNode))
    .map(({ raw: { metadata } }) => ({
      path: "",
      reason: "NodeNotRegistered",
      message: `the Node of Machine ${metadata.name} has been deleted. Restart its kubelet, or delete the Machine.`,
    }));
}

/** A return to an earlier config grows that config's MachineDeployment again, if it is still there. */
function reusedDeployment({ pool, template }: PoolChange, { deployments }: ClusterObjects): Deployment | undefined {
  const generations = pool.journal?.generations.filter(({ hash }) => hash === template.hash) ?? [];
  return deployments.find((each) => !isDeleting(each) && generations.some(({ group }) => group === each.group));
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
  const booting = reusedDeployment(change, objects) ?? source;
  const errors = [
    ...ownershipErrors(change, objects, booting),
    ...missingTemplateErrors(booting),
    ...imagePathErrors(change, source),
    ...flavorErrors(change, source),
    ...unreachableErrors(change),
  ];
  if (errors.length > 0) throw new ConfigError(errors);
  return {
    pool: change.pool,
    warnings: flavorWarnings(change, source),
    bootErrors: [...versionErrors(change, booting, objects), ...lostNodeErrors(change, objects)],
    rollbackBlockedReason: versionConflict(versionOf(source), source, objects),
  };
}
