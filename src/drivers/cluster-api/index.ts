/** Pools whose generations are MachineDeployments of Cluster API. */
import { DEFAULT_DRIVER_RULES } from "../../engine/model/driver-rules.ts";
import { clusterApiClusterOf } from "../../engine/model/well-known.ts";
import type { DriverPlugin } from "../plugin.ts";
import { CLUSTER_SETTING, DRIVER_NAME, VERSION_SETTING } from "./marks.ts";
import { clusterApiSchema, configErrors } from "./schema.ts";
import { buildTemplate, configOf, fieldsOf, templateWithImage } from "./template.ts";

const keys = {
  clusterApi: clusterApiSchema.optional().meta({
    description: "The pool is made of [Cluster API's MachineDeployments](configuration.md#clusterapi).",
  }),
};

const VERSION_KEY = "clusterApi.version";

export const clusterApiPlugin: DriverPlugin<typeof keys> = {
  name: DRIVER_NAME,
  title: "Cluster API",
  manual: {
    show: "kubectl describe machinedeployment",
    delete: "kubectl delete machinedeployment",
    removePool: "MachineDeployments in the management cluster",
  },
  sharesClusters: false,
  config: { selector: "clusterApi", keys, secretPaths: [], errors: configErrors },
  rules: {
    ...DEFAULT_DRIVER_RULES,
    // The autoscaler finds a MachineDeployment by its annotations, which are the group's range.
    capabilities: { ...DEFAULT_DRIVER_RULES.capabilities, autoscalerGroups: false },
    joinFailureHint: "the image or the bootstrap template",
    changedKeys: (a, b) => (fieldsOf(a).version === fieldsOf(b).version ? [] : [VERSION_KEY]),
    groupMismatches({ settings }, template) {
      const actual = settings.labels[VERSION_SETTING];
      return [{ path: VERSION_KEY, actual, wanted: fieldsOf(template).version ?? actual }];
    },
    withImage: templateWithImage,
    kubeletVersions: (template) => [{ path: VERSION_KEY, version: fieldsOf(template).version }],
  },
  buildTemplate,
  configOf,
  // The version is part of the hash, and a partial config never has it.
  canHash: () => false,
  // Any provider's id will do, but only for a Node that Cluster API has claimed. Others keep their machine id.
  serverIdOf: (providerId, node) => (clusterApiClusterOf(node) === undefined ? undefined : providerId.toLowerCase()),
  ownsSettings: ({ labels }) => Object.hasOwn(labels, CLUSTER_SETTING),
  ownsCluster: (_reference, pools) => pools.length > 0,
  // No Magnum cluster has a "/" in its name, and Magnum's own drivers give their Cluster another name than Magnum's.
  recognizesCluster: (reference, nodes) =>
    reference.includes("/") || nodes.some((node) => clusterApiClusterOf(node)?.endsWith(`/${reference}`)),
  connect: async (context) => new (await import("./session.ts")).ClusterApiSession(context),
};
