import prettyMs from "pretty-ms";
import { oneLine } from "../../reports/escape.ts";
import type { Progress } from "../../rollout/goal.ts";

const BAR_WIDTH = 20;

export const span = (seconds: number): string => prettyMs(Math.max(1, Math.round(seconds)) * 1000, { unitCount: 2 });

export function bar(fraction: number): string {
  const filled = Math.floor(fraction * BAR_WIDTH);
  return `[${"#".repeat(filled)}${"-".repeat(BAR_WIDTH - filled)}] ${String(Math.floor(fraction * 100)).padStart(3)}%`;
}

type Counts = Pick<Progress, "newNodes" | "oldNodes" | "rollingBack"> & { readonly podsLeft?: number | undefined };

export function figures({ newNodes, oldNodes, podsLeft = 0, rollingBack }: Counts): string[] {
  const [coming, going] = rollingBack ? ["replacements", "abandoned nodes"] : ["new nodes", "old"];
  return [
    newNodes.total > 0 && `${newNodes.proven}/${newNodes.total} ${coming} proven`,
    oldNodes.total > 0 && `${oldNodes.drained}/${oldNodes.total} ${going} drained, ${oldNodes.removed} removed`,
    podsLeft > 0 && `${podsLeft} ${podsLeft === 1 ? "pod" : "pods"} left`,
  ].filter((figure) => typeof figure === "string");
}

export const waitLines = (waits: readonly string[]): string[] => waits.map((wait) => `  waiting: ${oneLine(wait)}`);
