/** The command line and Pulumi's status rows share these words for a pool's progress. */
import { pluralize } from "../lib/text.ts";
import type { Progress } from "../engine/goal.ts";

type Counts = Pick<Progress, "newNodes" | "oldNodes" | "rollingBack"> & { readonly podsLeft?: number | undefined };

export function progressCounts({ newNodes, oldNodes, podsLeft = 0, rollingBack }: Counts): string[] {
  // In a rollback, the nodes that go are the newer ones.
  const [coming, going] = rollingBack ? ["replacements", "abandoned nodes"] : ["new nodes", "old"];
  return [
    newNodes.total > 0 && `${newNodes.proven}/${newNodes.total} ${coming} proven`,
    oldNodes.total > 0 && `${oldNodes.drained}/${oldNodes.total} ${going} drained, ${oldNodes.removed} removed`,
    podsLeft > 0 && `${pluralize(podsLeft, "pod")} left`,
  ].filter((figure) => typeof figure === "string");
}

export const phaseLabel = ({
  phase,
  rollingBack,
}: {
  readonly phase: string;
  readonly rollingBack: boolean;
}): string => (rollingBack ? `rolling back, ${phase}` : phase);

/** Words the most pressing wait, if there is one. */
export const firstWait = ({ waitingFor: [wait, ...others] }: Progress): string[] =>
  wait ? [`waiting: ${wait}${others.length > 0 ? ` (+${others.length} more)` : ""}`] : [];
