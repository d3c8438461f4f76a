import type { Completion, PodHistory } from "../decide/snapshot.ts";
import { HOOK_LABEL } from "../model/node-state.ts";
import type { Pod } from "../model/cluster.ts";
import { isFinished, isLive, isTerminating } from "../model/pods.ts";
import { familyOf, hasFault, isSerious, type Setback } from "../model/pod-failures.ts";

/** Twice the kubelet's longest back-off, and a little. Trouble after a longer calm is a new setback. */
const CALM_MS = 11 * 60_000;
/** A pod that had restarted this often when the run began, and lately, was crash-looping. */
const EARLIER_LOOP = { restarts: 3, withinMs: 15 * 60_000 };
const MAX_FAMILIES = 1000;
const MAX_COMPLETIONS = 20;

const NO_COUNTS = { relapses: 0, restarts: 0, downMs: 0 };

interface Sighting {
  readonly restarts: number;
  readonly ready: boolean;
  /** When it last became Ready, stopped being so, or restarted. */
  readonly since: number;
}

/** Follows every pod from one change to the next. */
export class PodHistoryLog implements PodHistory {
  readonly setbacks = new Map<string, Setback>();
  readonly failures = new Map<string, readonly Completion[]>();
  readonly successes = new Map<string, readonly Completion[]>();
  readonly #sightings = new Map<string, Sighting>();

  /** By our own clock where the change was seen, as the API server's may differ and counts in whole seconds. */
  readySince({ uid, readyChangedAt }: Pod): number {
    return this.#sightings.get(uid)?.since ?? readyChangedAt;
  }

  /** It is failing now, or has been lately. */
  isUnsteady({ uid, ready, restarts, readyChangedAt }: Pod, now: number): boolean {
    const setback = this.setbacks.get(uid);
    if (setback && (!ready || (isSerious(setback) && now - setback.lastAt < CALM_MS))) return true;
    return restarts >= EARLIER_LOOP.restarts && now - readyChangedAt < EARLIER_LOOP.withinMs;
  }

  /** True if the pod has just become Ready. */
  saw(pod: Pod, isGone: boolean, now: number): boolean {
    const { uid, restarts, ready } = pod;
    const last = this.#sightings.get(uid);
    const changedAt = last ? now : Math.min(now, pod.readyChangedAt);
    if (isGone || !isLive(pod)) {
      this.#sightings.delete(uid);
      this.setbacks.delete(uid);
      if (isFinished(pod) && !isGone) this.#complete({ pod, at: changedAt });
      return false;
    }
    this.#follow(pod, last ?? { restarts: ready ? restarts : 0, ready: false, since: now }, now);
    if (last?.ready === ready && last.restarts === restarts) return false;
    this.#sightings.set(uid, { restarts, ready, since: changedAt });
    return ready && !last?.ready;
  }

  #follow(pod: Pod, last: Sighting, now: number): void {
    const known = this.setbacks.get(pod.uid);
    const restarts = Math.max(0, pod.restarts - last.restarts);
    const relapses = Number(last.ready && (!pod.ready || restarts > 0));
    if (restarts + relapses > 0 || (!known && hasFault(pod))) {
      const before = known && !(last.ready && now - last.since > CALM_MS) ? known : { ...NO_COUNTS, firstAt: now };
      const counts = { restarts: before.restarts + restarts, relapses: before.relapses + relapses };
      this.setbacks.set(pod.uid, { ...before, ...counts, lastAt: now });
    }
    const setback = pod.ready && !last.ready ? this.setbacks.get(pod.uid) : undefined;
    if (setback?.relapses === 0) this.setbacks.delete(pod.uid);
    else if (setback) this.setbacks.set(pod.uid, { ...setback, downMs: setback.downMs + now - last.since });
  }

  /** A pod that is told to stop often ends as Failed, and a hook's Job has a verdict of its own. */
  #complete(completion: Completion): void {
    const { pod } = completion;
    const runsToCompletion = pod.owner?.kind === "Job" || pod.owner?.kind === "Custom";
    if (!runsToCompletion || isTerminating(pod) || pod.nodeName === undefined || HOOK_LABEL in pod.labels) return;
    const byFamily = pod.phase === "Succeeded" ? this.successes : this.failures;
    const family = familyOf(pod);
    const earlier = byFamily.get(family) ?? [];
    if (earlier.some((other) => other.pod.uid === pod.uid)) return;
    // Set anew, so that the family that has been quiet for longest is the first.
    byFamily.delete(family);
    byFamily.set(family, [...earlier.slice(1 - MAX_COMPLETIONS), completion]);
    const [oldest] = byFamily.keys();
    if (oldest !== undefined && byFamily.size > MAX_FAMILIES) byFamily.delete(oldest);
  }
}
