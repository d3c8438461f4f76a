/** Decides in whose name the command acts on a pool. Owners are stored in journals, so their form may not change. */
import { z } from "zod";
import { type ClusterAccess, parseAccess } from "./cluster-access.ts";
import type { PoolOwner } from "../engine/journal.ts";
import { POOL_TYPE, ROLLOUT_TYPE } from "./resource-types.ts";
import type { PoolSpec } from "./schema/pool.ts";
import { reference } from "./schema/values.ts";

export interface PoolOwnership {
  readonly owner: PoolOwner;
  readonly clusterId?: string | undefined;
  readonly imageId?: string | undefined;
}

const rolloutResource = z.object({
  type: z.literal(ROLLOUT_TYPE),
  id: z.string(),
  /** Pulumi sets this on a resource that has been replaced and is waiting to be deleted. */
  delete: z.literal(false).optional(),
  inputs: z.object({
    name: z.string(),
    access: z.object({ cluster: z.unknown().optional() }),
    pool: z.object({ image: z.unknown().optional() }),
    clusterId: z.string().optional(),
    targetImageId: z.string().optional(),
    __origin: z.object({ urn: z.string(), declaredIn: z.literal("config") }),
  }),
});

/** The owner does not include the file's path, which differs from one machine and one run to the next. */
export const specOwnership = (owner: string, pool: string): PoolOwnership => ({
  owner: { id: `spec/${owner}/${pool}`, name: `"node-rollout apply"`, scope: `--owner ${owner}` },
});

/** Returns the stack's own resource as the owner, or else an owner from which its first update inherits the pool. */
export function stackOwnership(
  stack: string,
  resources: readonly unknown[],
  access: ClusterAccess,
  spec: PoolSpec,
): PoolOwnership {
  const [organization, project, name] = stack.split("/");
  const known = resources
    .flatMap((resource) => rolloutResource.safeParse(resource).data ?? [])
    .find(({ inputs }) => inputs.name === spec.name);
  const urn =
    known?.inputs.__origin.urn ??
    ["urn:pulumi:" + (name ?? ""), project, `${POOL_TYPE}$${ROLLOUT_TYPE}`, spec.name].join("::");
  const owner = { id: known?.id ?? `stack/${stack}/${spec.name}`, name: `${organization ?? ""}/${urn}`, scope: stack };
  if (!known) return { owner };
  const { inputs } = known;
  return {
    owner,
    clusterId: parseAccess(inputs.access).access.cluster === access.cluster ? inputs.clusterId : undefined,
    imageId: reference("").safeParse(inputs.pool.image).data === spec.image ? inputs.targetImageId : undefined,
  };
}
