/** Describes Machines as the engine's members. */
import type { RawCondition, RawMachine } from "../../clients/cluster-api/objects.ts";
import type { Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { isShutDown } from "../../engine/model/well-known.ts";
import { serverIdOf } from "../openstack/conventions.ts";
import { imageIn, instanceConditionOf } from "./infrastructure.ts";
import type { Machine } from "./reader.ts";

export const isDeleting = ({ raw }: { readonly raw: Pick<RawMachine, "metadata"> }): boolean =>
  raw.metadata.deletionTimestamp !== undefined;

export const describeCondition = ({ type, reason, message }: RawCondition): string =>
  `${type}: ${[message, reason].find(Boolean) ?? "no reason given"}`;

/** Says why a Machine has no server yet. */
export function pendingReasonOf({ raw }: Machine): string | undefined {
  const unmet = raw.status?.conditions?.filter(({ status }) => status === "False") ?? [];
  const condition = [/^Bootstrap/, /^InfrastructureReady$/]
    .map((pattern) => unmet.find(({ type }) => pattern.test(type)))
    .find(Boolean);
  return condition && describeCondition(condition);
}

/** Since v1beta2 no Machine fails for good, so only its provider's own status shows that its server has. */
function faultOf({ raw, infrastructure }: Machine): string | undefined {
  const { reason, message = "its server is in the state ERROR" } = instanceConditionOf(infrastructure);
  return reason === "InstanceStateError" ? message : raw.status?.failureMessage;
}

const isServerDeleted = ({ infrastructure }: Machine): boolean =>
  instanceConditionOf(infrastructure).reason === "InstanceDeleted";

/** The reason is NodeDeleted in v1beta2, and NodeNotFound in v1beta1. */
export const hasLostNode = (machine: Machine): boolean =>
  !isDeleting(machine) &&
  !isServerDeleted(machine) &&
  machine.raw.status?.nodeRef !== undefined &&
  (machine.raw.status.conditions ?? []).some(
    ({ type, reason = "" }) => type === "NodeHealthy" && ["NodeDeleted", "NodeNotFound"].includes(reason),
  );

/** It is undefined until the Machine has a server, unless it never will. */
export function memberIdOf(machine: Machine): string | undefined {
  const { spec, metadata } = machine.raw;
  if (spec.providerID) return serverIdOf(spec.providerID) ?? spec.providerID.toLowerCase();
  return faultOf(machine) === undefined ? undefined : metadata.uid;
}

/** The providers do not go on watching a server, but the cloud controller reports one that is off. */
function statusOf(machine: Machine, node: Node | undefined): Member["status"] {
  if (isDeleting(machine)) return "deleting";
  if (isServerDeleted(machine) || (node && isShutDown(node))) return "off";
  // A server that has joined may still run pods, whatever its Machine says.
  return faultOf(machine) !== undefined && !machine.raw.status?.nodeRef ? "failed" : "running";
}

export function memberOf(
  machine: Machine,
  nodeNamed: (name: string) => Node | undefined,
  imagePaths: readonly string[],
): Member | undefined {
  const id = memberIdOf(machine);
  if (id === undefined) return undefined;
  const { metadata, spec, status = {} } = machine.raw;
  const { kind = "", spec: own = {} } = machine.infrastructure ?? {};
  return {
    id,
    name: metadata.name,
    status: statusOf(machine, status.nodeRef && nodeNamed(status.nodeRef.name)),
    imageId: imageIn(kind, own, imagePaths),
    fault: faultOf(machine),
    addresses: ["InternalIP", "ExternalIP"].flatMap((wanted) =>
      (status.addresses ?? []).flatMap(({ type, address }) => (type === wanted ? address : [])),
    ),
    zone: spec.failureDomain,
  };
}
