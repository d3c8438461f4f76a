import type { Input } from "@pulumi/pulumi";
import type { Duration, InputList, InputMap, PodMatchArgs } from "./args-common.ts";

/** Give exactly one of `run`, `shell` and `http`. A hook may run again after an interruption. */
export interface HookArgs {
  /** A program and its arguments, run with no shell. */
  readonly run?: InputList<string>;
  /** A line for `sh -c`. */
  readonly shell?: Input<string>;
  readonly http?: Input<HttpHookArgs>;
  /** More variables for `run` and `shell`. */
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

export interface InServiceHookArgs extends HookArgs {
  /** Pods to wait for on the node, before the hook runs. */
  readonly waitForPods?: Input<PodMatchArgs>;
}

export interface HooksArgs {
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
