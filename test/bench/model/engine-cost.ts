/** Measures the engine apart from the model, although the two share one process. */
import { type HeapProfiler, type Profiler, Session } from "node:inspector";
import type { Ports } from "../../../src/engine/ports.ts";
import { sum } from "../results.ts";

const ENGINE_FILE = /\/src\/engine\/(decide\/|loop\/|runner\.ts)/;
const MODEL_FILE = /\/src\/engine\/simulation\/|\/test\/support\//;
const HEAP_SAMPLE_BYTES = 32 * 1024;

type Side = "engine" | "model" | "other";

function sideOf({ url }: Profiler.ProfileNode["callFrame"], caller: Side): Side {
  if (ENGINE_FILE.test(url)) return "engine";
  return MODEL_FILE.test(url) ? "model" : caller;
}

/**
 * A sample belongs to the innermost frame that is the engine's or the model's, since both call the same index. Garbage
 * collection has no such frame, and is left out.
 */
function engineSecondsIn({ nodes, samples = [], timeDeltas = [] }: Profiler.Profile): number {
  const sides = new Map<number, Side>();
  // The profile lists each frame before the frames that it calls.
  for (const { id, callFrame, children = [] } of nodes) {
    const side = sideOf(callFrame, sides.get(id) ?? "other");
    for (const each of [id, ...children]) sides.set(each, side);
  }
  return sum(samples.map((id, at) => (sides.get(id) === "engine" ? (timeDeltas[at] ?? 0) : 0))) / 1e6;
}

function engineBytesIn({ callFrame, selfSize, children }: HeapProfiler.SamplingHeapProfileNode, caller: Side): number {
  const side = sideOf(callFrame, caller);
  return (side === "engine" ? selfSize : 0) + sum(children.map((child) => engineBytesIn(child, side)));
}

/** A session in its own thread answers before `post` returns. */
export class EngineProfiler {
  readonly #session = new Session();
  #heapBytes = 0;

  constructor() {
    this.#session.connect();
    for (const method of ["Profiler.enable", "Profiler.start", "HeapProfiler.enable"]) this.#session.post(method);
    this.#session.post("HeapProfiler.startSampling", { samplingInterval: HEAP_SAMPLE_BYTES });
  }

  /** Adds up the live objects that the engine has made. The nodes and pods themselves are the model's. */
  weighHeap(): void {
    globalThis.gc?.();
    this.#session.post("HeapProfiler.getSamplingProfile", (_, { profile }) => {
      this.#heapBytes = Math.max(this.#heapBytes, engineBytesIn(profile.head, "other"));
    });
  }

  stop(): { cpuSeconds: number; heapBytes: number } {
    let cpuSeconds = Number.NaN;
    this.#session.post("Profiler.stop", (_, { profile }) => (cpuSeconds = engineSecondsIn(profile)));
    this.#session.post("HeapProfiler.stopSampling");
    this.#session.disconnect();
    return { cpuSeconds, heapBytes: this.#heapBytes };
  }
}

/** Times each pass of the loop. Only a pass asks for the lock's state, and it decides before its first await. */
export function watchingDecisions(ports: Ports, onDecision: (ms: number) => void): Ports {
  const { clock, lock } = ports;
  let asked = 0;
  const timed = (callback: () => void) => (): void => {
    const [askedBefore, startedAt] = [asked, performance.now()];
    callback();
    if (asked > askedBefore) onDecision(performance.now() - startedAt);
  };
  const state: Ports["lock"]["state"] = () => {
    asked += 1;
    return lock.state();
  };
  return {
    ...ports,
    clock: { now: () => clock.now(), after: (delayMs, callback) => clock.after(delayMs, timed(callback)) },
    lock: { ...lock, state },
  };
}
