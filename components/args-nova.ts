import type { Input } from "@pulumi/pulumi";
import type { InputList, InputMap } from "./args-common.ts";

/** Plain Nova servers, for a cluster with no Magnum. */
export interface NovaArgs {
  readonly networks: InputList<string>;
  readonly userData?: Input<string>;
  readonly secrets?: InputMap<string>;
}
