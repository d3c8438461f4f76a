/** Estimates how long each step takes in this cluster: from earlier rollouts, else from its pods, else by default. */
import { formatDuration } from "../../lib/text.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Timings } from "../journal.ts";
import type { Pod } from "../model/cluster.ts";
import { isHealthy, isRecreated } from "../model/pods.ts";
import type { WorkloadBehaviour, SimulationTiming } from "../simulation/settings.ts";

const DEFAULTS = { bootMs: 180_000, proofMs: 30_000, removeMs: 30_000, podStartMs: 15_000, podStopMs: 5000 };
const VOLUME_DETACH_MS = 10_000;
const HOOK_MS = 1000;
/**
 * A pod that became Ready later than this after its creation has probably lost and regained readiness, so it is
 * ignored.
 */
const LONGEST_START_MS = 15 * 60_000;
/** Kubernetes' timestamps have whole seconds, so a quick start can read as zero. */
const SHORTEST_START_MS = 500;

type TimingKey = keyof typeof DEFAULTS;

const TIMING_DESCRIPTIONS: Record<TimingKey, string> = {
  bootMs: "A server boots in",
  proofMs: "A new node is proven in",
  podStartMs: "A typical pod starts in",
  podStopMs: "A typical pod stops in",
  removeMs: "A server is removed in",
};

export interface EstimatedTimings {
  readonly timing: Pick<SimulationTiming, "bootMs" | "removeMs" | "podStartMs" | "podStopMs" | "attachMs" | "hookMs">;
  /** By workload id. */
  readonly behaviours: ReadonlyMap<string, WorkloadBehaviour>;
  readonly assumptions: readonly string[];
}

const median = (values: readonly number[]): number | undefined => values.toSorted((a, b) => a - b)[values.length >> 1];

const medianStartMs = (pods: Iterable<Pod>): number | undefined =>
  median(
    [...pods]
      .filter((pod) => isHealthy(pod) && pod.restarts === 0 && pod.readyChangedAt - pod.createdAt <= LONGEST_START_MS)
      .map((pod) => Math.max(SHORTEST_START_MS, pod.readyChangedAt - pod.createdAt)),
  );

/** `history` lists the timings of the pools being planned before those of other pools. */
export function estimateTimings(
  cluster: ClusterView,
  history: readonly Timings[],
  bootTimeoutMs = Infinity,
): EstimatedTimings {
  // A short bootTimeout shows that these servers boot faster than the default assumes.
  const defaults = {
    ...DEFAULTS,
    bootMs: Math.min(DEFAULTS.bootMs, bootTimeoutMs / 2),
    proofMs: Math.min(DEFAULTS.proofMs, bootTimeoutMs / 4),
  };
  const seen = new Map(cluster.replicas.values().map(({ id, pods }) => [id, medianStartMs(pods)]));
  const daemonStarts = [...cluster.daemonSets.keys()].flatMap((id) => seen.get(id) ?? []);
  const fromCluster: Partial<Record<TimingKey, number | undefined>> = {
    podStartMs: medianStartMs(cluster.pods.values().filter(isRecreated)),
    proofMs: daemonStarts.length > 0 || cluster.daemonSets.size === 0 ? Math.max(0, ...daemonStarts) : undefined,
  };
  const assumptions: string[] = [];
  const learn = (measure: TimingKey): number => {
    const measured = history.find((timings) => timings[measure] !== undefined)?.[measure];
    const value = measured ?? fromCluster[measure] ?? defaults[measure];
    const fallback =
      fromCluster[measure] === undefined ? "a default until a rollout has measured it" : "going by the cluster's pods";
    const source = measured === undefined ? fallback : "as in an earlier rollout";
    assumptions.push(`${TIMING_DESCRIPTIONS[measure]} ${formatDuration(value)}, ${source}.`);
    return value;
  };
  const [bootMs, proofMs, podStartMs] = [learn("bootMs"), learn("proofMs"), learn("podStartMs")];
  const [podStopMs, removeMs] = [learn("podStopMs"), learn("removeMs")];

  const behaviours = new Map<string, WorkloadBehaviour>();
  for (const [id, seenMs] of seen) {
    const measured = history.find(({ workloads }) => Object.hasOwn(workloads, id))?.workloads[id];
    // A start that a rollout measured includes the wait for the pod's volumes to leave their old node.
    const detachMs = measured?.startMs === undefined ? VOLUME_DETACH_MS : 0;
    behaviours.set(id, { startMs: measured?.startMs ?? seenMs, stopMs: measured?.stopMs, detachMs });
  }
  for (const id of cluster.daemonSets.keys()) behaviours.set(id, { startMs: proofMs });
  return { timing: { bootMs, removeMs, podStartMs, podStopMs, attachMs: 0, hookMs: HOOK_MS }, behaviours, assumptions };
}
