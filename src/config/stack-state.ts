/** Reads the pools out of the resources that `pulumi stack export` prints. */
import { z } from "zod";
import { type ClusterAccess, parseAccess } from "./cluster-access.ts";
import { accessIn, inputsIn, poolInInputs } from "./plugin-properties.ts";
import { POOL_TYPE, ROLLOUT_TYPE } from "./resource-types.ts";
import { type PoolSpec, tryParsePool } from "./schema/pool.ts";
import { reference } from "./schema/values.ts";

const table = z.record(z.string(), z.unknown());
const origin = z.object({ urn: z.string(), declaredIn: z.enum(["config", "code"]), cluster: z.string().optional() });
const isRollout = z.object({ type: z.literal(ROLLOUT_TYPE) });

/** The plugin's resource is read as the rollout that a component would have declared. */
const pluginResource = z
  .looseObject({
    type: z.literal(POOL_TYPE),
    custom: z.literal(true),
    urn: z.string(),
    inputs: table,
    outputs: table.default({}),
  })
  .transform(({ urn, inputs, outputs, ...rest }) => ({
    ...rest,
    inputs: { ...inputs, access: accessIn(inputs), pool: poolInInputs(inputs), __origin: { urn, declaredIn: "code" } },
    outputs: { pool: poolInInputs(inputsIn(outputs)) },
  }));

const rolloutResource = z.object({
  id: z.string(),
  /** Pulumi sets this on a resource that has been replaced and is waiting to be deleted. */
  delete: z.literal(false).optional(),
  inputs: z.object({
    name: z.string(),
    access: table,
    pool: table,
    clusterId: z.string().optional(),
    targetImageId: z.string().optional(),
    __origin: origin,
  }),
  outputs: z.object({ pool: z.unknown().optional() }).optional(),
});

/** Pulumi tells a secret from other objects by this key and value. */
const revealedSecret = z.object({
  "4dabf18193072939515e22adb298388d": z.literal("1b47061264138c4ac30d75fd1eb44270"),
  plaintext: z.string(),
});

/** Replaces each of the wrappers in which `pulumi stack export --show-secrets` puts a secret with its value. */
function unwrapSecrets(_: string, value: unknown): unknown {
  const secret = revealedSecret.safeParse(value).data;
  return secret ? JSON.parse(secret.plaintext, unwrapSecrets) : value;
}

export interface DeployedPool {
  readonly id: string;
  readonly name: string;
  readonly origin: z.output<typeof origin>;
  /** A key is absent if it is a secret that could not be decrypted. */
  readonly access: ClusterAccess;
  readonly hasAllAccessKeys: boolean;
  readonly clusterId: string | undefined;
  /** The image as the config spelt it, and the id that it resolved to. */
  readonly image: string | undefined;
  readonly imageId: string | undefined;
  /** The spec that was last applied, which is what the provider passes as `previous`. */
  readonly applied: PoolSpec | undefined;
}

function deployedPoolOf(resource: unknown): DeployedPool[] {
  const parsed = rolloutResource.safeParse(JSON.parse(JSON.stringify(resource), unwrapSecrets)).data;
  if (!parsed) return [];
  const { name, pool, clusterId, targetImageId, __origin } = parsed.inputs;
  const { access, fieldErrors } = parseAccess(parsed.inputs.access);
  return [
    {
      id: parsed.id,
      name,
      origin: __origin,
      access,
      hasAllAccessKeys: fieldErrors.length === 0,
      clusterId,
      image: reference("").safeParse(pool.image).data,
      imageId: targetImageId,
      applied: tryParsePool(name, parsed.outputs?.pool).spec,
    },
  ];
}

export const deployedPoolsOf = (resources: readonly unknown[]): DeployedPool[] =>
  resources
    .flatMap((resource) =>
      isRollout.safeParse(resource).success ? [resource] : (pluginResource.safeParse(resource).data ?? []),
    )
    .flatMap(deployedPoolOf);
