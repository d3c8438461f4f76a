import type { ProcessEnvironment } from "../service/index.ts";
import type { Terminal } from "./terminal.ts";

/** Commands reach the process only through this, so that tests can run them in their own process. */
export interface CommandContext extends ProcessEnvironment {
  readonly terminal: Terminal;
  /** The signal aborts on Ctrl-C. */
  readonly signal: AbortSignal;
}
