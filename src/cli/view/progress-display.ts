import { fractionDone } from "../../service/index.ts";
import { oneLine } from "../../reports/escape.ts";
import { progressCounts, firstWait, phaseLabel, waitTexts } from "../../reports/progress.ts";
import type { ProgressObserver, Progress } from "../../engine/goal.ts";
import type { Clock } from "../../engine/ports.ts";
import type { Terminal } from "../terminal.ts";
import { progressBar, waitLines } from "./progress-bar.ts";
import { withReason } from "../../reports/problem.ts";

const FRAME_MS = 100;
/** Statuses are rate-limited because, without a terminal, each one becomes a line in the log. */
const LINE_MS = 1000;

function logLine(progress: Progress): string {
  const [wait] = waitTexts(progress);
  if (progress.phase === "waiting") return wait === undefined ? "waiting" : oneLine(wait);
  return oneLine([phaseLabel(progress), ...progressCounts(progress), ...firstWait(progress)].join("; "));
}

/** Shows the pools of a run: each new phase at once, and changes within a phase at most once an interval. */
export class ProgressDisplay {
  readonly #terminal: Terminal;
  readonly #clock: Clock;
  readonly #latest = new Map<string, Progress>();
  readonly #shown = new Map<string, string>();
  #cancelTimer: (() => void) | undefined;

  constructor(terminal: Terminal, clock: Clock) {
    this.#terminal = terminal;
    this.#clock = clock;
  }

  observer(pool: string): ProgressObserver {
    return {
      progress: (progress) => {
        const before = this.#latest.get(pool);
        this.#latest.set(pool, progress);
        if (!before || phaseLabel(before) !== phaseLabel(progress)) this.#show();
        else
          this.#cancelTimer ??= this.#clock.after(this.#terminal.isInteractive ? FRAME_MS : LINE_MS, () =>
            this.#show(),
          );
      },
      notice: (level, text, reason) =>
        level === "warning"
          ? this.#terminal.printError(`${pool}: warning: ${withReason(text, reason)}`)
          : this.#terminal.print(`${pool}: ${text}`),
    };
  }

  remove(pool: string): void {
    this.#latest.delete(pool);
    this.#show();
  }

  #show(): void {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    if (this.#terminal.isInteractive) return this.#terminal.draw(this.#frame());
    for (const [pool, progress] of this.#latest) {
      const line = `${pool}: ${logLine(progress)}`;
      if (this.#shown.get(pool) !== line) this.#terminal.print(line);
      this.#shown.set(pool, line);
    }
  }

  #frame(): string {
    const rows = [...this.#latest].flatMap(([pool, progress]) => [
      `${pool} ${progressBar(progress.phase === "waiting" ? 0 : fractionDone(progress))} ${[phaseLabel(progress), ...progressCounts(progress)].join("; ")}`,
      ...waitLines(progress),
    ]);
    return rows.join("\n");
  }
}
