import type { Pod } from "../model/cluster.ts";

/** One restart of a pod that was Ready is an accident. */
const LOOP_RESTARTS = 2;
const MIN_CALM_MS = 30_000;
/** Twice the kubelet's longest back-off, and a little. */
const MAX_CALM_MS = 11 * 60_000;

interface History {
  restarts: number;
  wasReady: boolean;
  streak: number;
  lastAt: number;
}

/** Finds pods that keep restarting after they were Ready, which no single look at a pod can show. */
export class CrashLoops {
  /** By UID: until when the pod counts as looping, unless it restarts again. */
  readonly until = new Map<string, number>();
  readonly #histories = new Map<string, History>();

  saw(pod: Pod, isGone: boolean, now: number): void {
    const { uid, restarts, ready } = pod;
    if (isGone) {
      this.#histories.delete(uid);
      this.until.delete(uid);
      return;
    }
    const history = this.#histories.get(uid) ?? { restarts, wasReady: false, streak: 0, lastAt: -Infinity };
    this.#histories.set(uid, history);
    if (restarts > history.restarts && history.wasReady) {
      const gapMs = now - history.lastAt;
      history.streak = gapMs < MAX_CALM_MS ? history.streak + 1 : 1;
      history.lastAt = now;
      history.wasReady = false;
      const calmMs = Math.min(MAX_CALM_MS, Math.max(MIN_CALM_MS, 2 * gapMs));
      if (history.streak >= LOOP_RESTARTS) this.until.set(uid, now + calmMs);
    }
    history.restarts = restarts;
    history.wasReady ||= ready;
  }
}
