/** What the plan, the run and `status` each need to know about parked autoscalers and healers. */
import type { FieldError } from "../../lib/errors.ts";
import type { Goal } from "../goal.ts";
import type { Journal } from "../journal.ts";
import type { ControllerState } from "../ports.ts";

export interface ParkedController {
  readonly name: string;
  /** The pools that hold it. */
  readonly pools: string[];
  /** The commands that restore it by hand. */
  readonly restore: string[];
}

/** `journal` has the operation that the goal was admitted with. */
export function shouldParkControllers({ spec, template, drainOnly }: Goal, journal: Journal | undefined): boolean {
  const isForced = !template && spec.onDelete === "force";
  return journal?.operation?.changesServers === true && !isForced && !drainOnly;
}

/** A rollout that is under way is not refused, since this run may be its way back. */
export const needsControllerCheck = (
  goal: Goal,
  before: Journal | undefined,
  afterPreflight: Journal | undefined,
): boolean => !before?.operation && shouldParkControllers(goal, afterPreflight);

export const controllerFieldErrors = (controllers: readonly ControllerState[]): FieldError[] =>
  controllers.flatMap(({ blockedReason }) => (blockedReason === undefined ? [] : { path: "", message: blockedReason }));

export const parkedControllersOf = (controllers: readonly ControllerState[]): ParkedController[] =>
  controllers.flatMap(({ name, parked }) =>
    parked ? { name, pools: [...parked.pools], restore: [...parked.restore] } : [],
  );
