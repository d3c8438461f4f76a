import { oneLine } from "../../reports/escape.ts";

const BAR_WIDTH = 20;

export function progressBar(fraction: number): string {
  const filled = Math.floor(fraction * BAR_WIDTH);
  return `[${"#".repeat(filled)}${"-".repeat(BAR_WIDTH - filled)}] ${String(Math.floor(fraction * 100)).padStart(3)}%`;
}

export const formatWait = (wait: string): string => oneLine(wait);

export const waitLines = (waits: readonly string[]): string[] => waits.map((wait) => `  waiting: ${formatWait(wait)}`);
