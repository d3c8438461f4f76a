import type { ProcessEnvironment } from "../service/requests.ts";
import type { Terminal } from "./terminal.ts";

/** All that a command has of its process. */
export interface CommandContext extends ProcessEnvironment {
  readonly terminal: Terminal;
  /** Aborts on Ctrl-C. */
  readonly signal: AbortSignal;
}
