import * as pulumi from "@pulumi/pulumi";
import type { OperationSummary } from "../../src/engine/journal.ts";
import { ROLLOUT_TYPE } from "../../src/config/resource-types.ts";
import type { RolloutInputs } from "./contract.ts";
import type { HeldSummary } from "./rollout-summary.ts";

/**
 * Stands in for a serialized closure, so that the state holds no code and every method runs the installed release.
 * A bare require() would not find the package from inside its own checkout.
 */
const PROVIDER =
  'exports.handler = () => require("node:module").createRequire(process.cwd() + "/")("pulumi-node-rollout/provider");';

type Props = Record<Exclude<keyof RolloutInputs, "clusterId" | "targetImageId" | "__provider">, unknown>;

/** The resource whose create, update and delete run the engine. */
export class RolloutResource extends pulumi.CustomResource {
  declare readonly generation: pulumi.Output<string>;
  declare readonly imageId: pulumi.Output<string>;
  declare readonly nodes: pulumi.Output<string[]>;
  declare readonly lastRollout: pulumi.Output<OperationSummary | null | undefined>;
  declare readonly phase: pulumi.Output<string>;
  declare readonly held: pulumi.Output<HeldSummary | undefined>;

  constructor(name: string, props: Props, opts: pulumi.CustomResourceOptions) {
    const outputs = {
      generation: undefined,
      imageId: undefined,
      nodes: undefined,
      lastRollout: undefined,
      phase: undefined,
      held: undefined,
    };
    super(ROLLOUT_TYPE, name, { ...props, ...outputs, __provider: PROVIDER }, opts);
  }
}
