import { RolloutError } from "../lib/errors.ts";
import type { Reason } from "../lib/reasons.ts";

/** An error in what the user gave, such as an argument or a file, as opposed to a failure of the rollout. */
export class InputError extends RolloutError {
  constructor(message: string, reason: Reason = "InvalidConfig") {
    super(reason, message);
    this.name = "InputError";
  }
}
