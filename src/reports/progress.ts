/** The command line and Pulumi's status rows share these words for a pool's progress. */
import { pluralize } from "../lib/text.ts";
import type { Progress } from "../engine/goal.ts";
import { withReason } from "./problem.ts";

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

export type Waits = Pick<Progress, "waitingFor" | "waitReasons">;

/** Gives each wait its reason code. A runner or an agent of an earlier release sends no codes. */
export const waitTexts = ({ waitingFor, waitReasons }: Waits): string[] =>
  waitingFor.map((wait, index) => withReason(wait, waitReasons?.[index]));

/** Words the most pressing wait, if there is one. The others are only counted, so that the text fits in a row. */
export function firstWait(waits: Waits): string[] {
  const [wait, ...others] = waitTexts(waits);
  return wait ? [`waiting: ${wait}${others.length > 0 ? ` (+${others.length} more)` : ""}`] : [];
}
