/** Puts errors in the forms that Pulumi's dynamic provider host shows well. */
import { ConfigError, type FieldError } from "../../src/lib/errors.ts";
import { describePoolFieldError, type RolloutInputs } from "../node-pool/contract.ts";
import { formatProblem } from "../problems.ts";
import type { PoolResourceState } from "./state.ts";
import { printable } from "../../src/reports/escape.ts";
import { shownProblemOf } from "../../src/reports/problem.ts";

/** Returns one line for each error. */
export function formatErrorWith(error: unknown, describe: (fieldError: FieldError) => string): string[] {
  if (error instanceof ConfigError)
    return error.fieldErrors.map((fieldError) =>
      printable(describe({ path: fieldError.path, message: formatProblem(fieldError) })),
    );
  return [printable(formatProblem(shownProblemOf(error)))];
}

export const formatPoolError = (
  error: unknown,
  { name, __origin }: Pick<RolloutInputs, "name" | "__origin">,
): string[] => formatErrorWith(error, (fieldError) => describePoolFieldError(name, __origin, fieldError));

/** Fails a step, and leaves the resource's state as it was. */
export class StepFailure extends Error {
  readonly #subject: string;

  constructor(message: string, subject: string) {
    super(message);
    this.#subject = subject;
    // The host also prints "<error>: <stack>", so both are kept short:
    // https://github.com/pulumi/pulumi/blob/master/sdk/nodejs/cmd/dynamic-provider/index.ts
    this.stack = "failed; the reason is shown with its resource.";
  }

  override toString(): string {
    return this.#subject;
  }
}

export class PoolStepFailure extends StepFailure {
  constructor(error: unknown, inputs: Pick<RolloutInputs, "name" | "__origin">) {
    super(formatPoolError(error, inputs).join("\n"), `Pool ${inputs.name}`);
  }
}

/** Fails the step, but has Pulumi store this state. Pulumi shows `reasons`, and panics if there are none. */
export class PartialFailure extends Error {
  readonly id: string;
  readonly reasons: readonly string[];
  readonly properties: PoolResourceState;

  constructor(message: string, id: string, state: PoolResourceState) {
    super(printable(message));
    this.id = id;
    this.reasons = [this.message];
    this.properties = state;
  }
}
