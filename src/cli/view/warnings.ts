import type { Reason } from "../../lib/reasons.ts";
import { withReason } from "../../reports/problem.ts";
import type { Terminal } from "../terminal.ts";

export const warningPrinter =
  (terminal: Terminal) =>
  (text: string, reason?: Reason): void =>
    terminal.printError(`warning: ${withReason(text, reason)}`);
