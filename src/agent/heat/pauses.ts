/**
 * Finds the resources that Heat has paused. The text of its events is the only sign of a pause:
 * https://github.com/openstack/heat/blob/master/heat/engine/resource.py
 */
import type { StackEvent, StackRef } from "../../clients/openstack/heat-schemas.ts";

export const STACK_HOOKS = ["pre-update", "pre-delete"] as const;
type StackHook = (typeof STACK_HOOKS)[number];

export interface HookPause {
  /** This is the id of the latest event that reports the pause. */
  readonly id: string;
  readonly stack: StackRef;
  readonly resource: string;
  readonly physicalId: string;
  readonly hook: StackHook;
  /** Another update has begun since. Clearing the hook lets both go on, and only the later can still be read. */
  readonly overtaken: boolean;
}

const hookIn = (reason: string, words: (hook: StackHook) => string): StackHook | undefined =>
  STACK_HOOKS.find((hook) => reason.includes(words(hook)));

function afterStackEvent(pauses: readonly HookPause[], { status }: StackEvent): readonly HookPause[] {
  return status.endsWith("_IN_PROGRESS") ? pauses.map((pause) => ({ ...pause, overtaken: true })) : pauses;
}

function afterResourceEvent(pauses: readonly HookPause[], event: StackEvent): readonly HookPause[] {
  const { id, stack, resource, physicalId, reason } = event;
  const own = pauses.filter((pause) => pause.resource === resource);
  const without = (hook: StackHook | undefined): HookPause[] =>
    pauses.filter((pause) => pause.resource !== resource || pause.hook !== hook);
  const hook = hookIn(reason, (name) => `paused until Hook ${name} is cleared`);
  if (hook) {
    const overtaken = own.some((pause) => pause.hook === hook);
    return [...without(hook), { id, stack, resource, physicalId: physicalId.toLowerCase(), hook, overtaken }];
  }
  if (reason.startsWith("Failure occurred while waiting")) return without(own[0]?.hook);
  return without(hookIn(reason, (name) => `Hook ${name} is cleared`));
}

/** `events` come oldest first, and may be those of many stacks. */
export function pausesFromEvents(events: readonly StackEvent[]): HookPause[] {
  const byStack = new Map<string, readonly HookPause[]>();
  for (const event of events) {
    const step = event.physicalId === event.stack.id ? afterStackEvent : afterResourceEvent;
    byStack.set(event.stack.id, step(byStack.get(event.stack.id) ?? [], event));
  }
  return [...byStack.values()].flat();
}
