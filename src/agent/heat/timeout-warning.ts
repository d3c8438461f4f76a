/** When to warn that a stack will time out. */
import { pluralize, formatDuration, asSentence } from "../../lib/text.ts";
import type { Wait } from "../../service/index.ts";
import type { StackOperation } from "./event-log.ts";

export interface HeatWait extends Wait {
  /** This tells two waits with the same reason apart, as by a node's name. Unlike `text`, it holds no times. */
  readonly subject: string;
}

export interface TimeoutWarning {
  /** The key stays the same while the same wait holds up the same update. */
  readonly key: string;
  readonly text: string;
}

export function timeoutWarningFor(
  { root, deadline, pauses }: StackOperation,
  waits: readonly HeatWait[],
  { now, warnBefore }: { readonly now: number; readonly warnBefore: number },
): TimeoutWarning | undefined {
  const [wait] = waits;
  if (wait === undefined || deadline - now > warnBefore) return undefined;
  const left = deadline > now ? `in ${formatDuration(Math.ceil((deadline - now) / 1000) * 1000)}` : "at any moment";
  return {
    key: `${root.id} ${deadline} ${wait.reason} ${wait.subject}`,
    text:
      `Stack ${root.name} times out ${left}, with ${pluralize(pauses.length, "resource")} still paused. Waiting for ${asSentence(wait.text)} ` +
      "After a timeout the stack is failed, and the same update with a longer --timeout goes on from there.",
  };
}
