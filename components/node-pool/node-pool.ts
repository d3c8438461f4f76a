import * as pulumi from "@pulumi/pulumi";
import { POOL_TYPE, ROLLOUT_TYPE } from "../../src/config/resource-types.ts";
import { splitAccess } from "./access.ts";
import type { NodePoolArgs } from "./args.ts";
import { type StackConfigPoolArgs, FROM_CONFIG } from "./stack-config-args.ts";
import { declareFinalizer } from "./finalizer-resource.ts";
import { registerPool, poolSummaryOf } from "./dependents.ts";
import { driverNameOf } from "./driver-name.ts";
import { registerPeer } from "./peers.ts";
import { withInheritedRetention } from "../retain-on-delete.ts";
import { RolloutResource } from "./rollout-resource.ts";
import type { HeldSummary, RolloutSummary } from "./rollout-summary.ts";
import { userError } from "../user-error.ts";
import { secretOutputs, withSecretsMarked } from "../secrets.ts";

/** Under mocks there is no organization unless a test names one. The fallback is the name that a file backend uses. */
function organization(): string {
  try {
    return pulumi.getOrganization();
  } catch {
    return "organization";
  }
}

/**
 * A pool of Kubernetes nodes on OpenStack, replaced blue/green when its image changes.
 * The pool's name is `name`, or else the resource's: at most 20 lower-case letters, digits and "-".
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
  /** With `rollout.whenHeld: return`, this is set while the rollout waits for a later update. */
  readonly held: pulumi.Output<HeldSummary | undefined>;

  constructor(resourceName: string, args: NodePoolArgs, opts: pulumi.ComponentResourceOptions = {}) {
    super(POOL_TYPE, resourceName, {}, withInheritedRetention(opts));
    const { [FROM_CONFIG]: config, name = resourceName, ...given }: StackConfigPoolArgs = args;
    if (typeof name !== "string") throw userError(`NodePool "${resourceName}", argument name: must be plain text.`);
    const { access, pool } = splitAccess(given);
    // A pool from stack config may have secret arguments, which cannot be compared.
    const cluster = config ? { cluster: config.cluster ?? given.cluster } : given;
    const { dependsOn } = opts;
    const secretIfConfigIs = (value: unknown): unknown => (config?.secret ? pulumi.secret(value) : value);
    const peers = pulumi.secret(registerPeer(this, { name, pool, cluster, dependsOn }));

    const stack = [organization(), pulumi.getProject(), pulumi.getStack()].join("/");
    const origin = { stack, declaredIn: config ? "config" : "code", cluster: config?.cluster } as const;
    const driverAccess = { ...access, kubeconfig: undefined, context: undefined };
    const finalizer = declareFinalizer(
      { resourceName, name, access: driverAccess, driver: driverNameOf(pool), origin },
      { parent: this, dependsOn },
    );

    const rollout = new RolloutResource(
      resourceName,
      {
        name,
        access,
        pool: secretIfConfigIs(withSecretsMarked(pool)),
        __origin: { urn: pulumi.createUrn(resourceName, ROLLOUT_TYPE, this), ...origin },
        __followers: secretIfConfigIs(registerPool(this, { summary: poolSummaryOf(name, args), cluster, dependsOn })),
        __siblings: secretIfConfigIs(config?.siblings ?? []),
        __preview: pulumi.runtime.isDryRun() ? peers : undefined,
        __peers: pulumi.runtime.isDryRun() ? undefined : peers,
      },
      // A child does not inherit dependsOn, and Pulumi orders deletes by the child's own dependencies.
      pulumi.mergeOptions(
        { parent: this, dependsOn },
        { dependsOn: finalizer, additionalSecretOutputs: secretOutputs("pool", pool) },
      ),
    );

    const { generation, imageId, nodes } = rollout;
    const lastRollout = rollout.lastRollout.apply((summary) => summary ?? undefined);
    this.generation = generation;
    this.imageId = imageId;
    this.nodes = nodes;
    this.lastRollout = lastRollout;
    // A preview takes an output that the state lacks as unknown, and would show it as a change for ever.
    this.held = rollout.phase.apply((phase) => (phase === "held" ? rollout.held : pulumi.output(undefined)));
    this.registerOutputs({ generation, imageId, nodes, lastRollout, held: this.held });
  }
}
