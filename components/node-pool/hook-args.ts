import type { Input } from "@pulumi/pulumi";
import type { Duration, InputList, InputMap, PodMatchArgs } from "../common-args.ts";

/** Give exactly one of `run`, `shell`, `http`, `job` and `prometheus`. A hook may run again after an interruption. */
export interface HookArgs {
  /** A program and its arguments, run with no shell. */
  readonly run?: InputList<string>;
  /** A line for `sh -c`. */
  readonly shell?: Input<string>;
  readonly http?: Input<HttpHookArgs>;
  readonly job?: Input<JobHookArgs>;
  readonly prometheus?: Input<PrometheusHookArgs>;
  /** More variables for `run`, `shell` and `job`. */
  readonly env?: InputMap<string>;
  /** For each try. @defaultValue `"5m"` */
  readonly timeout?: Input<Duration>;
  /** Tries after the first. @defaultValue `0` */
  readonly retries?: Input<number>;
  /** @defaultValue `"fail"` */
  readonly onFailure?: Input<"fail" | "continue">;
}

export interface HttpHookArgs {
  readonly url: Input<string>;
  /** @defaultValue `"POST"` */
  readonly method?: Input<"POST" | "PUT" | "PATCH" | "DELETE" | "GET">;
  readonly headers?: InputMap<string>;
}

/** A Kubernetes Job with one container, which gets the hook's context as variables. */
export interface JobHookArgs {
  readonly image: Input<string>;
  /** @defaultValue the image's own */
  readonly command?: InputList<string>;
  /** @defaultValue `"default"` */
  readonly namespace?: Input<string>;
  /** Runs on the event's node, cordoned or not. Otherwise it runs on any other. @defaultValue `false` */
  readonly onNode?: Input<boolean>;
  /** More fields of the container, such as `envFrom` and `securityContext`. */
  readonly container?: InputMap<unknown>;
  /** More fields of the pod's spec, such as `serviceAccountName` and `volumes`. */
  readonly podSpec?: InputMap<unknown>;
}

/** An instant query, every value of which must be within `min` and `max`. Give one of them or both. */
export interface PrometheusHookArgs {
  /** The address that `api/v1/query` is below. */
  readonly url: Input<string>;
  readonly headers?: InputMap<string>;
  /** PromQL. Inside double quotes, `{{node}}`, `{{pool}}`, `{{generation}}` and the like are filled in. */
  readonly query: Input<string>;
  readonly min?: Input<number>;
  readonly max?: Input<number>;
  /** What a result with no series means. @defaultValue `"fail"` */
  readonly ifEmpty?: Input<"fail" | "pass">;
}

/** Keeps a load balancer's members in step with the pool's nodes. Give exactly one of `pool` and `service`. */
export interface LoadBalancerArgs {
  /** The name or id of an Octavia pool that no controller manages. */
  readonly pool?: Input<string>;
  /** A Service of type LoadBalancer, as `namespace/name`. */
  readonly service?: Input<string>;
  /** The router pods. A node enters the balancer only once one of them is Ready on it. Required with `pool`. */
  readonly waitForPods?: Input<PodMatchArgs>;
  /** The members' port. @defaultValue that of the present members */
  readonly port?: Input<number>;
  /** For new members. @defaultValue that of a present member */
  readonly subnetId?: Input<string>;
  /** For new members. @defaultValue that of a present member */
  readonly weight?: Input<number>;
  /** How many other members must serve before a node is taken out. @defaultValue `1` */
  readonly minServing?: Input<number>;
  /** How long open connections get to finish. @defaultValue `"30s"` */
  readonly drain?: Input<Duration>;
  /** For each change to be confirmed. @defaultValue `"5m"` */
  readonly timeout?: Input<Duration>;
}

/** Silences each node in Alertmanager from before its drain until it is back or gone. */
export interface SilenceArgs {
  /** The address that `api/v2` is below. */
  readonly url: Input<string>;
  readonly headers?: InputMap<string>;
  /** In Alertmanager's syntax. One must name the node. @defaultValue `['node="{{node}}"']` */
  readonly matchers?: InputList<string>;
  /** When a silence ends by itself. @defaultValue `"4h"` */
  readonly duration?: Input<Duration>;
  /** For each try. @defaultValue `"30s"` */
  readonly timeout?: Input<Duration>;
  /** Tries after the first. @defaultValue `3` */
  readonly retries?: Input<number>;
  /** If a node cannot be silenced. @defaultValue `"fail"` */
  readonly onFailure?: Input<"fail" | "continue">;
}

export interface InServiceHookArgs extends HookArgs {
  /** Pods to wait for on the node, before the hook runs. */
  readonly waitForPods?: Input<PodMatchArgs>;
}

export interface HooksArgs {
  /** Takes old nodes out of Octavia pools, adds new ones, and undoes both on a rollback. */
  readonly loadBalancers?: InputList<LoadBalancerArgs>;
  /** Silences nodes while they are out of service. */
  readonly silences?: InputList<SilenceArgs>;
  /** Before any server is added or removed. */
  readonly preRollout?: InputList<HookArgs>;
  /** For a new node, before it counts as proven. */
  readonly nodeReady?: InputList<HookArgs>;
  /** Once the first moved pod is healthy, before any other moves. */
  readonly canary?: InputList<HookArgs>;
  /** Again and again during the soak, and at its end. */
  readonly soak?: InputList<HookArgs>;
  /** Before a node's pods are evicted. If it fails, the node goes on serving. */
  readonly preDrain?: InputList<HookArgs>;
  /** Once a node is empty, before its server is removed. */
  readonly postDrain?: InputList<HookArgs>;
  /** Updates and restarts a drained node, where `inPlace.method` is `"hook"`. */
  readonly update?: InputList<HookArgs>;
  /** Once a new node is serving. */
  readonly nodeInService?: InputList<InServiceHookArgs>;
  /** Once a node's server is gone. */
  readonly postDelete?: InputList<HookArgs>;
  /** Undoes `preDrain` on a rollback. */
  readonly nodeRestored?: InputList<HookArgs>;
  /** Once the rollout is complete. */
  readonly postRollout?: InputList<HookArgs>;
  /** When the rollout has failed. */
  readonly rolloutFailed?: InputList<HookArgs>;
  /** Whenever there is news for people. A failure here is only a warning. */
  readonly notify?: InputList<HookArgs>;
}
