/** What `replace` is about to do, in words. Pure. */
import type { Target } from "../../service/replace/replace-servers.ts";
import { isCutOff } from "../../engine/decide/scale-down/unreachable-nodes.ts";
import type { Journal } from "../../engine/journal.ts";
import { nameOf } from "./targets.ts";

export interface Swap {
  readonly journal: Journal;
  readonly targets: readonly Target[];
  readonly drift: readonly string[];
}

/** Its server runs, and nothing can confirm that its pods stop. */
export const isSilent = ({ member, node }: Target): boolean =>
  member?.status === "running" && (!node || isCutOff(node));

function fateOf(target: Target): string {
  const { member, node } = target;
  if (!member) return "its server is gone already, and its Node is deleted";
  if (member.status !== "running") return `its server is ${member.status}, and is deleted with no drain`;
  if (!isSilent(target)) return "it is drained, and then its server is deleted";
  return `it ${node ? "is cut off" : "has no Node"}, so its server may be POWERED OFF with pods on it, and is then deleted`;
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
