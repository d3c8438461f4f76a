/** Labels that other software puts on Nodes. */

/** The domains whose labels a kubelet, a cloud provider or a cluster manager sets on every node that it makes. */
export const PLATFORM_LABEL_DOMAINS = ["kubernetes.io", "k8s.io", "x-k8s.io", "openstack.org", "stackhpc.com"];

export const ZONE_LABEL = "topology.kubernetes.io/zone";

/** The label by which a Node names its group. The simulation sets it on its own nodes, as Magnum's Heat driver does. */
export const NODE_GROUP_LABEL = "magnum.openstack.org/nodegroup";
