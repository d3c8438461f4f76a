import * as pulumi from "@pulumi/pulumi";
import type { PoolSketch } from "../connect/request.ts";
import type { Summary } from "../rollout/journal.ts";
import { POOL_TYPE, ROLLOUT_TYPE } from "../rollout/resource-types.ts";
import type { NodePoolArgs } from "./args.ts";
import { registerPool, sketchOf } from "./followers.ts";
import { peersOf } from "./preview-peers.ts";
import { RolloutResource } from "./rollout-resource.ts";
import { withSecretsMarked } from "./secrets.ts";

/** How the last finished rollout went. */
export type RolloutSummary = Summary;

/** Marks the arguments of a pool that stack config declares. Not part of the library's API. */
export const FROM_CONFIG = Symbol("from stack config");

export interface ConfiguredArgs extends NodePoolArgs {
  readonly [FROM_CONFIG]?: { readonly secret: boolean; readonly siblings: readonly PoolSketch[] };
}

/** Mocks have none unless a test names one. A file backend calls it "organization". */
function organization(): string {
  try {
    return pulumi.getOrganization();
  } catch {
    return "organization";
  }
}

/**
 * A pool of Kubernetes nodes on OpenStack, replaced blue/green when its image changes.
 * The resource's name is the pool's: at most 20 lower-case letters, digits and "-".
 *
 * @example
 * ```ts
 * new NodePool("workers", { cluster: "prod", image: "ubuntu-k8s-1.34", flavor: "m1.large", size: 8 });
 * ```
 */
export class NodePool extends pulumi.ComponentResource {
  /** The node group that holds the pool's nodes. */
  readonly generation: pulumi.Output<string>;
  /** The Glance id of the image that they run. */
  readonly imageId: pulumi.Output<string>;
  /** The names of the pool's Nodes. */
  readonly nodes: pulumi.Output<string[]>;
  /** Undefined until a rollout has finished. */
  readonly lastRollout: pulumi.Output<RolloutSummary | undefined>;

  constructor(name: string, args: NodePoolArgs, opts: pulumi.ComponentResourceOptions = {}) {
    super(POOL_TYPE, name, {}, opts);
    const configured: ConfiguredArgs = args;
    const { cluster, cloud, region, kubeconfig, context, [FROM_CONFIG]: config, ...pool } = configured;
    const { dependsOn } = opts;
    const guard = (value: unknown): unknown => (config?.secret ? pulumi.secret(value) : value);
    const peers = pulumi.secret(peersOf(this, { name, pool, cluster, dependsOn }));

    const rollout = new RolloutResource(
      name,
      {
        name,
        access: { cluster, cloud, region, context, kubeconfig: kubeconfig && pulumi.secret(kubeconfig) },
        pool: guard(withSecretsMarked(pool)),
        __origin: {
          urn: pulumi.createUrn(name, ROLLOUT_TYPE, this),
          stack: [organization(), pulumi.getProject(), pulumi.getStack()].join("/"),
          declaredIn: config ? "config" : "code",
        },
        __followers: guard(registerPool(this, { sketch: sketchOf(name, args), cluster, dependsOn })),
        __siblings: guard(config?.siblings ?? []),
        __preview: pulumi.runtime.isDryRun() ? peers : undefined,
        __peers: pulumi.runtime.isDryRun() ? undefined : peers,
      },
      // A child does not inherit dependsOn, and the child's place decides the order of deletes.
      { parent: this, dependsOn },
    );

    const { generation, imageId, nodes } = rollout;
    const lastRollout = rollout.lastRollout.apply((summary) => summary ?? undefined);
    this.generation = generation;
    this.imageId = imageId;
    this.nodes = nodes;
    this.lastRollout = lastRollout;
    this.registerOutputs({ generation, imageId, nodes, lastRollout });
  }
}
