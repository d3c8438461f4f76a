import type { Reason } from "./reasons.ts";

/** What the operator does once the cause is mended. Each front end words this with its own command. */
export type NextStep = "rerun" | "refresh";

/** A wait, refusal or failure. Code acts on its reason, and never on its message. */
export interface Problem {
  readonly reason: Reason;
  readonly message: string;
  readonly next?: NextStep | undefined;
}

/** An error whose message is written for the operator, and is shown without a stack trace. */
export class RolloutError extends Error implements Problem {
  readonly reason: Reason;
  readonly next: NextStep | undefined;
  /** The same call may succeed later. */
  readonly transient: boolean;

  constructor(
    reason: Reason,
    message: string,
    options: { next?: NextStep | undefined; transient?: boolean; cause?: unknown } = {},
  ) {
    super(message, { cause: options.cause });
    this.name = "RolloutError";
    this.reason = reason;
    this.next = options.next;
    this.transient = options.transient ?? false;
  }
}

export const transientError = (reason: Reason, message: string): RolloutError =>
  new RolloutError(reason, message, { transient: true });

export const isTransient = (error: unknown): error is RolloutError & { transient: true } =>
  error instanceof RolloutError && error.transient;

export interface FieldError {
  /** The invalid key, below the pool, such as `rollout.soak`. `cluster` and the like stand beside the pools. */
  readonly path: string;
  /** What is wrong, and the fix. */
  readonly message: string;
  /** It is `InvalidConfig` if absent. */
  readonly reason?: Reason | undefined;
  readonly next?: NextStep | undefined;
}

export const formatFieldError = ({ path, message }: FieldError): string => (path ? `${path}: ${message}` : message);

/** One or more errors in what the user wrote. */
export class ConfigError extends RolloutError {
  readonly fieldErrors: readonly FieldError[];

  constructor(fieldErrors: readonly FieldError[]) {
    super(fieldErrors[0]?.reason ?? "InvalidConfig", fieldErrors.map(formatFieldError).join("\n"));
    this.name = "ConfigError";
    this.fieldErrors = fieldErrors;
  }
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** An error that is not ours is a bug. */
export const problemOf = (error: unknown): Problem =>
  error instanceof RolloutError
    ? { reason: error.reason, message: error.message, next: error.next }
    : { reason: "InternalError", message: messageOf(error) };

/** An error that is not about the config becomes one field error with no path. */
export const fieldErrorsOf = (error: unknown): readonly FieldError[] =>
  error instanceof ConfigError ? error.fieldErrors : [{ path: "", ...problemOf(error) }];

/** Of a system error, such as ENOENT. */
export const errorCodeOf = (error: unknown): string | undefined =>
  error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;

/** Returns undefined if a service is missing, is down or refuses. It is for reads that the caller can do without. */
export async function ifReadable<T>(request: Promise<T>): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (error instanceof RolloutError) return undefined;
    throw error;
  }
}
