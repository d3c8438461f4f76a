import type { PartialPoolConfig } from "../../src/service/index.ts";
import type { NodePoolArgs } from "./args.ts";

/** Only the arguments of a pool that stack config declares have this key. It is not part of the library's API. */
export const FROM_CONFIG = Symbol("from stack config");

export interface StackConfigPoolArgs extends NodePoolArgs {
  readonly [FROM_CONFIG]?: {
    readonly secret: boolean;
    readonly siblings: readonly PartialPoolConfig[];
    /** Its key in `clusters`, if the config has that map. */
    readonly cluster: string | undefined;
  };
}
