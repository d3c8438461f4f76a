/** Stand-ins for the operators that a drain must get along with, each written from that operator's source. */
export { ArgoWorkflows } from "./argo-workflows.ts";
export { CloudNativePg } from "./cloudnative-pg.ts";
export { KubeVirt, SCHEDULABLE as KUBEVIRT_NODE_LABEL } from "./kubevirt.ts";
export { Longhorn } from "./longhorn.ts";
export type { Operator } from "./operator.ts";
export { Rook } from "./rook.ts";
export { Strimzi } from "./strimzi.ts";
export { ZalandoPostgres } from "./zalando-postgres.ts";
