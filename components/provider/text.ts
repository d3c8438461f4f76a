import { oneLine } from "../../reports/escape.ts";
import type { Progress } from "../../rollout/goal.ts";

export function describeProgress({ phase, rollingBack, newNodes, oldNodes, podsLeft, waitingFor }: Progress): string {
  const [wait, ...otherWaits] = waitingFor;
  if (phase === "waiting" && wait) return oneLine(wait);
  // In a rollback, the nodes that go are the newer ones.
  const [coming, going] = rollingBack ? ["replacements", "abandoned nodes"] : ["new nodes", "old"];
  // A terminal shows only the start of the line.
  const isPastProof = newNodes.proven === newNodes.total && oldNodes.total > 0 && phase !== "canary";
  const figures = [
    newNodes.total > 0 && !isPastProof && `${newNodes.proven}/${newNodes.total} ${coming} proven`,
    oldNodes.total > 0 && `${oldNodes.drained}/${oldNodes.total} ${going} drained, ${oldNodes.removed} removed`,
    podsLeft > 0 && `${podsLeft} ${podsLeft === 1 ? "pod" : "pods"} left`,
    wait && `waiting: ${wait}${otherWaits.length > 0 ? ` (+${otherWaits.length} more)` : ""}`,
  ].filter(Boolean);
  const heading = rollingBack ? `rolling back, ${phase}` : phase;
  return oneLine(figures.length > 0 ? `${heading}: ${figures.join("; ")}` : heading);
}
