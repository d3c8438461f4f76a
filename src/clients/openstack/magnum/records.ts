/** These schemas describe Magnum's clusters and node groups, with Magnum's own field names. */
import { z } from "zod";

/** The microversions that brought node groups, groups of size 0, and node labels and taints. */
export const MICROVERSIONS = { groups: 9, zero: 10, nodeLabels: 14 } as const;

export interface SizeLimits {
  readonly min: number;
  /** Magnum's API takes both null and 0 to mean no limit, but an autoscaler takes 0 as a maximum of zero. */
  readonly max: number | null;
}

const labels = z
  .record(z.string(), z.union([z.string(), z.number(), z.boolean()]).transform(String))
  .nullish()
  .transform((value) => value ?? {});

const status = z
  .string()
  .nullish()
  .transform((value) => value ?? "CREATE_IN_PROGRESS");

export const clusterSummary = z.object({
  uuid: z.string(),
  name: z
    .string()
    .nullish()
    .transform((value) => value ?? ""),
});
export type ClusterSummary = z.infer<typeof clusterSummary>;

export const clusterRecord = clusterSummary.extend({
  status,
  stack_id: z.string().nullish(),
  cluster_template_id: z.string(),
  keypair: z.string().nullish(),
  floating_ip_enabled: z.boolean().nullish(),
  docker_volume_size: z.number().nullish(),
  labels,
});
export type ClusterRecord = z.infer<typeof clusterRecord>;

export const templateRecord = z.object({ image_id: z.string(), labels });
export type TemplateRecord = z.infer<typeof templateRecord>;

/**
 * A list of groups also has the size limits, but always with their default values, so they are left out. See convert in
 * https://github.com/openstack/magnum/blob/22.0.0/magnum/api/controllers/v1/nodegroup.py
 */
export const groupSummary = z.object({
  uuid: z.string(),
  name: z.string(),
  role: z.string(),
  is_default: z.boolean(),
  node_count: z.number(),
  status,
  image_id: z.string().nullish(),
  flavor_id: z.string().nullish(),
  stack_id: z.string().nullish(),
});
export type GroupSummary = z.infer<typeof groupSummary>;

const taint = z.object({
  key: z.string(),
  value: z
    .string()
    .nullish()
    .transform((value) => value ?? undefined),
  effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]),
});

export const groupRecord = groupSummary.extend({
  status_reason: z.string().nullish(),
  min_node_count: z.number().nullish(),
  /** 0 and null both mean no limit. */
  max_node_count: z.number().nullish(),
  docker_volume_size: z.number().nullish(),
  labels,
  node_labels: labels,
  node_taints: z.array(taint).nullish(),
  created_at: z.string(),
  updated_at: z.string().nullish(),
});
export type GroupRecord = z.infer<typeof groupRecord>;

export const isMaster = ({ role }: GroupSummary): boolean => role === "master";
export const isInProgress = (record: { status: string }): boolean => record.status.endsWith("_IN_PROGRESS");
export const isDeleting = (record: { status: string }): boolean => record.status.startsWith("DELETE_");
export const hasFailed = (record: { status: string }): boolean => /_FAILED$|^ROLLBACK_COMPLETE$/.test(record.status);
