/** What `replace` is about to do, in words. Pure. */
import type { Target } from "../../connect/replace.ts";
import type { Journal } from "../../rollout/journal.ts";
import { nameOf } from "./targets.ts";

export interface Swap {
  readonly journal: Journal;
  readonly targets: readonly Target[];
  readonly drift: readonly string[];
}

/** Its server runs, and nothing can confirm that its pods stop. */
export const isCutOff = ({ member, node }: Target): boolean => member?.status === "running" && !node?.ready;

function fateOf(target: Target): string {
  const { member, node } = target;
  if (!member) return "its server is gone already, and its Node is deleted";
  if (member.status !== "running") return `its server is ${member.status}, and is deleted with no drain`;
  if (!isCutOff(target)) return "it is drained, and then its server is deleted";
  return `it ${node ? "is not Ready" : "has no Node"}, so its server is POWERED OFF with whatever runs on it, and then deleted`;
}

export function describeSwap({ journal: { pool, settled, operation }, targets, drift }: Swap): string[] {
  const servers = `image ${settled?.imageId ?? ""}, flavor ${settled?.flavor.name ?? ""}`;
  return [
    `Pool ${pool} keeps its size. New servers get what it has now: ${servers}.`,
    ...(operation ? ["  The replacement that an earlier run began goes on."] : []),
    ...targets.map((target) => `  ${nameOf(target)} (server ${target.serverId}): ${fateOf(target)}.`),
    ...drift.map((sentence) => `  This is repaired too: ${sentence}`),
  ];
}
