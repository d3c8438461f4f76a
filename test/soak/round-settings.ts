/** Where in a rollout a fault may strike. */
export const POINTS = ["lease", "boot", "proof", "canary", "drain", "rollback", "removal"] as const;
export type Point = (typeof POINTS)[number];

/** On the first, nodes turn Ready and pods crash. On the second, no node turns Ready. */
export type Image = "crashing" | "never-ready" | "good";

export const PACES = {
  allAtOnce: { maxSurge: "100%" },
  oneByOne: { maxSurge: 1 },
  auto: { maxSurge: 1, maxUnavailable: "auto" },
  inPlace: {},
};

/** What the schedule has chosen for a round, apart from its faults. */
export interface RoundSettings {
  /** From 1. */
  readonly round: number;
  readonly image: Image;
  readonly pace: keyof typeof PACES;
  /** The workloads' owners deploy, scale and start Jobs meanwhile. */
  readonly hasChanges: boolean;
  /** For the faults' own choices. */
  readonly seed: string;
}
