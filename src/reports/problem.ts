import type { FieldError, NextStep } from "../lib/errors.ts";

/** A Problem, a RolloutError, a FieldError or a failed outcome. */
export type ShownProblem = Pick<FieldError, "message" | "reason" | "next">;

/**
 * Renders a problem as its message, its next step in the front end's words, and its reason code. For example:
 * `Relax the budget. Then run "pulumi up" again. [BlockedByPDB]`. InvalidConfig is left out, because its entry in the
 * troubleshooting page adds nothing to the message.
 */
export function renderProblem(
  { message, reason = "InvalidConfig", next }: ShownProblem,
  nextSteps: Readonly<Record<NextStep, string>>,
): string {
  // A message of several lines may end in another program's output, which the next step must not run into.
  const separator = message.includes("\n") ? "\n" : " ";
  const text = next ? `${message}${separator}${nextSteps[next]}` : message;
  return reason === "InvalidConfig" ? text : `${text} [${reason}]`;
}
