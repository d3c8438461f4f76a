/** Pulumi's type tokens are part of every URN, and so of stored states and journals: none may change. */

/** This is both the TypeScript component, which has no inputs, and the plugin's custom resource. */
export const POOL_TYPE = "node-rollout:index:NodePool";
/** Each pool declares one. Pulumi shows it without "/rollout", which leaves more of each row for the progress. */
export const ROLLOUT_TYPE = "pulumi-nodejs:dynamic/rollout:Rollout";
/** A new pool declares this resource ahead of its rollout. */
export const FINALIZER_TYPE = "pulumi-nodejs:dynamic/finalizer:Finalizer";
export const GUARD_TYPE = "node-rollout:index:DrainGuard";
/** A DrainGuard declares one of these for each resource below it. */
export const DRAIN_TYPE = "pulumi-nodejs:dynamic/drain:Drain";
export const AGENT_TYPE = "node-rollout:index:RolloutAgent";

export const CLUSTER_TYPE = "openstack:containerinfra/cluster:Cluster";
export const NODE_GROUP_TYPE = "openstack:containerinfra/nodeGroup:NodeGroup";
export const INSTANCE_TYPE = "openstack:compute/instance:Instance";
