/** Words errors for the command. A `command` is what the user would run again, such as "replace worker-1". */
import { InputError } from "../config/input-error.ts";
import { describeFieldError } from "../config/keys.ts";
import { ConfigError, type FieldError, formatFieldError } from "../lib/errors.ts";
import { NEXT_STEPS, renderProblem, type ShownProblem, shownProblemOf } from "../reports/problem.ts";

/** Says where a pool's keys stand in the config, so that a field error can name the key to edit. */
interface PoolLocation {
  readonly pool: string;
  readonly prefix: string;
}

/** Renders a problem with its next step worded for the command. */
export const formatProblem = (problem: ShownProblem, command: string): string =>
  renderProblem(problem, {
    rerun: `Then run "node-rollout ${command}" again.`,
    // The command keeps no state of its own, so only a Pulumi stack can need a refresh.
    refresh: NEXT_STEPS.refresh,
  });

export const formatFieldErrors = (errors: readonly FieldError[], command: string, location?: PoolLocation): string[] =>
  errors.map((error) => {
    const shown = { path: error.path, message: formatProblem(error, command) };
    return location ? describeFieldError(location.pool, shown, location.prefix) : formatFieldError(shown);
  });

export function formatError(error: unknown, command: string, location?: PoolLocation): string {
  if (error instanceof ConfigError) return formatFieldErrors(error.fieldErrors, command, location).join("\n");
  return formatProblem(shownProblemOf(error), command);
}

/** Rethrows the field errors of `read` as one InputError, so that the command exits with the code for bad input. */
export function withInputErrors<T>(
  { heading, command }: { readonly heading: string; readonly command: string },
  read: () => T,
  formatPath = (path: string): string => path,
): T {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    const errors = error.fieldErrors.map((fieldError) => ({ ...fieldError, path: formatPath(fieldError.path) }));
    throw new InputError([heading, ...formatFieldErrors(errors, command)].join("\n  "));
  }
}
