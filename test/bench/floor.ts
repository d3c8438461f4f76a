/** The least time in which any tool that respects the budgets could roll a mix. */
import type { Mix, Timing, Workload } from "./mixes.ts";

/** Kubernetes rounds a budget's percentage up, in both forms. */
const countOf = (amount: number | string, replicas: number): number =>
  typeof amount === "number" ? amount : Math.ceil((Number.parseFloat(amount) * replicas) / 100);

/** How many of a workload's pods may be unavailable at once. With no budget, that is a quarter. */
function roomOf({ replicas, minAvailable, maxUnavailable = "25%" }: Workload): number {
  return minAvailable === undefined ? countOf(maxUnavailable, replicas) : replicas - countOf(minAvailable, replicas);
}

/** A Deployment replaces a pod while it stops. A StatefulSet waits until it is gone, and for its volume to follow. */
function moveMs({ kind, volumes, startMs, stopMs }: Workload, timing: Timing): number {
  const start = startMs ?? timing.podStartMs;
  if (kind !== "StatefulSet") return start;
  return (stopMs ?? timing.podStopMs) + (volumes ? timing.detachMs + timing.attachMs : 0) + start;
}

export function longestChain({ workloads, timing }: Mix): { workload: Workload | undefined; ms: number } {
  const chains = workloads
    .filter(({ kind }) => kind === "Deployment" || kind === "StatefulSet")
    .map((workload) => ({ workload, ms: Math.ceil(workload.replicas / roomOf(workload)) * moveMs(workload, timing) }));
  return chains.toSorted((a, b) => b.ms - a.ms)[0] ?? { workload: undefined, ms: 0 };
}

/** One boot plus the longest budget chain, or the longest Job, which is left to finish. */
export function floorSeconds(mix: Mix): number {
  const jobsMs = mix.workloads.map(({ runMs = 0 }) => runMs);
  return Math.max(mix.timing.bootMs + longestChain(mix).ms, ...jobsMs) / 1000;
}
