/** Decides in whose name the command acts on a pool. Owners are stored in journals, so their form may not change. */
import type { ClusterAccess } from "./cluster-access.ts";
import type { PoolOwner } from "../engine/journal.ts";
import { POOL_TYPE, ROLLOUT_TYPE } from "./resource-types.ts";
import type { PoolSpec } from "./schema/pool.ts";
import type { DeployedPool } from "./stack-state.ts";

export interface PoolOwnership {
  readonly owner: PoolOwner;
  readonly clusterId?: string | undefined;
  readonly imageId?: string | undefined;
}

/** The owner's name begins with the organization, because a URN names only the project and the stack. */
export function resourceOwner(id: string, { urn, stack }: { readonly urn: string; readonly stack: string }): PoolOwner {
  const [organization = ""] = stack.split("/");
  return { id, name: `${organization}/${urn}`, scope: stack };
}

/** The owner does not include the file's path, which differs from one machine and one run to the next. */
export const specOwnership = (owner: string, pool: string): PoolOwnership => ({
  owner: { id: `spec/${owner}/${pool}`, name: `"node-rollout apply"`, scope: `--owner ${owner}` },
});

/** Returns the stack's resource as the owner, or else an owner that its first `pulumi up` can take the pool over from. */
export function stackOwnership(
  stack: string,
  { resourceName, deployed }: { readonly resourceName: string; readonly deployed: DeployedPool | undefined },
  access: ClusterAccess,
  spec: PoolSpec,
): PoolOwnership {
  const [, project, name] = stack.split("/");
  const urn =
    deployed?.origin.urn ??
    ["urn:pulumi:" + (name ?? ""), project, `${POOL_TYPE}$${ROLLOUT_TYPE}`, resourceName].join("::");
  const owner = resourceOwner(deployed?.id ?? `stack/${stack}/${resourceName}`, { urn, stack });
  if (!deployed) return { owner };
  return {
    owner,
    clusterId: deployed.access.cluster === access.cluster ? deployed.clusterId : undefined,
    imageId: deployed.image === spec.image ? deployed.imageId : undefined,
  };
}
