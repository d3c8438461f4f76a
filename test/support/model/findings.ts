/** Collects what the checker's rules find. Some settings allow some findings, so the goals are applied afterwards. */
import type { Goal } from "../../../src/engine/goal.ts";
import type { World } from "../../../src/engine/simulation/world.ts";

export type PromiseName =
  "No outage" | "Prove, then move" | "Leave no trace" | "Say why" | "No data lost" | "The plan is true";

interface Finding {
  readonly text: string;
  readonly isAllowedBy: (goal: Goal) => boolean;
}

export const isForced = ({ kind, spec }: Goal) => kind === "delete" && spec.onDelete === "force";

export class Findings {
  readonly #world: World;
  readonly #all: Finding[] = [];

  constructor(world: World) {
    this.#world = world;
  }

  /** Tells whether the change that a listener is handling is the effect of a runner's call. */
  get isCausedByRunner() {
    return this.#world.calls.activeCall !== undefined;
  }

  withTimestamp(text: string) {
    return `${text} (at ${this.#world.clock.elapsedMs / 1000}s)`;
  }

  add(promise: PromiseName, text: string, isAllowedBy: Finding["isAllowedBy"] = () => false) {
    this.#all.push({ text: `${promise}: ${this.withTimestamp(text)}`, isAllowedBy });
  }

  /** Lists the findings that none of these goals allows. */
  notAllowedBy(goals: readonly Goal[]) {
    return this.#all.filter(({ isAllowedBy }) => !goals.some(isAllowedBy)).map(({ text }) => text);
  }
}
