import type { HookContext } from "../rollout/ports.ts";
import type { Env } from "./context.ts";
import type { Output } from "./output.ts";

/** One try of a hook. */
export interface Attempt {
  readonly context: HookContext;
  readonly env: Env;
  readonly cwd: string;
  /** Aborts at the timeout, or when the rollout stops. */
  readonly signal: AbortSignal;
  readonly output: Output;
}

/** How a try failed, such as "exited with status 3"; undefined if it succeeded. */
export type Failure = string | undefined;

/** Only the code: the message of a failed start or call may quote arguments and headers. */
export const codeOf = (error: unknown): string =>
  error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : "unknown cause";
