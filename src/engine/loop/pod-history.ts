import type { PodCompletion, PodHistory } from "../decide/snapshot.ts";
import { HOOK_LABEL } from "../model/node-state.ts";
import type { Pod } from "../model/cluster.ts";
import { isFinished, isLive, isTerminating } from "../model/pods.ts";
import {
  FAILURE_GRACE_MS,
  hasContainerError,
  hasLostReadiness,
  isSerious,
  type PodFailure,
  workloadFamilyOf,
} from "../model/pod-failures.ts";

/**
 * This is a little over twice the kubelet's longest restart back-off. A failure after a longer quiet time starts a new
 * count.
 */
const FAILURE_RESET_MS = 11 * 60_000;
/** A pod that had restarted this often when the run began, and lately, was crash-looping. */
const EARLIER_CRASH_LOOP = { restarts: 3, withinMs: 15 * 60_000 };
const MAX_FAMILIES = 1000;
const MAX_COMPLETIONS = 20;

const NO_COUNTS = { readinessLosses: 0, restarts: 0, downMs: 0 };

interface ObservedPodState {
  readonly restarts: number;
  readonly ready: boolean;
  /** This is when the pod last became Ready, stopped being Ready, or restarted. */
  readonly since: number;
}

/** Follows every pod from one change to the next. */
export class PodHistoryTracker implements PodHistory {
  readonly podFailures = new Map<string, PodFailure>();
  readonly failures = new Map<string, readonly PodCompletion[]>();
  readonly successes = new Map<string, readonly PodCompletion[]>();
  readonly #observed = new Map<string, ObservedPodState>();
  /**
   * By UID: when a pod lost its readiness before the watch began. This can excuse a later failure, but is too unsure to
   * count as one, since a slow pod that had waited for a node looks the same.
   */
  readonly #earlierLosses = new Map<string, number>();

  /** Uses the runner's clock if it saw the change, since the API server's may differ and counts in whole seconds. */
  readySince({ uid, readyChangedAt }: Pod): number {
    return this.#observed.get(uid)?.since ?? readyChangedAt;
  }

  /** A pod is unstable if it is failing now or has failed lately. */
  isUnstable({ uid, ready, restarts, readyChangedAt }: Pod, now: number): boolean {
    const failure = this.podFailures.get(uid);
    if (failure && (!ready || (isSerious(failure) && now - failure.lastAt < FAILURE_RESET_MS))) return true;
    const downMs = readyChangedAt - (this.#earlierLosses.get(uid) ?? Infinity);
    if (downMs >= FAILURE_GRACE_MS && now - readyChangedAt < FAILURE_RESET_MS) return true;
    return restarts >= EARLIER_CRASH_LOOP.restarts && now - readyChangedAt < EARLIER_CRASH_LOOP.withinMs;
  }

  /** Returns true if the pod has just become Ready. */
  observe(pod: Pod, isGone: boolean, now: number): boolean {
    const { uid, restarts, ready } = pod;
    const last = this.#observed.get(uid);
    const changedAt = last ? now : Math.min(now, pod.readyChangedAt);
    if (isGone || !isLive(pod)) {
      this.#observed.delete(uid);
      this.#earlierLosses.delete(uid);
      this.podFailures.delete(uid);
      if (isFinished(pod) && !isGone) this.#recordCompletion({ pod, at: changedAt });
      return false;
    }
    if (!last && hasLostReadiness(pod)) this.#earlierLosses.set(uid, pod.readyChangedAt);
    this.#trackFailures(pod, last ?? { restarts: ready ? restarts : 0, ready: false, since: now }, now);
    if (last?.ready === ready && last.restarts === restarts) return false;
    this.#observed.set(uid, { restarts, ready, since: changedAt });
    return ready && !last?.ready;
  }

  #trackFailures(pod: Pod, last: ObservedPodState, now: number): void {
    const known = this.podFailures.get(pod.uid);
    const restarts = Math.max(0, pod.restarts - last.restarts);
    const readinessLosses = Number(last.ready && (!pod.ready || restarts > 0));
    if (restarts + readinessLosses > 0 || (!known && hasContainerError(pod))) {
      const before =
        known && !(last.ready && now - last.since > FAILURE_RESET_MS) ? known : { ...NO_COUNTS, firstAt: now };
      const counts = {
        restarts: before.restarts + restarts,
        readinessLosses: before.readinessLosses + readinessLosses,
      };
      this.podFailures.set(pod.uid, { ...before, ...counts, lastAt: now });
    }
    const failure = pod.ready && !last.ready ? this.podFailures.get(pod.uid) : undefined;
    if (failure?.readinessLosses === 0) this.podFailures.delete(pod.uid);
    else if (failure) this.podFailures.set(pod.uid, { ...failure, downMs: failure.downMs + now - last.since });
  }

  /** Terminating pods are skipped because they often end as Failed, and a hook's Job because the hook reports it. */
  #recordCompletion(completion: PodCompletion): void {
    const { pod } = completion;
    const runsToCompletion = pod.owner?.kind === "Job" || pod.owner?.kind === "Custom";
    if (!runsToCompletion || isTerminating(pod) || pod.nodeName === undefined || HOOK_LABEL in pod.labels) return;
    const byFamily = pod.phase === "Succeeded" ? this.successes : this.failures;
    const family = workloadFamilyOf(pod);
    const earlier = byFamily.get(family) ?? [];
    if (earlier.some((other) => other.pod.uid === pod.uid)) return;
    // Deleting the key first moves it to the end, so the family that has been quiet for longest is dropped first.
    byFamily.delete(family);
    byFamily.set(family, [...earlier.slice(1 - MAX_COMPLETIONS), completion]);
    const [oldest] = byFamily.keys();
    if (oldest !== undefined && byFamily.size > MAX_FAMILIES) byFamily.delete(oldest);
  }
}
