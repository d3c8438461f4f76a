/** When to warn that a stack will time out. Pure. */
import { counted, duration, sentence } from "../../lib/text.ts";
import type { Waiting } from "./event-log.ts";

export interface Alarm {
  /** The same for as long as the same thing holds the same update. */
  readonly key: string;
  readonly text: string;
}

export function alarmFor(
  { root, deadline, pauses }: Waiting,
  holders: readonly string[],
  { now, warnBefore }: { readonly now: number; readonly warnBefore: number },
): Alarm | undefined {
  const [holder] = holders;
  if (holder === undefined || deadline - now > warnBefore) return undefined;
  const left = deadline > now ? `in ${duration(Math.ceil((deadline - now) / 1000) * 1000)}` : "at any moment";
  return {
    key: `${root.id} ${deadline} ${holder.replace(/\b[\d.]+(ms|s|m|h)\b ?/g, "")}`,
    text:
      `Stack ${root.name} times out ${left}, with ${counted(pauses.length, "resource")} still paused. Waiting for ${sentence(holder)} ` +
      "After a timeout the stack is failed, and the same update with a longer --timeout goes on from there.",
  };
}
