import { InputError } from "../config/input-error.ts";
import type { CommandContext } from "./context.ts";
import { formatProblem } from "./errors.ts";

/** Asks the user to type "yes". After any other answer, it says that the command has changed nothing. */
export async function confirm(
  question: string,
  command: string,
  { terminal, signal }: CommandContext,
): Promise<boolean> {
  const answer = await terminal.prompt(`${question} Type yes: `, signal);
  signal.throwIfAborted();
  if (answer === undefined)
    throw new InputError("Nothing was changed: there is no terminal to confirm on. Add --yes.", "ConfirmationRequired");
  if (answer === "yes") return true;
  terminal.printError(formatProblem({ reason: "ConfirmationRequired", message: "Nothing was changed." }, command));
  return false;
}
