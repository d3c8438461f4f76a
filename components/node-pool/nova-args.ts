import type { Input } from "@pulumi/pulumi";
import type { InputList, InputMap } from "../common-args.ts";

/**
 * Plain Nova servers, for a cluster with no Magnum. A change to anything but `secrets`, `adopt` and `hybrid` replaces
 * the servers; a change in the order of a list does not.
 */
export interface NovaArgs {
  /** Names or ids. Each server gets a port on each, in this order. */
  readonly networks: InputList<string>;
  /**
   * Names or ids.
   *
   * @defaultValue The project's default group.
   */
  readonly securityGroups?: InputList<string>;
  /** The name of a key pair of the user who logs in. */
  readonly keyPair?: Input<string>;
  /** The name or id of a server group that exists. Its quota must hold the old and the new servers together. */
  readonly serverGroup?: Input<string>;
  /** Availability zones, over which the servers are spread evenly. */
  readonly zones?: InputList<string>;
  /**
   * What makes a new server join the cluster. It is always stored as a secret.
   *
   * @example `"#!/bin/sh\nkubeadm join 10.0.0.5:6443 --token {{ secrets.token }} …"`
   */
  readonly userData?: Input<string>;
  /** Values for each `{{ secrets.NAME }}` in `userData`. A new value replaces no server, and the next one gets it. */
  readonly secrets?: InputMap<string>;
  /** Boot from a new volume, which is deleted with its server. `size` is in GiB. */
  readonly bootVolume?: { readonly size: Input<number>; readonly type?: Input<string> };
  /** Nova metadata for each server. */
  readonly metadata?: InputMap<string>;
  /**
   * Hand the user data over on a config drive, for networks with no metadata service.
   *
   * @defaultValue `false`
   */
  readonly configDrive?: Input<boolean>;
  /** Servers that a new pool takes over, by their ids or by the labels of their Nodes. The first update moves nothing. */
  readonly adopt?: {
    readonly servers?: InputList<string>;
    readonly nodeSelector?: InputMap<string>;
    /**
     * Delete the ports and the boot volume that outlive an adopted server. Without it, they are named in a warning.
     *
     * @defaultValue `false`
     */
    readonly deleteLeftovers?: Input<boolean>;
  };
  /**
   * Accept a cluster none of whose other nodes is a server of this project. That is otherwise taken for a wrong
   * kubeconfig or wrong credentials.
   *
   * @defaultValue `false`
   */
  readonly hybrid?: Input<boolean>;
}
