/** Tells apart the kinds of pod that nothing will make again elsewhere: a node's own pods, and work that runs once. */
import { NODE_NAME_FIELD, type Pod, type Selector } from "./cluster.ts";
import { HOSTNAME_LABEL, isVirtualMachine } from "./well-known.ts";

const onlyNodeOf = (selector: Selector): string | undefined =>
  selector.find(
    ({ key, operator, values }) =>
      (key === HOSTNAME_LABEL || key === NODE_NAME_FIELD) && operator === "In" && values.length === 1,
  )?.values[0];

/** Returns the name or the hostname of the one node that the pod's spec allows, if it allows only one. */
export function pinnedNodeOf({ wasCreatedBound, nodeName, constraints }: Pod): string | undefined {
  if (wasCreatedBound) return nodeName;
  const [term, anotherTerm] = constraints.nodeAffinity ?? [];
  return onlyNodeOf(constraints.nodeSelector) ?? (term && !anotherTerm ? onlyNodeOf(term) : undefined);
}

/** A build may select a node for its devices or its cache, so the mounts of a pod that could be one say nothing. */
const mountsNodeFiles = ({ usesHost, restartPolicy, wasCreatedBound, hasReadinessProbe }: Pod): boolean =>
  usesHost && (restartPolicy === "Always" || wasCreatedBound || hasReadinessProbe);

/** The pod is pinned to a node, and it mounts that node's files or is named or labelled after it. */
export function servesItsNode(pod: Pod): boolean {
  const node = pinnedNodeOf(pod);
  if (node === undefined || pod.claims.length > 0) return false;
  return mountsNodeFiles(pod) || pod.name.includes(node) || Object.values(pod.labels).includes(node);
}

const hasBuiltInOwner = ({ owner }: Pod): boolean => owner !== undefined && owner.kind !== "Custom";

/**
 * Some operators give their servers the restart policy Never, because they restart them themselves. Such a pod serves
 * its node, has a readiness probe, or runs a virtual machine.
 */
export function runsOnce(pod: Pod): boolean {
  if (pod.owner?.kind === "Job") return true;
  if (pod.restartPolicy === "Always" || pod.mirror || hasBuiltInOwner(pod)) return false;
  return !servesItsNode(pod) && !pod.hasReadinessProbe && !isVirtualMachine(pod);
}

/**
 * An operator runs this pod for one node, as a DaemonSet would. A pod with no owner counts only if it mounts the node's
 * files, since a person may have pinned it.
 */
export function isNodeAgent(pod: Pod): boolean {
  if (pod.mirror || hasBuiltInOwner(pod)) return false;
  if (!pod.owner) return mountsNodeFiles(pod) && servesItsNode(pod);
  return servesItsNode(pod) || (pod.wasCreatedBound && pod.claims.length === 0 && !runsOnce(pod));
}
