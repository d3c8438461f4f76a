import type { Input } from "@pulumi/pulumi";
import type { PoolAgentArgs } from "../rollout-agent/args.ts";
import type { Duration, InputList, InputMap, NodeCount, PodMatchArgs } from "../common-args.ts";
import type { HooksArgs } from "./hook-args.ts";
import type { ControlPlaneArgs, InPlaceArgs } from "./control-plane-and-in-place-args.ts";
import type { NovaArgs } from "./nova-args.ts";

export type * from "../rollout-agent/args.ts";
export type * from "../common-args.ts";
export type * from "./hook-args.ts";
export type * from "./control-plane-and-in-place-args.ts";
export type * from "./nova-args.ts";

/** A change of `image`, `flavor`, `magnumLabels` or the server settings under `nova` replaces every node. */
export interface NodePoolArgs {
  /** The Magnum cluster, by name or uuid. A name is resolved once. A pool cannot move to another cluster. */
  readonly cluster: Input<string>;
  /** A cloud in `clouds.yaml`. @defaultValue `OS_CLOUD`, or else the other `OS_*` variables */
  readonly cloud?: Input<string>;
  /** The OpenStack region. @defaultValue the one that the credentials name */
  readonly region?: Input<string>;
  /** The path or the text of a kubeconfig. It is stored as a secret. @defaultValue `KUBECONFIG` */
  readonly kubeconfig?: Input<string>;
  /** A context in the kubeconfig. @defaultValue its current context */
  readonly context?: Input<string>;

  /** A Glance image id, or a name, which is resolved once and stays pinned until this text changes. */
  readonly image: Input<string>;
  /** A Nova flavor, by name or id. */
  readonly flavor: Input<string>;
  /** How many nodes the pool has. A shrink drains the nodes that it removes. */
  readonly size?: Input<number>;
  /** With `maxSize`, in place of `size`: an autoscaler sets the count, and a new generation starts at the live one. */
  readonly minSize?: Input<number>;
  readonly maxSize?: Input<number>;
  /** Makes the pool of plain Nova servers. `cluster` is then a name of your own choice. */
  readonly nova?: Input<NovaArgs>;
  /** The pool is the control plane: it goes one node at a time, guards etcd's quorum, and rolls before workers. */
  readonly controlPlane?: Input<ControlPlaneArgs>;
  /** Updates the servers that the pool has, where it would otherwise boot new ones. */
  readonly inPlace?: Input<InPlaceArgs>;
  /** Hands the pool's rollouts to the agent in the cluster, so that Pulumi needs no kubeconfig. */
  readonly agent?: Input<PoolAgentArgs>;
  /** An existing node group to take over. The first update moves nothing, and refuses a group that differs. */
  readonly adopt?: Input<string>;
  /** The pool's former name in this stack. Its nodes are taken over, and none moves. */
  readonly renamedFrom?: Input<string>;
  /**
   * Settings for Magnum's driver, merged over those that the pool began with. `null` removes one.
   *
   * @example `{ kube_tag: "v1.34.3" }`
   */
  readonly magnumLabels?: InputMap<string | null>;
  /** Kubernetes labels for every node of the pool. */
  readonly nodeLabels?: InputMap<string>;
  /** Kubernetes taints for every node of the pool. */
  readonly taints?: InputList<TaintArgs>;
  /**
   * What deleting the pool does: drain and remove its nodes, let them go on unmanaged, or remove them undrained.
   * `NODE_ROLLOUT_ON_DELETE` overrides it.
   *
   * @defaultValue `"drain"`
   */
  readonly onDelete?: Input<"drain" | "retain" | "force">;
  readonly rollout?: Input<RolloutArgs>;
  readonly hooks?: Input<HooksArgs>;
}

export interface TaintArgs {
  readonly key: Input<string>;
  readonly value?: Input<string>;
  readonly effect: Input<"NoSchedule" | "PreferNoSchedule" | "NoExecute">;
}

/** How nodes are replaced. */
export interface RolloutArgs {
  /** Servers beyond `size`. A share rounds up. It is lowered to fit the quota. @defaultValue `"100%"` */
  readonly maxSurge?: Input<NodeCount>;
  /** How far Ready nodes may fall below `size`. A share rounds down. @defaultValue `0` */
  readonly maxUnavailable?: Input<NodeCount>;
  /**
   * Nodes between `preDrain` and their successor's `nodeInService`. A share rounds up.
   *
   * @defaultValue `"100%"`, or `1` if there is a `preDrain` hook
   */
  readonly maxDraining?: Input<NodeCount>;
  /** How long drained nodes are kept, so that a rollback needs no boot. @defaultValue `"5m"` */
  readonly soak?: Input<Duration>;
  /** How long the first moved pods must stay healthy before the rest follow. @defaultValue `soak` or `"2m"`, whichever is less */
  readonly canarySoak?: Input<Duration>;
  /** How long a drained node is out of the load balancers of Services before its server goes. @defaultValue `"30s"` */
  readonly deregistrationDelay?: Input<Duration>;
  /** How long a new node may take to be proven. @defaultValue `"20m"` */
  readonly bootTimeout?: Input<Duration>;
  /** How long a moved workload may take to recover, if it is slow and does not crash. @defaultValue `"10m"` */
  readonly readyTimeout?: Input<Duration>;
  /** How long a drain may go without an eviction, before `onDrainTimeout`. @defaultValue `"1h"` */
  readonly drainTimeout?: Input<Duration>;
  /** How long a node waits for Jobs and do-not-evict pods, before `onWorkTimeout`. @defaultValue `"1d"` */
  readonly workTimeout?: Input<Duration>;
  /** Stops the run cleanly, and fails the update, for the next to resume. @defaultValue no limit */
  readonly maxRunTime?: Input<Duration>;
  /** What follows when new nodes or moved workloads fail. The update fails either way. @defaultValue `"rollback"` */
  readonly onFailure?: Input<"rollback" | "pause">;
  /** `"fail"` stops and keeps the progress; `"force"` deletes the pods that are left. @defaultValue `"fail"` */
  readonly onDrainTimeout?: Input<"fail" | "force">;
  /** `"fail"` stops and keeps the progress; `"evict"` evicts the unfinished work. @defaultValue `"fail"` */
  readonly onWorkTimeout?: Input<"fail" | "evict">;
  /** Starts the successor of a Deployment's only pod before evicting that pod. @defaultValue `true` */
  readonly surgeSingletons?: Input<boolean>;
  /**
   * Claims, and workloads with a host directory, whose data may go with its server. Each is `namespace/name`, in which
   * `*` stands for any text. Without it, a server that alone holds such data is never removed.
   *
   * @example `["search/data-elasticsearch-*"]`
   */
  readonly discardLocalData?: InputList<string>;
  /** Evicts pods that nothing would recreate. @defaultValue `false` */
  readonly evictOwnerless?: Input<boolean>;
  /** Resources that must be allocatable before a node counts as proven. @example `["nvidia.com/gpu"]` */
  readonly waitForResources?: InputList<string>;
  /** Special treatment for some pods. The first rule that matches a pod applies. */
  readonly drainRules?: InputList<DrainRuleArgs>;
  /** Holds after the canary until somebody runs `node-rollout resume`. @defaultValue `false` */
  readonly approval?: Input<boolean>;
  /** A node begins to drain only inside one of these. @defaultValue any time */
  readonly windows?: InputList<WindowArgs>;
}

/** A maintenance window. @example `{ start: "0 22 * * MON-FRI", duration: "4h", timeZone: "Europe/Berlin" }` */
export interface WindowArgs {
  /** When it opens, as a cron expression of five fields. */
  readonly start: Input<string>;
  readonly duration: Input<Duration>;
  /** An IANA name, such as `"Europe/Berlin"` or `"UTC"`. */
  readonly timeZone: Input<string>;
}

export interface DrainRuleArgs extends PodMatchArgs {
  /** Evict even a Job or a do-not-evict pod, wait until the pod finishes, or let it die with its server. */
  readonly action?: Input<"evict" | "wait" | "skip">;
  /** Pods of a lower order leave a node first. @defaultValue `0` */
  readonly order?: Input<number>;
}
