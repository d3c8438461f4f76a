/** What the cases measure, and the file in which it accumulates. */
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

export interface Verdict {
  readonly movesPerPod: number;
  /** Broken promises, one sentence each. */
  readonly violations: readonly string[];
}

export interface Milestone {
  readonly what: string;
  /** Since the first server request. */
  readonly seconds: number;
}

export interface SandboxResult extends Verdict {
  readonly kind: "sandbox";
  /** From the first server request until the old servers are gone and every workload is whole. */
  readonly seconds: number;
  readonly commandSeconds: number;
  readonly floorSeconds: number;
  readonly simpleFloorSeconds: number;
  readonly nodes: number;
  readonly podsMoved: number;
  readonly workloadsDown: number;
  readonly timeline: readonly Milestone[];
  readonly providerPeakMB?: number | undefined;
  /** By verb and resource. */
  readonly requests?: Readonly<Record<string, number>> | undefined;
}

export interface Spread {
  readonly median: number;
  readonly p99: number;
  readonly worst: number;
}

export interface ModelResult extends Verdict {
  readonly kind: "model";
  readonly nodes: number;
  readonly pods: number;
  readonly decisions: number;
  readonly decisionMs: Spread;
  readonly totalDecisionMs: number;
  /** The figure covers the whole process: the engine, the simulated cluster and its invariant checker. */
  readonly peakMB: number;
}

/** A rollout in the model's own time. */
export interface ModelTimeResult extends Verdict {
  readonly kind: "modelTime";
  readonly seconds: number;
  readonly floorSeconds: number;
}

export interface EngineCost {
  readonly size: number;
  readonly cpuSeconds: number;
  readonly heapMB: number;
}

export interface GrowthResult extends Verdict {
  readonly kind: "growth";
  readonly small: EngineCost;
  readonly large: EngineCost;
}

export interface EstimateResult extends Verdict {
  readonly kind: "estimate";
  readonly mixes: number;
  /** How far each estimate is off, as a share of the time taken. */
  readonly error: Spread;
  /** The share of the estimates that are off by more than a tenth. */
  readonly missed: number;
}

export interface RandomResult extends Verdict {
  readonly kind: "random";
  readonly mixes: number;
  readonly timesFloor: Spread;
  readonly worstSeed: number;
}

export type Measurement = SandboxResult | ModelResult | ModelTimeResult | GrowthResult | EstimateResult | RandomResult;

export interface Conditions {
  readonly date: string;
  readonly machine: string;
  readonly timeScale: number;
}

export type Results = Readonly<Record<string, (Measurement & Conditions) | undefined>>;

export function readResults(file: string): Results {
  if (!existsSync(file)) return {};
  try {
    return JSON.parse(readFileSync(file, "utf8")) as Results;
  } catch (cause) {
    throw new Error(`${file} cannot be read. Delete it to start afresh.`, { cause });
  }
}

/** `undefined` forgets a case, so that the figure of an earlier run cannot stand in for a failed one. */
export function saveResult(file: string, name: string, result: Results[string]): void {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, `${JSON.stringify({ ...readResults(file), [name]: result }, undefined, 2)}\n`);
}

/** The percentile is taken by nearest rank, so it is always a value that was measured. */
export function spreadOf(values: readonly number[]): Spread {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (share: number): number => sorted[Math.ceil(share * sorted.length) - 1] ?? Number.NaN;
  return { median: at(0.5), p99: at(0.99), worst: at(1) };
}

export const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);
