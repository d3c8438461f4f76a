import type { Input } from "@pulumi/pulumi";
import type { InputList, InputMap } from "../common-args.ts";
import type { ControlPlaneArgs, HooksArgs, NovaArgs } from "../node-pool/args.ts";

/** The agent holds these settings of a pool. All the others come with each request. */
export interface AgentPoolArgs {
  readonly hooks?: Input<HooksArgs>;
  /** A Nova pool needs this key, even if it is empty. With `join`, the agent may create bootstrap tokens. */
  readonly nova?: Input<Pick<NovaArgs, "userData" | "secrets" | "join">>;
  readonly controlPlane?: Input<ControlPlaneArgs>;
}

/** The agent's own spec is stored as a secret. */
export interface AgentSpecArgs {
  /** This is the cluster that its pools name. Without pools, `heat.stacks` or `clusterApi.cluster` can stand for it. */
  readonly cluster?: Input<string>;
  /** The agent logs in with this entry of `clouds.yaml`. `pools` and `heat` need it. */
  readonly cloud?: Input<string>;
  readonly region?: Input<string>;
  /** This is the name or id of the server whose metadata carries the requests. @defaultValue one of the control plane */
  readonly mailbox?: Input<string>;
  /** The agent acts only on the pools that are named here. */
  readonly pools?: InputMap<AgentPoolArgs>;
  /** The agent drains for Heat, with the keys that docs/guides/heat.md lists. */
  readonly heat?: InputMap<unknown>;
  /** The agent drains for Cluster API, with the keys that docs/guides/agent.md lists. */
  readonly clusterApi?: InputMap<unknown>;
  /** This is the text of the management cluster's kubeconfig, or the name of one of `files`. `clusterApi` needs it. */
  readonly managementKubeconfig?: Input<string>;
  /** This is a context in that kubeconfig. @defaultValue the current one */
  readonly managementContext?: Input<string>;
}

export interface TolerationArgs {
  readonly key: Input<string>;
  /** @defaultValue any */
  readonly value?: Input<string>;
  /** @defaultValue any */
  readonly effect?: Input<"NoSchedule" | "PreferNoSchedule" | "NoExecute">;
}

/** Give exactly one of `clouds` and `cloudSecret`. An agent that only drains for Cluster API needs neither. */
export interface RolloutAgentArgs {
  /** The agent runs this container image, which is built from the project's Dockerfile. */
  readonly image: Input<string>;
  readonly spec: Input<AgentSpecArgs>;
  /** This is the text of a `clouds.yaml`. It is stored as a secret. */
  readonly clouds?: Input<string>;
  /** This Secret in the agent's namespace must have the key `clouds.yaml`, or the file that `managementKubeconfig` names. */
  readonly cloudSecret?: Input<string>;
  /** These texts, such as hook scripts and certificates, become executable files in the working directory. */
  readonly files?: InputMap<string>;
  /** @defaultValue `"node-rollout"` */
  readonly namespace?: string;
  /** `default` and the `kube-` namespaces are never created. @defaultValue `true` */
  readonly createNamespace?: boolean;
  readonly imagePullSecrets?: InputList<string>;
  readonly nodeSelector?: InputMap<string>;
  readonly tolerations?: InputList<TolerationArgs>;
}
