import { createInterface } from "node:readline/promises";
import { createLogUpdate } from "log-update";
import { printable } from "../reports/escape.ts";

export interface Terminal {
  /** Standard output is a screen, on which a frame can be redrawn. */
  readonly isLive: boolean;
  readonly rows: number;
  /** As it is, for a format with escapes of its own. */
  write(text: string): void;
  say(text: string): void;
  /** On standard error. */
  complain(text: string): void;
  /** Replaces the last frame, which stays below all that is said meanwhile. */
  draw(frame: string): void;
  /** Undefined if nobody is there to answer. */
  ask(question: string, signal: AbortSignal): Promise<string | undefined>;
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
    isLive: stdout.isTTY && env.TERM !== "dumb",
    get rows() {
      return stdout.rows || Infinity;
    },
    write: (text) => stdout.write(text.endsWith("\n") ? text : `${text}\n`),
    say: (text) => aboveFrame(stdout, text),
    complain: (text) => aboveFrame(stderr, text),
    draw(next) {
      frame = printable(next);
      if (frame) redraw(frame);
      else redraw.clear();
    },
    async ask(question, signal) {
      if (!stdin.isTTY) return undefined;
      // In the terminal's own line mode, Ctrl-C stays a signal.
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
