/** The real stack's addresses. They exist only inside its own network namespaces, which have no route out. */

/** The bridge that every server is plugged into. The cloud's APIs, the registry and the API server listen here. */
export const GATEWAY = "10.77.0.1";
export const SERVER_RANGE = "10.77.0.0/24";
export const SERVICE_RANGE = "10.96.0.0/16";
/** The server 10.77.0.N gives its pods the addresses 10.78.N.0/24. */
export const POD_RANGE = "10.78.0.0/16";
export const REGISTRY = `${GATEWAY}:5050`;

export const podRangeOf = (serverAddress: string): string => serverAddress.replace(/^.*\.(\d+)$/, "10.78.$1.0/24");
