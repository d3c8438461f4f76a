/** Pulumi's type tokens. They are part of every URN, and so of stored states and journals: none may change. */

export const POOL_TYPE = "node-rollout:index:NodePool";
/** What a pool declares. Pulumi shows it without "/rollout", which leaves more of each row for the progress. */
export const ROLLOUT_TYPE = "pulumi-nodejs:dynamic/rollout:Rollout";
/** What a new pool declares ahead of its rollout. */
export const FINALIZER_TYPE = "pulumi-nodejs:dynamic/finalizer:Finalizer";
export const GUARD_TYPE = "node-rollout:index:DrainGuard";
/** What a guard declares for each resource below it. */
export const DRAIN_TYPE = "pulumi-nodejs:dynamic/drain:Drain";
export const AGENT_TYPE = "node-rollout:index:RolloutAgent";

export const CLUSTER_TYPE = "openstack:containerinfra/cluster:Cluster";
export const NODE_GROUP_TYPE = "openstack:containerinfra/nodeGroup:NodeGroup";
export const INSTANCE_TYPE = "openstack:compute/instance:Instance";
