/** A fault whose message is written for the operator, and is shown without a stack trace. */
export class RolloutError extends Error {
  /** The same call may succeed later. */
  readonly transient: boolean;

  constructor(message: string, options: { transient?: boolean; cause?: unknown } = {}) {
    super(message, { cause: options.cause });
    this.name = "RolloutError";
    this.transient = options.transient ?? false;
  }
}

export const transientError = (message: string): RolloutError => new RolloutError(message, { transient: true });

export const isTransient = (error: unknown): error is RolloutError & { transient: true } =>
  error instanceof RolloutError && error.transient;

export interface FieldError {
  /** The key at fault, below the pool, such as `rollout.soak`. `cluster` and the like stand beside the pools. */
  readonly path: string;
  /** What is wrong, and the fix. */
  readonly message: string;
}

export const formatFieldError = ({ path, message }: FieldError): string => (path ? `${path}: ${message}` : message);

/** One or more faults in what the user wrote. */
export class ConfigError extends RolloutError {
  readonly faults: readonly FieldError[];

  constructor(faults: readonly FieldError[]) {
    super(faults.map(formatFieldError).join("\n"));
    this.name = "ConfigError";
    this.faults = faults;
  }
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** Of a system error, such as ENOENT. */
export const errorCodeOf = (error: unknown): string | undefined =>
  error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
