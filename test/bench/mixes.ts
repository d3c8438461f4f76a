/** What the benchmark rolls. One description serves the sandbox, the model and the floor. */
import { standardMix } from "../support/model/workload-mixes.ts";
import { daemonSet, deployment, statefulSet, type WorkloadSpec } from "../support/model/workloads.ts";

export interface Timing {
  readonly bootMs: number;
  readonly removeMs: number;
  readonly podStartMs: number;
  readonly podStopMs: number;
  readonly attachMs: number;
  readonly detachMs: number;
}

export interface Workload extends WorkloadSpec {
  /** The workload's pods are spread over the zones with a maxSkew of 1. */
  readonly spreadOverZones?: boolean;
}

export interface Mix {
  readonly nodes: number;
  readonly zones?: readonly string[];
  readonly timing: Timing;
  readonly workloads: readonly Workload[];
}

export interface Pace {
  /** How many servers each pool may have above its size. */
  readonly surge: number;
  readonly maxUnavailable?: number | "auto" | undefined;
}

const timing: Timing = {
  bootMs: 20_000,
  removeMs: 2000,
  podStartMs: 5000,
  podStopMs: 2000,
  attachMs: 500,
  detachMs: 1000,
};

export const STANDARD: Mix = { nodes: 12, timing, workloads: standardMix().workloads ?? [] };

/** The standard workloads 24 times over, which is 3,024 pods. */
export const LARGE: Mix = { nodes: 200, timing, workloads: standardMix({ copies: 24 }).workloads ?? [] };

/** The standard workloads 8 times over, with the times of a real cloud. */
export const SLOW_CLOUD: Mix = {
  nodes: 100,
  timing: { ...timing, bootMs: 180_000, podStartMs: 30_000 },
  workloads: standardMix({ copies: 8 }).workloads ?? [],
};

/** Nine nodes of 4 CPUs, of which 28.8 are requested. */
export const CROWDED: Mix = {
  nodes: 9,
  zones: ["a", "b", "c"],
  timing,
  workloads: [
    daemonSet("network", { startMs: 3000 }),
    statefulSet("db", 3, { cpu: 1000, maxUnavailable: 1, onePerNode: true, volumes: 1, startMs: 9000, stopMs: 4000 }),
    deployment("indexer", 3, { cpu: 1000, minAvailable: 2, startMs: 12_000 }),
    { ...deployment("web", 18, { cpu: 500, maxUnavailable: "25%", startMs: 4000 }), spreadOverZones: true },
    deployment("api", 12, { cpu: 400, maxUnavailable: 3, startMs: 7000 }),
    deployment("worker", 8, { cpu: 300, startMs: 2000, stopMs: 8000 }),
    ...[1, 2, 3, 5, 6, 8, 10, 11, 13, 15].map((seconds, index) =>
      deployment(`service${index}`, 2, { cpu: 285, maxUnavailable: 1, startMs: seconds * 1000 }),
    ),
  ],
};

/** The same mix with every duration multiplied. */
export function scaled(mix: Mix, factor: number): Mix {
  const times = (ms: number): number => Math.round(ms * factor);
  const durations = Object.entries(mix.timing).map(([key, ms]) => [key, times(ms as number)]);
  return {
    ...mix,
    timing: Object.fromEntries(durations) as Timing,
    workloads: mix.workloads.map(({ startMs, stopMs, ...rest }) => ({
      ...rest,
      startMs: startMs && times(startMs),
      stopMs: stopMs && times(stopMs),
    })),
  };
}
