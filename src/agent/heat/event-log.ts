import type { Stack, StackEvent } from "../../clients/openstack/heat-schemas.ts";
import type { HeatStacks } from "../../clients/openstack/heat-stacks.ts";
import { type HookPause, pausesFromEvents } from "./pauses.ts";

const MINUTE_MS = 60_000;
/** Heat's default for `stack_action_timeout`. */
const DEFAULT_TIMEOUT_MINUTES = 60;
/** Several Heat engines write events, so an older event may appear after newer ones. */
const OVERLAP_MS = MINUTE_MS;

export interface StackOperation {
  readonly root: Stack;
  /** When Heat will give up. */
  readonly deadline: number;
  readonly pauses: readonly HookPause[];
}

/** The events of one busy stack and all below it. After the first read, only the latest are fetched. */
export class StackEventLog {
  readonly #heat: HeatStacks;
  #events: StackEvent[] = [];

  constructor(heat: HeatStacks) {
    this.#heat = heat;
  }

  /** A pause counts only while its own stack is in `busyIds`, because a Heat engine that dies writes no last event. */
  async read(stack: Stack, busyIds: ReadonlySet<string>): Promise<StackOperation> {
    const root = (await this.#heat.stack(stack)) ?? stack;
    const timeoutMs = (root.timeoutMinutes ?? DEFAULT_TIMEOUT_MINUTES) * MINUTE_MS;
    const newest = this.#events.at(-1)?.at;
    // An earlier update that this one overtook may have been paused for up to a timeout.
    const since = newest === undefined ? root.changedAt - timeoutMs : newest - OVERLAP_MS;
    const fresh = await this.#heat.events(root, { nested: true, since });
    this.#events = [...this.#events.filter(({ at }) => at < since), ...fresh];
    const began = this.#events.findLast(({ physicalId, status }) => physicalId === root.id && status === root.status);
    const pauses = pausesFromEvents(this.#events).filter((pause) => busyIds.has(pause.stack.id));
    return { root, deadline: Math.max(root.changedAt, began?.at ?? 0) + timeoutMs, pauses };
  }
}
