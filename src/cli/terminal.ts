import { createInterface } from "node:readline/promises";
import { createLogUpdate } from "log-update";
import { printable } from "../reports/escape.ts";

export interface Terminal {
  /** Whether standard output is a screen, on which a frame can be redrawn. */
  readonly isInteractive: boolean;
  readonly rows: number;
  /** Writes the text without escaping control characters, for a format that has escapes of its own. */
  write(text: string): void;
  print(text: string): void;
  /** Prints on standard error. */
  printError(text: string): void;
  /** Replaces the last frame. Lines that are printed meanwhile appear above the frame. */
  draw(frame: string): void;
  /** Resolves to undefined if standard input is not a terminal. */
  prompt(question: string, signal: AbortSignal): Promise<string | undefined>;
}

export function openTerminal({ stdin, stdout, stderr, env }: NodeJS.Process): Terminal {
  const redraw = createLogUpdate(stdout, { showCursor: true });
  let frame: string | undefined;
  const aboveFrame = (stream: NodeJS.WriteStream, text: string): void => {
    if (frame) redraw.clear();
    stream.write(`${printable(text)}\n`);
    if (frame) redraw(frame);
  };
  return {
    isInteractive: stdout.isTTY && env.TERM !== "dumb",
    get rows() {
      return stdout.rows || Infinity;
    },
    write: (text) => stdout.write(text.endsWith("\n") ? text : `${text}\n`),
    print: (text) => aboveFrame(stdout, text),
    printError: (text) => aboveFrame(stderr, text),
    draw(next) {
      frame = printable(next);
      if (frame) redraw(frame);
      else redraw.clear();
    },
    async prompt(question, signal) {
      if (!stdin.isTTY) return undefined;
      // The terminal is left in its own line mode, so that Ctrl-C still sends a signal.
      const lines = createInterface({ input: stdin, terminal: false, signal });
      stderr.write(printable(question));
      for await (const line of lines) {
        lines.close();
        return line.trim();
      }
      return "";
    },
  };
}
