import type { Input } from "@pulumi/pulumi";

/** A number and a unit out of `ms`, `s`, `m`, `h` and `d`, or several: `"90s"`, `"1h30m"`. */
export type Duration = string;

/** A number of nodes, or a share of the pool's size such as `"25%"`. */
export type NodeCount = number | string;

/** A list, any part of which may be an output. */
export type InputList<T> = Input<readonly Input<T>[]>;
/** A map, any part of which may be an output. */
export type InputMap<T> = Input<Readonly<Record<string, Input<T>>>>;

/** Pods in this namespace that have all of these labels. */
export interface PodMatchArgs {
  readonly namespace?: Input<string>;
  readonly labels?: InputMap<string>;
}
