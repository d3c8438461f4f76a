/** When to warn that a stack will time out. Pure. */
import { pluralize, formatDuration, asSentence } from "../../lib/text.ts";
import type { StackOperation } from "./event-log.ts";

export interface TimeoutWarning {
  /** The same for as long as the same thing holds the same update. */
  readonly key: string;
  readonly text: string;
}

export function timeoutWarningFor(
  { root, deadline, pauses }: StackOperation,
  blockedReasons: readonly string[],
  { now, warnBefore }: { readonly now: number; readonly warnBefore: number },
): TimeoutWarning | undefined {
  const [blockedReason] = blockedReasons;
  if (blockedReason === undefined || deadline - now > warnBefore) return undefined;
  const left = deadline > now ? `in ${formatDuration(Math.ceil((deadline - now) / 1000) * 1000)}` : "at any moment";
  return {
    key: `${root.id} ${deadline} ${blockedReason.replace(/\b[\d.]+(ms|s|m|h)\b ?/g, "")}`,
    text:
      `Stack ${root.name} times out ${left}, with ${pluralize(pauses.length, "resource")} still paused. Waiting for ${asSentence(blockedReason)} ` +
      "After a timeout the stack is failed, and the same update with a longer --timeout goes on from there.",
  };
}
