/**
 * The parts of Cluster API's objects that v1beta1 and v1beta2 share, and its labels and annotations:
 * https://cluster-api.sigs.k8s.io/reference/api/labels-and-annotations
 */
import type { Labels } from "../../engine/model/cluster.ts";
import type { RawLabelSelector, RawObject } from "../kubernetes/api-types.ts";

export const CORE_GROUP = "cluster.x-k8s.io";
export const CLUSTER_NAME_LABEL = `${CORE_GROUP}/cluster-name`;
export const DEPLOYMENT_NAME_LABEL = `${CORE_GROUP}/deployment-name`;
export const CONTROL_PLANE_LABEL = `${CORE_GROUP}/control-plane`;
export const PAUSED_ANNOTATION = `${CORE_GROUP}/paused`;
/** A MachineSet that shrinks deletes the Machines with this annotation first. */
export const DELETE_MACHINE_ANNOTATION = `${CORE_GROUP}/delete-machine`;
export const SKIP_DRAIN_ANNOTATION = `machine.${CORE_GROUP}/exclude-node-draining`;
export const SKIP_DETACH_ANNOTATION = `machine.${CORE_GROUP}/exclude-wait-for-node-volume-detach`;

export interface Kind {
  readonly group: string;
  readonly kind: string;
}

export const CLUSTER: Kind = { group: CORE_GROUP, kind: "Cluster" };
export const MACHINE: Kind = { group: CORE_GROUP, kind: "Machine" };
export const MACHINE_DEPLOYMENT: Kind = { group: CORE_GROUP, kind: "MachineDeployment" };
export const MACHINE_HEALTH_CHECK: Kind = { group: CORE_GROUP, kind: "MachineHealthCheck" };

export type Fields = Readonly<Record<string, unknown>>;

export interface RawResource<Spec = Fields, Status = Fields> extends RawObject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly spec: Spec;
  readonly status?: Status;
}

/** A reference has `apiVersion` in v1beta1, and `apiGroup` in v1beta2. */
export interface RawReference {
  readonly apiVersion?: string;
  readonly apiGroup?: string;
  readonly kind: string;
  readonly name: string;
}

export const kindOf = ({ apiGroup, apiVersion = "", kind }: Omit<RawReference, "name">): Kind => ({
  group: apiGroup ?? apiVersion.replace(/\/.*/, ""),
  kind,
});

export interface RawCondition {
  readonly type: string;
  readonly status: string;
  readonly reason?: string;
  readonly message?: string;
}

export interface RawMachineSpec {
  readonly clusterName: string;
  readonly providerID?: string;
  readonly version?: string;
  readonly failureDomain?: string;
  readonly infrastructureRef: RawReference;
  readonly bootstrap: { readonly configRef?: RawReference };
}

export type RawCluster = RawResource<{
  readonly paused?: boolean;
  readonly topology?: Fields;
  readonly controlPlaneEndpoint?: { readonly host?: string; readonly port?: number };
}>;

export type RawMachine = RawResource<
  RawMachineSpec,
  {
    readonly phase?: string;
    readonly nodeRef?: { readonly name: string };
    readonly addresses?: readonly { readonly type: string; readonly address: string }[];
    readonly conditions?: readonly RawCondition[];
    /** Only v1beta1 has it. */
    readonly failureMessage?: string;
  }
>;

export type RawMachineDeployment = RawResource<
  {
    readonly clusterName: string;
    readonly replicas?: number;
    readonly paused?: boolean;
    readonly selector: RawLabelSelector;
    readonly template: {
      readonly metadata?: { readonly labels?: Labels; readonly annotations?: Labels };
      readonly spec: RawMachineSpec;
    };
  },
  {
    readonly conditions?: readonly RawCondition[];
    /** In v1beta1, the conditions of the next API stand here. */
    readonly v1beta2?: { readonly conditions?: readonly RawCondition[] };
  }
>;

export type RawMachineHealthCheck = RawResource<{ readonly clusterName: string; readonly selector: RawLabelSelector }>;

/** An infrastructure template or a bootstrap template. */
export type RawTemplate = RawResource<{ readonly template: { readonly spec?: Fields } }>;
