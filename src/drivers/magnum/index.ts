/** Pools that are Magnum node groups. */
import { z } from "zod";
import type { ParsedBasePool } from "../../config/schema/base-pool.ts";
import * as value from "../../config/schema/values.ts";
import type { FieldError } from "../../lib/errors.ts";
import { IMAGE_AND_FLAVOR_KEYS, MAGNUM_DRIVER, serverIdOf } from "../openstack/conventions.ts";
import { configOfTemplate } from "../openstack/template.ts";
import type { DriverPlugin } from "../plugin.ts";
import { groupLabelOf } from "./backend.ts";
import { magnumRules } from "./rules.ts";
import { buildMagnumTemplate, type MagnumKeys } from "./template.ts";

const keys = {
  magnumLabels: z.record(value.name("a label name"), value.text.nullable()).default({}).meta({
    description:
      "These settings for Magnum's driver are merged over those that the pool began with. `null` removes one.",
    replacesServers: true,
    example: '{ kube_tag: "v1.34.3" }',
  }),
};

function configErrors(
  { controlPlane, magnumLabels = {} }: ParsedBasePool & MagnumKeys,
  selected: Pick<DriverPlugin, "name" | "title">,
): FieldError[] {
  if (selected.name !== MAGNUM_DRIVER) {
    const message = `mean nothing to a ${selected.title} pool. Remove them.`;
    return Object.keys(magnumLabels).length > 0 ? [{ path: "magnumLabels", message }] : [];
  }
  const message =
    "needs a Nova pool, as Magnum cannot add master groups. Upgrade the cluster through Magnum, " +
    'and let "node-rollout agent" drain for Heat: see docs/guides/heat.md.';
  return controlPlane ? [{ path: "controlPlane", message, reason: "UnsupportedByDriver" }] : [];
}

export const magnumPlugin: DriverPlugin<typeof keys> = {
  name: MAGNUM_DRIVER,
  title: "Magnum",
  manual: {
    show: "openstack coe nodegroup show",
    delete: "openstack coe nodegroup delete",
    removePool: 'node groups with "openstack coe nodegroup"',
  },
  sharesClusters: false,
  config: { keys, baseKeys: IMAGE_AND_FLAVOR_KEYS, secretPaths: [], errors: configErrors },
  rules: magnumRules,
  buildTemplate: buildMagnumTemplate,
  configOf: configOfTemplate,
  canHash: ({ magnumLabels }) => magnumLabels !== undefined,
  serverIdOf,
  groupOfNode: (node) => groupLabelOf(node, "unknown"),
  connect: async (context) => new (await import("./session.ts")).MagnumSession(context),
};
