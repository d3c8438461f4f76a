/** Describes what `replace` is about to do. */
import type { ReplaceTarget } from "../../service/index.ts";
import { isUnreachable } from "../../engine/decide/scale-down/unreachable-nodes.ts";
import type { Journal } from "../../engine/journal.ts";
import { targetName } from "./targets.ts";
import { describeImage } from "../../engine/model/template-image.ts";

export interface PoolReplacement {
  readonly journal: Journal;
  readonly targets: readonly ReplaceTarget[];
  readonly drift: readonly string[];
}

/** The target's server is running, but no kubelet can confirm that its pods have stopped. */
export const isRunningButUnreachable = ({ member, node }: ReplaceTarget): boolean =>
  member?.status === "running" && (!node || isUnreachable(node));

function describeTargetAction(target: ReplaceTarget): string {
  const { member, node } = target;
  if (!member) return "its server is gone already, and its Node is deleted";
  if (member.status !== "running") return `its server is ${member.status}, and is deleted with no drain`;
  if (!isRunningButUnreachable(target)) return "it is drained, and then its server is deleted";
  return `it ${node ? "is unreachable" : "has no Node"}, so its server may be POWERED OFF with pods on it, and is then deleted`;
}

export function describeReplacement({
  journal: { pool, settled, operation },
  targets,
  drift,
}: PoolReplacement): string[] {
  const servers = `image ${settled ? describeImage(settled) : ""}, flavor ${settled?.flavor.name ?? ""}`;
  return [
    `Pool ${pool} keeps its size. New servers get what it has now: ${servers}.`,
    ...(operation ? ["  The replacement that an earlier run began goes on."] : []),
    ...targets.map((target) => `  ${targetName(target)} (server ${target.serverId}): ${describeTargetAction(target)}.`),
    ...drift.map((sentence) => `  This is repaired too: ${sentence}`),
  ];
}
