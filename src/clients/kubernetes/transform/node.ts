import type { Node, Taint, TaintEffect } from "../../../engine/model/cluster.ts";
import type { RawNode } from "../api-types.ts";
import { parseQuantities, resourcesOf } from "./quantity.ts";
import { pickLabels } from "./selectors.ts";
import { CLUSTER_API_ANNOTATIONS, CORDON_TAINT, NO_SCALE_DOWN } from "../../../engine/model/well-known.ts";

/** By convention a condition is healthy when it is False, unless its type ends in "Ready". */
const healthyStatusOf = (type: string): string => (/(?<!Not)Ready$/.test(type) ? "True" : "False");

/**
 * The node lifecycle controller copies a cordon to a taint with a delay. On an uncordoned node that taint is about to
 * be removed, so it is left out.
 */
const taintsOf = ({ taints = [], unschedulable }: NonNullable<RawNode["spec"]>): Taint[] =>
  taints
    .filter(({ key }) => unschedulable === true || key !== CORDON_TAINT.key)
    .map(({ key, value, effect, timeAdded }) => ({
      key,
      ...(value && { value }),
      effect: effect as TaintEffect,
      ...(timeAdded && { timeAdded }),
    }));

const isReadAnnotation = (key: string): boolean =>
  key.startsWith("node-rollout/") || key === NO_SCALE_DOWN || CLUSTER_API_ANNOTATIONS.includes(key);

export const timeOf = (text: string | undefined): number | undefined => (text ? Date.parse(text) : undefined);

export function transformNode({ metadata, spec = {}, status = {} }: RawNode): Node {
  const { name, uid, resourceVersion, labels = {} } = metadata;
  const { conditions = [], volumesAttached = [], addresses = [] } = status;
  const { systemUUID, kubeletVersion, osImage, kernelVersion, bootID } = status.nodeInfo ?? { kubeletVersion: "" };
  const machineId = systemUUID ? systemUUID.toLowerCase() : undefined;
  return {
    name,
    uid,
    resourceVersion,
    providerId: spec.providerID,
    // Only a driver knows the form of its provider ids, so the service replaces this where one recognizes the id.
    serverId: machineId,
    machineId,
    labels,
    annotations: pickLabels(metadata.annotations, isReadAnnotation),
    taints: taintsOf(spec),
    cordoned: spec.unschedulable === true,
    ready: conditions.some(({ type, status: holds }) => type === "Ready" && holds === "True"),
    createdAt: timeOf(metadata.creationTimestamp),
    readyChangedAt: timeOf(conditions.find(({ type }) => type === "Ready")?.lastTransitionTime),
    unreachable: conditions.some(({ type, status: holds }) => type === "Ready" && holds === "Unknown"),
    badConditions: conditions
      .filter(({ type, status: holds }) => holds !== healthyStatusOf(type))
      .map(({ type, status: holds, message, reason }) => `${type}=${holds}: ${message ?? reason ?? "no reason given"}`),
    capacity: resourcesOf(parseQuantities(status.capacity)),
    allocatable: resourcesOf(parseQuantities(status.allocatable)),
    kubeletVersion,
    osImage,
    kernelVersion,
    bootId: bootID === "" ? undefined : bootID,
    addresses: ["InternalIP", "ExternalIP"].flatMap((kind) =>
      addresses.filter(({ type }) => type === kind).map(({ address }) => address),
    ),
    attachedVolumes: volumesAttached.map((volume) => volume.name),
  };
}
