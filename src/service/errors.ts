import { ConfigError, RolloutError } from "../lib/errors.ts";
import type { Outcome } from "../engine/goal.ts";
import { catchFieldErrors } from "../lib/field-errors.ts";

/** Turns the field errors that a run throws into a refused outcome. */
export async function catchAsRefusal(run: Promise<Outcome>): Promise<Outcome> {
  const { value, fieldErrors } = await catchFieldErrors(run);
  return value ?? { kind: "refused", fieldErrors };
}

export function requireDone(outcome: Outcome): void {
  if (outcome.kind === "refused") throw new ConfigError(outcome.fieldErrors);
  if (outcome.kind !== "done") throw new RolloutError(outcome.reason, outcome.message, { next: outcome.next });
}

/** An aborted call may throw anything, so its error is replaced with one that says that it was interrupted. */
export async function translateAbort<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  try {
    return await work;
  } catch (cause) {
    if (!signal?.aborted) throw cause;
    throw new RolloutError("Interrupted", "The run was interrupted.", {
      next: "rerun",
      cause,
    });
  }
}

/** When a cluster's servers are read, every field error but one about the credentials shows that it is another cluster. */
export const isWrongClusterError = (error: unknown): boolean =>
  error instanceof ConfigError && error.fieldErrors.some(({ path }) => path !== "cloud");
