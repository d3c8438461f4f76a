/** Lower bounds on the time in which any tool could roll a mix. */
import type { Mix, Pace, Timing, Workload } from "./mixes.ts";
import { sum } from "./results.ts";

const NODE_CPU = 4000;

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

const chainMs = (workload: Workload, timing: Timing, pods = workload.replicas): number =>
  Math.ceil(pods / roomOf(workload)) * moveMs(workload, timing);

const movingIn = ({ workloads }: Mix): Workload[] =>
  workloads.filter(({ kind }) => kind === "Deployment" || kind === "StatefulSet");

export function longestChain(mix: Mix): { workload: Workload | undefined; ms: number } {
  const chains = movingIn(mix).map((workload) => ({ workload, ms: chainMs(workload, mix.timing) }));
  return chains.toSorted((a, b) => b.ms - a.ms)[0] ?? { workload: undefined, ms: 0 };
}

/** One boot plus the longest budget chain, or the longest Job, which is left to finish. */
export function simpleFloorSeconds(mix: Mix): number {
  const jobsMs = mix.workloads.map(({ runMs = 0 }) => runMs);
  return Math.max(mix.timing.bootMs + longestChain(mix).ms, ...jobsMs) / 1000;
}

/** A node is proven once its DaemonSets are Ready. */
const proofMs = ({ workloads, timing }: Mix): number =>
  Math.max(0, ...workloads.filter(({ kind }) => kind === "DaemonSet").map((each) => moveMs(each, timing)));

/** The canary is a stateless pod with spare replicas, if there is one. */
function canariesOf(mix: Mix): Workload[] {
  const harmless = movingIn(mix).filter(({ kind, replicas }) => kind === "Deployment" && replicas > 1);
  return harmless.length > 0 ? harmless : movingIn(mix);
}

/** The canary moves alone, and then all chains run side by side. */
function chainsAfterMs(mix: Mix, canary: Workload): number {
  const rest = movingIn(mix).map((each) => chainMs(each, mix.timing, each.replicas - Number(each === canary)));
  return moveMs(canary, mix.timing) + Math.max(...rest);
}

const least = (values: readonly number[]): number => (values.length > 0 ? Math.min(...values) : 0);

/** Returns how many new nodes there are after each wave. */
function wavesOf({ nodes }: Mix, { surge, maxUnavailable }: Pace): number[] {
  const totals = [Math.min(nodes, surge)];
  for (let total = surge; total < nodes;) {
    total += maxUnavailable === "auto" ? total + surge : surge;
    totals.push(Math.min(nodes, total));
  }
  return totals;
}

/**
 * Each wave takes a boot and a removal. Its old nodes can drain while it boots, unless their pods need its room, as
 * those of the first wave do. They then wait for its proof, and go once a pod has moved.
 */
function wavesMs(mix: Mix, pace: Pace): number {
  const { nodes, workloads, timing } = mix;
  const cpuOf = ({ kind, replicas, cpu = 100 }: Workload): number => cpu * (kind === "DaemonSet" ? nodes : replicas);
  const share = sum(workloads.map(cpuOf)) / (nodes * NODE_CPU);
  const quickestMs = (among: readonly Workload[]): number => least(among.map((each) => moveMs(each, timing)));
  const totals = wavesOf(mix, pace);
  const needingRoom = totals.filter((total, at) => total * share > (totals[at - 1] ?? 0));
  return (
    totals.length * (timing.bootMs + timing.removeMs) +
    needingRoom.length * (proofMs(mix) + quickestMs(movingIn(mix))) +
    quickestMs(canariesOf(mix))
  );
}

/** No tool that proves its nodes, tries a canary and keeps to the budgets and this surge can be quicker. */
export function floorSeconds(mix: Mix, pace: Pace): number {
  const chainsMs = least(canariesOf(mix).map((canary) => chainsAfterMs(mix, canary)));
  const boundsMs = [mix.timing.bootMs + proofMs(mix) + chainsMs, wavesMs(mix, pace)];
  return Math.max(simpleFloorSeconds(mix), ...boundsMs.map((ms) => ms / 1000));
}
