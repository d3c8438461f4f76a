import type { Input } from "@pulumi/pulumi";
import type { Duration, InputList, InputMap } from "../common-args.ts";
import type { HooksArgs } from "../node-pool/hook-args.ts";
import type { ControlPlaneArgs } from "../node-pool/control-plane-and-in-place-args.ts";
import type { NovaArgs } from "../node-pool/nova-args.ts";

/** Hands the pool's rollouts to the agent in the cluster. Its hooks, user data and keys go in the agent's spec. */
export interface PoolAgentArgs {
  /**
   * With `false`, the update returns once the agent has taken the rollout on, and a later one reports how it ended.
   * A delete always waits.
   *
   * @defaultValue `true`
   */
  readonly wait?: Input<boolean>;
  /** How long the agent may be silent before the update fails. @defaultValue `"5m"` */
  readonly timeout?: Input<Duration>;
}

/** What the agent knows of one pool. All else comes with each request. */
export interface AgentPoolArgs {
  readonly hooks?: Input<HooksArgs>;
  /** For a Nova pool, even if it is empty. */
  readonly nova?: Input<Pick<NovaArgs, "userData" | "secrets">>;
  readonly controlPlane?: Input<ControlPlaneArgs>;
}

/** The agent's own spec. It is stored as a secret. */
export interface AgentSpecArgs {
  /** As in its pools. It may be left out if `heat` names stacks and there are no pools. */
  readonly cluster?: Input<string>;
  /** The entry of `clouds.yaml` that the agent logs in with. */
  readonly cloud: Input<string>;
  readonly region?: Input<string>;
  /** The name or id of the server whose metadata carries the requests. @defaultValue one of the control plane */
  readonly mailbox?: Input<string>;
  /** The only pools that the agent acts on, by name. */
  readonly pools?: InputMap<AgentPoolArgs>;
  /** Drains for Heat, with the keys that docs/guides/heat.md lists. */
  readonly heat?: InputMap<unknown>;
}

export interface TolerationArgs {
  readonly key: Input<string>;
  /** @defaultValue any */
  readonly value?: Input<string>;
  /** @defaultValue any */
  readonly effect?: Input<"NoSchedule" | "PreferNoSchedule" | "NoExecute">;
}

/** Give exactly one of `clouds` and `cloudSecret`. */
export interface RolloutAgentArgs {
  /** A container image built from the project's Dockerfile. */
  readonly image: Input<string>;
  readonly spec: Input<AgentSpecArgs>;
  /** The text of a `clouds.yaml`. It is stored as a secret. */
  readonly clouds?: Input<string>;
  /** A Secret in the agent's namespace that has the key `clouds.yaml`. */
  readonly cloudSecret?: Input<string>;
  /** Texts by file name, such as hook scripts and certificates. They are executable, and in the working directory. */
  readonly files?: InputMap<string>;
  /** @defaultValue `"node-rollout"` */
  readonly namespace?: string;
  /** `default` and the `kube-` namespaces are never created. @defaultValue `true` */
  readonly createNamespace?: boolean;
  readonly imagePullSecrets?: InputList<string>;
  readonly nodeSelector?: InputMap<string>;
  readonly tolerations?: InputList<TolerationArgs>;
}
