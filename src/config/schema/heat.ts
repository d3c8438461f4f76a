/** The `heat` section of a spec file: which stacks the agent drains for, and how. */
import { z } from "zod";
import { controlPlaneSchema } from "./control-plane.ts";
import { MAX_POOL_SIZE } from "../../lib/limits.ts";
import { section } from "./objects.ts";
import { drainSectionShape, drainSettingsOf } from "./drain-section.ts";
import * as value from "./values.ts";

const resourcePath = value
  .name("a path of resource names, such as workers/*/server")
  .refine((path) => !path.split("/").includes(""), "has an empty name in it. Give a path such as workers/*/server.");

export const heatSchema = section({
  stacks: z.array(value.reference("a Heat stack's name or id")).default([]).meta({
    description: "Name top-level stacks, by name or id. A missing one shows in the log and as `agent_trouble`.",
    defaultText: "those of `cluster`, later node groups included",
  }),
  stackHooks: value.choice("keep", "install", "remove").default("keep").meta({
    description:
      "`install` or `remove` updates a complete stack's two hooks, and leaves others alone. With `keep`, you set them in the environment.",
  }),
  servers: z.array(resourcePath).default([]).meta({
    description: "The hooks go on these resource paths, such as `workers/*/server`.",
    defaultText: "Magnum's minions and masters",
  }),
  maxUnavailable: value
    .count(MAX_POOL_SIZE)
    .refine((count) => count > 0, "cannot be 0, as Heat could never go on. Give at least 1.")
    .default(1)
    .meta({ description: "This many servers may be unavailable, counted over all stacks." }),
  controlPlane: controlPlaneSchema.optional().meta({
    description:
      "Give [`etcd` or `externalEtcd`](../reference/configuration.md#controlplane), or Heat may stop no master.",
  }),
  warnBefore: value.timeout
    .prefault("15m")
    .meta({ description: "The agent warns this long before a stack's timeout." }),
  pollInterval: value.timeout.prefault("10s").meta({ description: "The agent reads Heat this often." }),
  rollout: drainSectionShape.rollout.meta({
    description:
      "It takes a [DrainGuard's keys](../guides/drain-guard.md#arguments), without `maxDraining` and `maxRunTime`. After `bootTimeout`, a missing node is reported.",
  }),
  hooks: drainSectionShape.hooks.meta({
    description: "It takes a DrainGuard's events. Nothing undoes `preDrain`.",
  }),
})
  .transform(({ rollout, hooks, ...rest }, context) => ({
    ...rest,
    drain: drainSettingsOf({ rollout, hooks }, context),
  }))
  .meta({
    objectType: { name: "Heat", description: "These settings say which Heat stacks the agent drains for, and how." },
  });

export type HeatSettings = z.output<typeof heatSchema>;
