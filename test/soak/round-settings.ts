import type { Point } from "./points.ts";

/** On the first, nodes turn Ready and pods crash. On the second, no node turns Ready. */
export type Image = "crashing" | "never-ready" | "good";

/** What the schedule has chosen for a round, apart from its fault. */
export interface RoundSettings {
  /** From 1. */
  readonly round: number;
  readonly point: Point;
  readonly image: Image;
  /** One server at a time, instead of all at once. */
  readonly smallSurge: boolean;
  /** For the fault's own choices. */
  readonly seed: string;
}
