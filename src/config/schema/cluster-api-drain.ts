/** The `clusterApi` section of the agent's spec: how it drains the Machines that others delete. */
import type { z } from "zod";
import { MAX_POOL_SIZE } from "../../lib/limits.ts";
import { drainSectionShape, drainSettingsOf } from "./drain-section.ts";
import { section } from "./objects.ts";
import * as value from "./values.ts";

export const clusterApiDrainSchema = section({
  cluster: value.name("a Cluster's namespace and name, such as default/prod").optional().meta({
    description: "Give the Cluster's `namespace/name` here if the agent's pools know the cluster by another name.",
    defaultText: "the spec's `cluster`",
  }),
  maxDraining: value
    .count(MAX_POOL_SIZE)
    .refine((count) => count > 0, "cannot be 0, as no Machine could ever go. Give at least 1.")
    .default(1)
    .meta({ description: "This many workers are drained at once. One control-plane node may drain beside them." }),
  pollInterval: value.timeout.prefault("10s").meta({ description: "The agent reads the Machines this often." }),
  rollout: drainSectionShape.rollout.meta({
    description: "It takes a [DrainGuard's keys](drain-guard.md#arguments), without `maxDraining` and `maxRunTime`.",
  }),
  hooks: drainSectionShape.hooks.meta({ description: "It takes a DrainGuard's events, which run for each Machine." }),
})
  .transform(({ rollout, hooks, ...rest }, context) => ({
    ...rest,
    drain: drainSettingsOf({ rollout, hooks }, context),
  }))
  .meta({
    objectType: { name: "ClusterApiDrain", description: "These settings say how the agent drains for Cluster API." },
  });

export type ClusterApiDrainSettings = z.output<typeof clusterApiDrainSchema>;
