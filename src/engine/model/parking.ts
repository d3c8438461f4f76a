/** The plan, the run and `status` share these rules about parking autoscalers and healers. */
import type { FieldError } from "../../lib/errors.ts";
import { type Goal, traitsOf, isForcedDelete } from "../goal.ts";
import type { Journal } from "../journal.ts";
import type { ControllerState } from "../ports.ts";

export interface ParkedController {
  readonly name: string;
  /** The pools that keep the controller parked. */
  readonly pools: string[];
  /** The commands that restore it by hand. */
  readonly restore: string[];
}

/** `journal` is the pool's journal after preflight, which has the operation for this goal. */
export function shouldParkControllers(goal: Goal, journal: Journal | undefined): boolean {
  return journal?.operation?.changesServers === true && traitsOf(goal).managesServers && !isForcedDelete(goal);
}

/** A rollout that is under way skips the check, because refusing this run could block its rollback. */
export const needsControllerCheck = (
  goal: Goal,
  before: Journal | undefined,
  afterPreflight: Journal | undefined,
): boolean => !before?.operation && shouldParkControllers(goal, afterPreflight);

export const controllerFieldErrors = (controllers: readonly ControllerState[]): FieldError[] =>
  controllers.flatMap(({ blockedReason }) =>
    blockedReason === undefined ? [] : { path: "", message: blockedReason, reason: "AutoscalerConflict" },
  );

export const parkedControllersOf = (controllers: readonly ControllerState[]): ParkedController[] =>
  controllers.flatMap(({ name, parked }) =>
    parked ? { name, pools: [...parked.pools], restore: [...parked.restore] } : [],
  );
