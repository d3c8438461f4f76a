import { stripVTControlCharacters } from "node:util";
import type { Progress } from "../../rollout/goal.ts";

/** Messages quote the cluster, the cloud and hooks, none of which may drive the terminal or Pulumi's own colours. */
export const printable = (text: string): string =>
  stripVTControlCharacters(text)
    .replace(/\t/g, " ")
    .replace(/(?!\n)[\p{Cc}\p{Bidi_Control}]/gu, "")
    .replaceAll("<{%", "<{ %");

export function describeProgress({ phase, rollingBack, newNodes, oldNodes, podsLeft, waitingFor }: Progress): string {
  const [wait, ...otherWaits] = waitingFor;
  const figures = [
    newNodes.total > 0 && `${newNodes.proven}/${newNodes.total} new nodes proven`,
    oldNodes.total > 0 && `${oldNodes.drained}/${oldNodes.total} old drained, ${oldNodes.removed} removed`,
    podsLeft > 0 && `${podsLeft} ${podsLeft === 1 ? "pod" : "pods"} left`,
    wait && `waiting: ${wait}${otherWaits.length > 0 ? ` (+${otherWaits.length} more)` : ""}`,
  ].filter(Boolean);
  const heading = rollingBack ? `rolling back, ${phase}` : phase;
  return printable(figures.length > 0 ? `${heading}: ${figures.join("; ")}` : heading).replaceAll("\n", " ");
}
