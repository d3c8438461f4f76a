/** Defines the `clusterApi` key, and what cannot go with it. */
import type { z } from "zod";
import type { BasePoolSpec, ParsedBasePool } from "../../config/schema/base-pool.ts";
import { section } from "../../config/schema/objects.ts";
import * as value from "../../config/schema/values.ts";
import type { FieldError } from "../../lib/errors.ts";

export const clusterApiSchema = section({
  copyOf: value.name("the name of a MachineDeployment").optional().meta({
    description:
      "A pool that adopts nothing copies its first generation from this MachineDeployment, and leaves that one as it is.",
  }),
  version: value
    .name("a Kubernetes version, such as v1.34.3")
    .refine((text) => /^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$/.test(text), "is not a Kubernetes version, such as v1.34.3.")
    .transform((text) => text.replace(/^v?/, "v"))
    .meta({ scalarType: "string" })
    .optional()
    .meta({
      description: "This is the Kubernetes version that the Machines declare. Change it together with the image.",
      defaultText: "that of the generation before",
      replacesServers: true,
    }),
  imagePath: value
    .name("the path of a field, such as spec.template.spec.ami.id")
    .refine(
      (text) => /^spec\.template\.spec(\.[A-Za-z]\w*)+$/.test(text),
      "is not the path of a field below spec.template.spec, such as spec.template.spec.ami.id.",
    )
    .optional()
    .meta({
      description: "This field of the infrastructure template names the image, such as `spec.template.spec.ami.id`.",
      defaultText: "known for OpenStack's provider",
    }),
}).meta({
  objectType: { name: "ClusterApiPool", description: "These settings make a pool of Cluster API MachineDeployments." },
});

export type ClusterApiSettings = z.output<typeof clusterApiSchema>;

interface ClusterApiKeys {
  readonly clusterApi?: ClusterApiSettings | undefined;
}

export const settingsOf = (spec: (BasePoolSpec & ClusterApiKeys) | undefined): ClusterApiSettings =>
  spec?.clusterApi ?? {};

const unsupported = (path: string, message: string): FieldError => ({ path, message, reason: "UnsupportedByDriver" });

export function configErrors(pool: ParsedBasePool & ClusterApiKeys & { readonly nova?: unknown }): FieldError[] {
  const { clusterApi, adopt, controlPlane, inPlace, repairAfter, agent, nova } = pool;
  if (!clusterApi) return [];
  return [
    nova !== undefined && { path: "nova", message: "cannot go with clusterApi. Remove one of them." },
    adopt !== undefined &&
      clusterApi.copyOf !== undefined && {
        path: "clusterApi.copyOf",
        message: "cannot go with adopt, since a pool copies the MachineDeployment that it adopts. Remove one of them.",
      },
    controlPlane &&
      unsupported("controlPlane", "cannot go with clusterApi, whose control plane provider rolls those nodes."),
    inPlace &&
      inPlace.method !== "hook" &&
      unsupported(
        "inPlace.method",
        `cannot be ${inPlace.method}, as Cluster API ${inPlace.method}s no Machine. Remove inPlace, or set hook.`,
      ),
    repairAfter !== undefined &&
      unsupported(
        "repairAfter",
        "cannot go with clusterApi, which cannot power a server off. Use a MachineHealthCheck.",
      ),
    agent &&
      unsupported("agent", "cannot go with clusterApi, as the agent is reached through OpenStack. Remove this key."),
  ].flatMap((error) => error || []);
}
