import type { Input } from "@pulumi/pulumi";

/** A duration is a number and a unit out of `ms`, `s`, `m`, `h` and `d`, or several: `"90s"`, `"1h30m"`. */
export type Duration = string;

/** This is a number of nodes, or a share of the pool's size such as `"25%"`. */
export type NodeCount = number | string;

/** Any part of this list may be an output. */
export type InputList<T> = Input<readonly Input<T>[]>;
/** Any part of this map may be an output. */
export type InputMap<T> = Input<Readonly<Record<string, Input<T>>>>;
