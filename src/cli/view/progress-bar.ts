import { oneLine } from "../../reports/escape.ts";
import { type Waits, waitTexts } from "../../reports/progress.ts";

const BAR_WIDTH = 20;

export function progressBar(fraction: number): string {
  const filled = Math.floor(fraction * BAR_WIDTH);
  return `[${"#".repeat(filled)}${"-".repeat(BAR_WIDTH - filled)}] ${String(Math.floor(fraction * 100)).padStart(3)}%`;
}

export const waitLines = (waits: Waits): string[] => waitTexts(waits).map((wait) => `  waiting: ${oneLine(wait)}`);
