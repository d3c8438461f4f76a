import type { Input } from "@pulumi/pulumi";
import type { ControlPlaneArgs, HooksArgs, NodePoolArgs, RolloutArgs } from "../node-pool/args.ts";

/** Changing one of these arguments drains no node. */
export interface DrainGuardArgs extends Pick<NodePoolArgs, "cloud" | "kubeconfig" | "context"> {
  /** Guarded servers join this Magnum cluster, if they join one. A node group names its own. */
  readonly cluster?: Input<string>;
  /** This is the OpenStack region. @defaultValue that of each guarded resource */
  readonly region?: Input<string>;
  /**
   * This says how to check etcd's quorum before a control-plane node is drained and let go. Without it, the drain of
   * such a node is refused. A guard removes no etcd member.
   */
  readonly controlPlane?: Input<ControlPlaneArgs>;
  /**
   * `"drain"` empties the nodes before Pulumi deletes their servers. `"force"` lets the servers go undrained, and
   * `"retain"` is for taking the guard off servers that stay. `NODE_ROLLOUT_ON_DELETE` overrides it.
   *
   * @defaultValue `"drain"`
   */
  readonly onDelete?: Input<"drain" | "retain" | "force">;
  /** These work as for a pool. `bootTimeout` is how long a new server's Node may take to be Ready. */
  readonly rollout?: Input<
    Pick<
      RolloutArgs,
      | "maxDraining"
      | "bootTimeout"
      | "readyTimeout"
      | "drainTimeout"
      | "workTimeout"
      | "maxRunTime"
      | "onDrainTimeout"
      | "onWorkTimeout"
      | "surgeSingletons"
      | "discardLocalData"
      | "deregistrationDelay"
      | "evictOwnerless"
      | "drainRules"
      | "windows"
    >
  >;
  /** These work as for a pool. The drain of each guarded resource counts as one rollout. */
  readonly hooks?: Input<
    Pick<HooksArgs, "preRollout" | "preDrain" | "postDrain" | "postRollout" | "rolloutFailed" | "notify">
  >;
}
