/** The annotation that says how to undo a surge. It is a stored format: later releases must read it. */
import { z } from "zod";
import { parseStored, requireStored } from "../../../lib/versioned-json.ts";
import type { RawDeployment } from "../api-types.ts";

export const SURGE_ANNOTATION = "node-rollout/surge";
export const SURGE_VERSION = 1;

const header = z.object({ version: z.number(), pool: z.string() });

/**
 * Each number is the user's original value of a field that was raised to 2. If there are no numbers, only the
 * annotation is left to remove.
 */
const record = header.extend({
  replicas: z.number().optional(),
  autoscalers: z
    .array(
      z.object({
        name: z.string(),
        uid: z.string(),
        minReplicas: z.number().optional(),
        maxReplicas: z.number().optional(),
      }),
    )
    .default([]),
});

export type SurgeRecord = z.output<typeof record>;
export type SavedHpaBounds = SurgeRecord["autoscalers"][number];

const annotationOf = ({ metadata }: RawDeployment): string | undefined => metadata.annotations?.[SURGE_ANNOTATION];

export const surgedFor = (deployment: RawDeployment): string | undefined =>
  parseStored(header, annotationOf(deployment))?.pool;

export function surgeRecordOf(deployment: RawDeployment): SurgeRecord | undefined {
  const annotation = annotationOf(deployment);
  if (annotation === undefined) return undefined;
  const { namespace, name } = deployment.metadata;
  return requireStored(record, annotation, {
    version: SURGE_VERSION,
    subject: `The annotation ${SURGE_ANNOTATION} of Deployment ${namespace}/${name}`,
    remedy: "Check its replicas and its autoscaler, then remove the annotation.",
  });
}
