import { oneLine } from "../../src/reports/escape.ts";
import { progressCounts, firstWait, phaseLabel, waitTexts } from "../../src/reports/progress.ts";
import type { Progress } from "../../src/engine/goal.ts";

export function describeProgress(progress: Progress): string {
  const { phase, newNodes, oldNodes } = progress;
  const [wait] = waitTexts(progress);
  if (phase === "waiting" && wait) return oneLine(wait);
  // A terminal shows only the start of the line, so the count of new nodes is dropped once they are all ready.
  const allNewNodesReady = newNodes.proven === newNodes.total && oldNodes.total > 0 && phase !== "canary";
  const counts = allNewNodesReady ? { ...progress, newNodes: { proven: 0, total: 0 } } : progress;
  const parts = [...progressCounts(counts), ...firstWait(progress)];
  return oneLine(parts.length > 0 ? `${phaseLabel(progress)}: ${parts.join("; ")}` : phaseLabel(progress));
}
