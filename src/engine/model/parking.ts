/** What the plan, the run and `status` each need to know about parked autoscalers and healers. */
import type { ConfigFault } from "../../lib/errors.ts";
import type { Goal } from "../goal.ts";
import type { Journal } from "../journal.ts";
import type { ControllerState } from "../ports.ts";

export interface Parked {
  readonly name: string;
  /** The pools that hold it. */
  readonly pools: string[];
  /** The commands that restore it by hand. */
  readonly restore: string[];
}

/** `journal` has the operation that the goal was admitted with. */
export function parksControllers({ spec, shape, drainOnly }: Goal, journal: Journal | undefined): boolean {
  const isForced = !shape && spec.onDelete === "force";
  return journal?.operation?.changesServers === true && !isForced && !drainOnly;
}

/** A rollout that is under way is not refused, since this run may be its way back. */
export const needsControllerCheck = (goal: Goal, before: Journal | undefined, admitted: Journal | undefined): boolean =>
  !before?.operation && parksControllers(goal, admitted);

export const controllerFaults = (controllers: readonly ControllerState[]): ConfigFault[] =>
  controllers.flatMap(({ fault }) => (fault === undefined ? [] : { path: "", message: fault }));

export const parkedAmong = (controllers: readonly ControllerState[]): Parked[] =>
  controllers.flatMap(({ name, parked }) =>
    parked ? { name, pools: [...parked.pools], restore: [...parked.restore] } : [],
  );
