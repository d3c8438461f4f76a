import type { Input } from "@pulumi/pulumi";
import type { InputList } from "../common-args.ts";

/** Give exactly one of these. */
export interface ControlPlaneArgs {
  /** How to reach the etcd members on the pool's nodes. */
  readonly etcd?: Input<EtcdArgs>;
  /** The nodes hold no etcd member. @defaultValue `false` */
  readonly externalEtcd?: Input<boolean>;
}

export interface EtcdArgs {
  /** Client URLs. @defaultValue each node's address at `port` */
  readonly endpoints?: InputList<string>;
  /** @defaultValue `2379` */
  readonly port?: Input<number>;
  /** The path or the text of etcd's CA certificate. */
  readonly ca?: Input<string>;
  /** The path or the text of a client certificate. */
  readonly cert?: Input<string>;
  /** The path or the text of its key. */
  readonly key?: Input<string>;
}

export interface InPlaceArgs {
  /** A Nova rebuild with the pool's image, or the pool's `update` hooks. */
  readonly method: Input<"rebuild" | "hook">;
  /** With `"hook"`: what an updated node reports. A change of it updates every node. */
  readonly version?: Input<string>;
  /** The field of the Node's `nodeInfo` that holds `version`. @defaultValue `"osImage"` */
  readonly versionFrom?: Input<"osImage" | "kernelVersion" | "kubeletVersion">;
}
