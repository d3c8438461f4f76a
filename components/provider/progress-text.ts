import { oneLine } from "../../src/reports/escape.ts";
import { progressCounts, firstWait, phaseLabel } from "../../src/reports/progress.ts";
import type { Progress } from "../../src/engine/goal.ts";

export function describeProgress(progress: Progress): string {
  const { phase, newNodes, oldNodes, waitingFor } = progress;
  if (phase === "waiting" && waitingFor[0]) return oneLine(waitingFor[0]);
  // A terminal shows only the start of the line, so the count of new nodes is dropped once they are all ready.
  const allNewNodesReady = newNodes.proven === newNodes.total && oldNodes.total > 0 && phase !== "canary";
  const counts = allNewNodesReady ? { ...progress, newNodes: { proven: 0, total: 0 } } : progress;
  const parts = [...progressCounts(counts), ...firstWait(progress)];
  return oneLine(parts.length > 0 ? `${phaseLabel(progress)}: ${parts.join("; ")}` : phaseLabel(progress));
}
