/** Which nodes Kubernetes' service controller and OpenStack's cloud controller put in a Service's load balancer. */
import type { Node, Resource } from "../cluster/kinds.ts";

export const EXCLUSION_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers";
const DELETION_TAINT = "ToBeDeletedByClusterAutoscaler";
const SELECTOR_ANNOTATION = "loadbalancer.openstack.org/node-selector";

/** What Go's `strconv.ParseBool` reads as false. Any other value of the label excludes, even an empty one. */
const FALSE = ["0", "f", "F", "false", "False", "FALSE"];

type Labels = Readonly<Record<string, string>>;

export function hasExclusionLabel({ metadata }: Node): boolean {
  const value = metadata.labels?.[EXCLUSION_LABEL];
  return value !== undefined && !FALSE.includes(value);
}

/**
 * Neither readiness nor a cordon makes a difference. See `stableNodeSetPredicates` in
 * https://github.com/kubernetes/cloud-provider/blob/master/controllers/service/controller.go.
 */
export const isExcluded = (node: Node): boolean =>
  hasExclusionLabel(node) ||
  node.metadata.deletionTimestamp !== undefined ||
  (node.spec?.taints ?? []).some(({ key }) => key === DELETION_TAINT);

/** The cloud controller leaves a Service with a class to the controller of that class. */
export const wantsBalancer = ({ spec }: Resource<"Service">): boolean =>
  spec?.type === "LoadBalancer" && spec.loadBalancerClass === undefined;

/** Reads `key=value,other`, in which a key with no value stands for any value. */
export function nodeSelectorOf({ metadata }: Resource<"Service">): Labels {
  const terms = (metadata.annotations?.[SELECTOR_ANNOTATION] ?? "").split(",").map((term) => term.trim());
  return Object.fromEntries(
    terms
      .filter((term) => term !== "")
      .map((term) => {
        const [key = "", ...value] = term.split("=");
        return [key, value.join("=")];
      }),
  );
}

/**
 * See `filterNodes` in https://github.com/kubernetes/cloud-provider-openstack/blob/master/pkg/openstack/loadbalancer.go.
 */
export const matchesNodeSelector = (selector: Labels, labels: Labels = {}): boolean =>
  Object.entries(selector).every(([key, value]) => key in labels && (value === "" || labels[key] === value));
