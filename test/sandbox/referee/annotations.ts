/** Pod annotations by which a scenario tells the referee what the API server cannot show. The product reads none. */

/** The pod works only for its own node, so it may go with its server. A budget that selects it still counts. */
export const SERVES_ITS_NODE = "sandbox/serves-its-node";

/** The host directories, separated by commas, in which the pod keeps nothing that would be missed. */
export const DISPOSABLE_PATHS = "sandbox/disposable-paths";

/** The pod's own operator is deleting or restarting it, which is no act of the rollout. */
export const STOPPED_BY_OPERATOR = "sandbox/stopped-by-operator";
