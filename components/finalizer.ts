/**
 * Pulumi records a resource only once its create has returned, and a pool's first takes minutes. If it is killed,
 * the state knows nothing of the servers. A finalizer is recorded before any is asked for, and holds up the destroy.
 */
import * as pulumi from "@pulumi/pulumi";
import { FINALIZER_TYPE, ROLLOUT_TYPE } from "../rollout/resource-types.ts";
import type { FinalizerInputs, Origin } from "./contract.ts";

/** See PROVIDER in rollout-resource.ts. */
const PROVIDER =
  'exports.handler = () => require("node:module").createRequire(process.cwd() + "/")("pulumi-node-rollout/provider").finalizer;';

interface Declaration {
  readonly name: string;
  readonly access: Readonly<Record<string, unknown>>;
  readonly origin: Omit<Origin, "urn">;
}

class FinalizerResource extends pulumi.CustomResource {
  constructor(props: Omit<FinalizerInputs, "__provider">, opts: pulumi.CustomResourceOptions) {
    super(FINALIZER_TYPE, props.name, { ...props, __provider: PROVIDER }, opts);
  }
}

/** A pool that is in the state with no finalizer needs none, and gets none, so that its stack shows no change. */
async function needsFinalizer(stackName: string, urns: { rollout: string; finalizer: string }): Promise<boolean> {
  try {
    const reply: unknown = await pulumi.runtime.invoke("pulumi:pulumi:readStackResourceOutputs", { stackName });
    const { outputs } = (reply ?? {}) as { outputs?: Record<string, unknown> };
    // Mocks have no state, and so nothing to protect.
    return outputs !== undefined && (urns.finalizer in outputs || !(urns.rollout in outputs));
  } catch {
    // A finalizer too many does no harm.
    return true;
  }
}

/** Resolves to what the pool's rollout has to depend on. */
export async function declareFinalizer(
  { name, access, origin }: Declaration,
  opts: pulumi.CustomResourceOptions & { readonly parent: pulumi.Resource },
): Promise<pulumi.Resource[]> {
  // As an output, a URN would make the finalizer wait for all of the pool's children, and so for the rollout.
  const urnOf = (type: string): Promise<string> =>
    new Promise((resolve) => pulumi.createUrn(name, type, opts.parent).apply(resolve));
  const [rollout, finalizer] = await Promise.all([urnOf(ROLLOUT_TYPE), urnOf(FINALIZER_TYPE)]);
  if (!(await needsFinalizer(origin.stack, { rollout, finalizer }))) return [];
  return [new FinalizerResource({ name, access, __origin: { ...origin, urn: rollout } }, opts)];
}
