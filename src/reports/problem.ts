import { type FieldError, type NextStep, RolloutError } from "../lib/errors.ts";
import type { Reason } from "../lib/reasons.ts";
import { PACKAGE_NAME } from "../lib/package-name.ts";

/** A Problem, a RolloutError, a FieldError or a failed outcome. */
export type ShownProblem = Pick<FieldError, "message" | "reason" | "next">;

export const RERUN_COMMANDS = '"pulumi up" or "node-rollout apply"';

/** A plan, a status and the agent's log cannot know which front end their reader uses, so they name both. */
export const NEXT_STEPS: Readonly<Record<NextStep, string>> = {
  rerun: `Then run ${RERUN_COMMANDS} again.`,
  refresh: 'Then run "pulumi refresh" to bring the state up to date.',
};

/** Only an unexpected error keeps its stack trace, which a bug report needs. */
export function shownProblemOf(error: unknown): ShownProblem {
  if (error instanceof RolloutError) return error;
  const trace = (error instanceof Error && error.stack) || String(error);
  return { reason: "InternalError", message: `Unexpected error in ${PACKAGE_NAME}: ${trace}` };
}

/** InvalidConfig is left out, because its entry in the troubleshooting page adds nothing to the message. */
export const withReason = (text: string, reason: Reason | undefined): string =>
  reason === undefined || reason === "InvalidConfig" ? text : `${text} [${reason}]`;

/**
 * Renders a problem as its message, its next step in the front end's words, and its reason code. For example:
 * `Relax the budget. Then run "pulumi up" again. [BlockedByPDB]`.
 */
export function renderProblem({ message, reason, next }: ShownProblem, nextSteps = NEXT_STEPS): string {
  // A message of several lines may end in another program's output, which the next step must not run into.
  const separator = message.includes("\n") ? "\n" : " ";
  const text = next ? `${message}${separator}${nextSteps[next]}` : message;
  return withReason(text, reason);
}
