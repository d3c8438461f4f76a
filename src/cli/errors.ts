import { describeFieldError } from "../config/keys.ts";
import { ConfigError, RolloutError } from "../lib/errors.ts";
import { InputError } from "../config/input-error.ts";

/** Only a defect of ours keeps its stack, which whoever fixes it will need. */
export function formatError(error: unknown, errorContext?: { pool: string; prefix: string }): string {
  if (error instanceof ConfigError && errorContext) {
    return error.faults
      .map((fieldError) => describeFieldError(errorContext.pool, fieldError, errorContext.prefix))
      .join("\n");
  }
  if (error instanceof RolloutError) return error.message;
  return `Unexpected error in node-rollout: ${(error instanceof Error && error.stack) || String(error)}`;
}

/** The engine's advice is written for Pulumi. */
export const rewordAdviceForCli = (command: string, text: string): string =>
  text.replaceAll('"pulumi up"', `"node-rollout ${command}"`);

/** Turns the faults that `read` finds into bad input. */
export function withInputErrors<T>(heading: string, read: () => T, formatPath = (path: string): string => path): T {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    throw new InputError(
      [heading, ...error.faults.map(({ path, message }) => `${formatPath(path)}: ${message}`)].join("\n  "),
    );
  }
}
