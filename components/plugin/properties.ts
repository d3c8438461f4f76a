/** Translates between the properties of the plugin's NodePool and those of the dynamic provider, whose code it runs. */
import { z } from "zod";
import { accessIn, inputsIn, poolInInputs, type Properties, resultsIn } from "../../src/config/plugin-properties.ts";
import type { PoolOrigin, RolloutInputs } from "../node-pool/contract.ts";
import { UNKNOWN } from "../provider/pool-inputs.ts";
import { NO_RESULTS, type PoolResourceState, toState, withoutUndefined } from "../provider/state.ts";
import { withSecretsWrapped } from "../secrets.ts";

/** Pulumi tells a plugin no organization. This is the name that every backend but Pulumi Cloud uses. */
const DEFAULT_ORGANIZATION = "organization";

/**
 * Pulumi tells a secret from other objects by this key and value:
 * https://github.com/pulumi/pulumi/blob/v3.206.0/sdk/go/common/resource/sig/sig.go
 */
const asSecret = (value: unknown): unknown => ({
  "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270",
  value,
});

/** Pulumi annotates these outputs with the secrets of the inputs, so what the user has marked stays marked as well. */
const forPulumi = (properties: Properties): Properties =>
  withSecretsWrapped(withoutUndefined(properties), asSecret) as Properties;

const textOf = (value: unknown): string | undefined => (typeof value === "string" ? value : undefined);

function parseUrn(urn: string): { stack: string; project: string; name: string } {
  const [stack = "", project = "", , ...name] = urn.replace(/^urn:pulumi:/, "").split("::");
  return { stack, project, name: name.join("::") };
}

const plainText = z
  .string({ error: "must be text." })
  .refine((text) => text !== UNKNOWN, "must be known in a preview, so it cannot come from another resource.");

const identity = z.object({
  name: plainText.nullish(),
  organization: plainText.regex(/^[^/]+$/, 'must be the name of an organization, with no "/".').nullish(),
});

/** The pool's schema knows neither of the arguments that say which pool this is, and whose. */
export const identityErrors = (inputs: Properties): { path: string; message: string }[] =>
  (identity.safeParse(inputs).error?.issues ?? []).map(({ path, message }) => ({ path: path.join("."), message }));

export function rolloutInputsOf(urn: string, inputs: Properties): RolloutInputs {
  const { stack, project, name } = parseUrn(urn);
  const organization = textOf(inputs.organization) ?? DEFAULT_ORGANIZATION;
  return {
    name: textOf(inputs.name) ?? name,
    access: accessIn(inputs),
    pool: poolInInputs(inputs),
    clusterId: textOf(inputs.clusterId),
    targetImageId: textOf(inputs.targetImageId),
    __origin: { urn, stack: [organization, project, stack].join("/"), declaredIn: "code" },
    __provider: "",
  };
}

function argumentsOf({ name, access, pool, clusterId, targetImageId, __origin }: RolloutInputs): Properties {
  const [organization] = __origin.stack.split("/");
  const named = organization === DEFAULT_ORGANIZATION ? undefined : organization;
  return { ...pool, ...access, name, organization: named, clusterId, targetImageId };
}

export const inputPropertiesOf = (inputs: RolloutInputs): Properties => forPulumi(argumentsOf(inputs));

/** The origin is stored because an alias changes the URN, which the pool's journal then has to learn. */
export const outputPropertiesOf = (state: PoolResourceState): Properties =>
  forPulumi({ ...argumentsOf(state), held: null, ...resultsIn({ ...state }), __origin: state.__origin });

/** The inputs are known in a preview, so other resources can use them. The results are not. */
export function previewPropertiesOf(inputs: RolloutInputs): Properties {
  const results = ["generation", "imageId", "nodes", "lastRollout", "held"].map((key) => [key, UNKNOWN] as const);
  return { ...inputPropertiesOf(inputs), ...Object.fromEntries(results) };
}

/** A resource has inputs and no outputs after `pulumi refresh --import-pending-creates`. */
export function stateOf(urn: string, outputs: Properties, inputs: Properties): PoolResourceState {
  if (outputs.format === undefined) return toState(rolloutInputsOf(urn, inputs), "drifted", NO_RESULTS);
  const results = { ...NO_RESULTS, ...resultsIn(outputs), held: outputs.held ?? undefined };
  const __origin = outputs.__origin as PoolOrigin;
  return { ...rolloutInputsOf(urn, inputsIn(outputs)), ...results, __origin } as PoolResourceState;
}
