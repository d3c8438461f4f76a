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
  /** This signal aborts at the hook's timeout, or when the rollout stops. */
  readonly signal: AbortSignal;
  /** Tells whether the signal aborted because of the timeout, and not because the rollout stopped. */
  timedOut(): boolean;
  readonly output: OutputTail;
  /** The hook notes here what it is waiting for, so that a timeout can name it. */
  readonly progress: { waitingFor?: string | undefined };
  readonly services: HookServices;
  readonly mutex: KeyedMutex;
}

/** This says how a try failed, such as "exited with status 3". It is undefined if the try succeeded. */
export type HookFailure = string | undefined;

/** Carries a HookFailure out of code that cannot return one. */
export class HookFailedError extends Error {}

/** Returns only the error's code, because the message of a failed spawn or request may quote arguments and headers. */
export const causeCodeOf = (error: unknown): string => errorCodeOf(error) ?? "unknown cause";
