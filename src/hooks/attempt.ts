import type { Env } from "../lib/env.ts";
import { errorCodeOf } from "../lib/errors.ts";
import type { HookServices } from "./ports.ts";
import type { HookContext } from "../engine/ports.ts";
import type { KeyedMutex } from "../lib/keyed-mutex.ts";
import type { OutputTail } from "./output.ts";

/** One try of a hook. */
export interface HookAttempt {
  readonly context: HookContext;
  readonly env: Env;
  readonly cwd: string;
  /** Aborts at the timeout, or when the rollout stops. */
  readonly signal: AbortSignal;
  /** The signal has aborted, and the rollout has not stopped. */
  timedOut(): boolean;
  readonly output: OutputTail;
  /** What the try last waited for, to be named if its time runs out. */
  readonly progress: { waitingFor?: string | undefined };
  readonly services: HookServices;
  readonly mutex: KeyedMutex;
}

/** How a try failed, such as "exited with status 3"; undefined if it succeeded. */
export type HookFailure = string | undefined;

/** A Failure, thrown from where it cannot be returned. */
export class HookFailedError extends Error {}

/** Only the code: the message of a failed start or call may quote arguments and headers. */
export const causeCodeOf = (error: unknown): string => errorCodeOf(error) ?? "unknown cause";
