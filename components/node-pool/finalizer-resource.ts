/**
 * Pulumi records a resource only once its create has returned, and a pool's first takes minutes. If it is killed,
 * the state knows nothing of the servers. A finalizer is recorded before any is asked for, and holds up the destroy.
 */
import * as pulumi from "@pulumi/pulumi";
import { FINALIZER_TYPE, ROLLOUT_TYPE } from "../../src/config/resource-types.ts";
import type { FinalizerInputs, PoolOrigin } from "./contract.ts";

/** See PROVIDER in rollout-resource.ts. */
const PROVIDER =
  'exports.handler = () => require("node:module").createRequire(process.cwd() + "/")("pulumi-node-rollout/provider").finalizer;';

interface FinalizerArgs {
  readonly resourceName: string;
  readonly name: string;
  readonly access: Readonly<Record<string, unknown>>;
  readonly driver: pulumi.Input<string>;
  readonly origin: Omit<PoolOrigin, "urn">;
}

class FinalizerResource extends pulumi.CustomResource {
  constructor(
    resourceName: string,
    props: Omit<FinalizerInputs, "__provider" | "driver"> & Pick<FinalizerArgs, "driver">,
    opts: pulumi.CustomResourceOptions,
  ) {
    super(FINALIZER_TYPE, resourceName, { ...props, __provider: PROVIDER }, opts);
  }
}

async function readOutputs(token: string, args: pulumi.Inputs): Promise<object | undefined> {
  const reply = (await pulumi.runtime.invoke(`pulumi:pulumi:${token}`, args)) as { outputs?: object } | undefined;
  return reply?.outputs;
}

/** A pool that is known to be in the state with no finalizer gets none, so that its stack shows no change. */
async function needsFinalizer(stackName: string, urns: { rollout: string; finalizer: string }): Promise<boolean> {
  try {
    const exported = await readOutputs("readStackOutputs", { name: stackName });
    // Under mocks there is no state, so there is nothing to protect.
    if (!exported) return false;
    // Pulumi 3.125 panics when asked for the resources of a stack with no state. Only a stack output proves that there
    // is state, so a stack without outputs is not asked.
    if (Object.keys(exported).length === 0) return true;
    const resources = (await readOutputs("readStackResourceOutputs", { stackName })) ?? {};
    return urns.finalizer in resources || !(urns.rollout in resources);
  } catch {
    // An unnecessary finalizer does no harm, whereas a missing one could let servers be forgotten.
    return true;
  }
}

/** Resolves to the resources that the pool's rollout has to depend on. */
export async function declareFinalizer(
  { resourceName, name, access, driver, origin }: FinalizerArgs,
  opts: pulumi.CustomResourceOptions & { readonly parent: pulumi.Resource },
): Promise<pulumi.Resource[]> {
  // As an output, a URN would make the finalizer wait for all of the pool's children, and so for the rollout.
  const urnOf = (type: string): Promise<string> =>
    new Promise((resolve) => pulumi.createUrn(resourceName, type, opts.parent).apply(resolve));
  const [rollout, finalizer] = await Promise.all([urnOf(ROLLOUT_TYPE), urnOf(FINALIZER_TYPE)]);
  if (!(await needsFinalizer(origin.stack, { rollout, finalizer }))) return [];
  return [new FinalizerResource(resourceName, { name, access, driver, __origin: { ...origin, urn: rollout } }, opts)];
}
