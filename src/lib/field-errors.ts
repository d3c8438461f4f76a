/** Collects the errors of several steps, so that the operator sees them all at once. */
import { ConfigError, type FieldError, fieldErrorsOf, formatFieldError, RolloutError } from "./errors.ts";

type Values<T> = { -readonly [Key in keyof T]: Awaited<T[Key]> };

/** Like Promise.all, but waits for every step, so that one error can carry the field errors of all. */
export async function allOrFieldErrors<const T extends readonly unknown[]>(steps: T): Promise<Values<T>> {
  const results = await Promise.allSettled(steps);
  const errors = [
    ...new Set(results.flatMap((result): unknown[] => (result.status === "rejected" ? [result.reason] : []))),
  ];
  if (errors.length === 0) return Promise.all(steps);
  const known = errors.filter((error) => error instanceof RolloutError);
  if (known.length < errors.length) throw errors.find((error) => !(error instanceof RolloutError));
  if (!known.some((error) => error instanceof ConfigError)) throw errors[0];
  const fieldErrors = known.flatMap(fieldErrorsOf);
  throw new ConfigError([...new Map(fieldErrors.map((each) => [formatFieldError(each), each])).values()]);
}

/** A step's value, or the field errors that it found. Any other error passes through. */
export async function catchFieldErrors<T>(
  step: Promise<T>,
): Promise<{ value?: T; fieldErrors: readonly FieldError[] }> {
  try {
    return { value: await step, fieldErrors: [] };
  } catch (error) {
    if (error instanceof ConfigError) return { fieldErrors: error.fieldErrors };
    throw error;
  }
}

/** The RolloutError that a step ends in, if any. */
export async function rolloutErrorOf(step: Promise<unknown>): Promise<RolloutError | undefined> {
  try {
    await step;
    return undefined;
  } catch (error) {
    if (error instanceof RolloutError) return error;
    throw error;
  }
}
