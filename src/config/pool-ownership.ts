/** Decides in whose name the command acts on a pool. Owners are stored in journals, so their form may not change. */
import { z } from "zod";
import { type ClusterAccess, parseAccess } from "./cluster-access.ts";
import type { PoolOwner } from "../engine/journal.ts";
import { POOL_TYPE, ROLLOUT_TYPE } from "./resource-types.ts";
import { type PoolSpec, tryParsePool } from "./schema/pool.ts";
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
  resources: readonly unknown[],
  access: ClusterAccess,
  spec: PoolSpec,
): PoolOwnership {
  const [, project, name] = stack.split("/");
  const known = resources
    .flatMap((resource) => rolloutResource.safeParse(resource).data ?? [])
    .find(({ inputs }) => inputs.name === spec.name);
  const urn =
    known?.inputs.__origin.urn ??
    ["urn:pulumi:" + (name ?? ""), project, `${POOL_TYPE}$${ROLLOUT_TYPE}`, spec.name].join("::");
  const owner = resourceOwner(known?.id ?? `stack/${stack}/${spec.name}`, { urn, stack });
  if (!known) return { owner };
  const { inputs } = known;
  return {
    owner,
    clusterId: parseAccess(inputs.access).access.cluster === access.cluster ? inputs.clusterId : undefined,
    imageId: reference("").safeParse(inputs.pool.image).data === spec.image ? inputs.targetImageId : undefined,
  };
}

/** Pulumi tells a secret from other objects by this key and value. */
const revealedSecret = z.object({
  "4dabf18193072939515e22adb298388d": z.literal("1b47061264138c4ac30d75fd1eb44270"),
  plaintext: z.string(),
});

const appliedResource = rolloutResource.extend({ outputs: z.object({ pool: z.unknown() }) });

/** Replaces each of the wrappers in which `pulumi stack export --show-secrets` puts a secret with its value. */
function unwrapSecrets(_: string, value: unknown): unknown {
  const secret = revealedSecret.safeParse(value).data;
  return secret ? JSON.parse(secret.plaintext, unwrapSecrets) : value;
}

/** Returns the spec that the stack's resource last applied, which is what its provider passes as `previous`. */
export function previousSpecOf(resources: readonly unknown[], pool: string): PoolSpec | undefined {
  const applied = resources
    .filter((resource) => z.object({ type: z.literal(ROLLOUT_TYPE) }).safeParse(resource).success)
    .flatMap((resource) => appliedResource.safeParse(JSON.parse(JSON.stringify(resource), unwrapSecrets)).data ?? [])
    .find(({ inputs }) => inputs.name === pool);
  return applied && tryParsePool(pool, applied.outputs.pool).spec;
}
