import type { Surroundings } from "../service/requests.ts";
import type { Terminal } from "./terminal.ts";

/** All that a command has of its process. */
export interface Context extends Surroundings {
  readonly terminal: Terminal;
  /** Aborts on Ctrl-C. */
  readonly signal: AbortSignal;
}
