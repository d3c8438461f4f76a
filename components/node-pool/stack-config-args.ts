import type { PartialPoolConfig } from "../../src/service/index.ts";
import type { NodePoolArgs } from "./args.ts";

/** Marks the arguments of a pool that stack config declares. Not part of the library's API. */
export const FROM_CONFIG = Symbol("from stack config");

export interface StackConfigPoolArgs extends NodePoolArgs {
  readonly [FROM_CONFIG]?: { readonly secret: boolean; readonly siblings: readonly PartialPoolConfig[] };
}
