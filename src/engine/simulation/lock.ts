import { RolloutError } from "../../lib/errors.ts";
import type { LockPort, LockState } from "../ports.ts";
import type { PortCalls } from "./port-calls.ts";
import type { SimulationTiming } from "./settings.ts";

interface Holder {
  readonly name: string;
  readonly signal: AbortSignal;
  state: LockState;
  onChange: () => void;
}

export class Lock {
  readonly #calls: PortCalls;
  readonly #timing: SimulationTiming;
  protected current: Holder | undefined;
  #runners = 0;

  constructor(calls: PortCalls, timing: SimulationTiming) {
    this.#calls = calls;
    this.#timing = timing;
  }

  portFor(signal: AbortSignal, releasesAfterAbort: boolean): LockPort {
    const self: Holder = { name: `runner-${++this.#runners}`, signal, state: "paused", onChange: () => undefined };
    const callOptions = { subject: self.name, latencyMs: this.#timing.callMs };
    const tryAcquire = (expired: Holder | undefined): Promise<Holder | undefined> =>
      this.#calls.make({ ...callOptions, kind: "lock.acquire", signal }, () => {
        if (this.current && this.current !== self && this.current !== expired) return this.current;
        this.current = self;
        self.state = "held";
        return undefined;
      });
    return {
      acquire: async (listener) => {
        self.onChange = () => listener.onChange();
        for (let other = await tryAcquire(undefined); other; other = await tryAcquire(other)) {
          if (!other.signal.aborted)
            throw new RolloutError("LockHeld", `${other.name} holds the lock. Wait for it to finish.`);
          listener.onWait(`Waiting for the lock of ${other.name} to expire.`);
          await this.#calls.waitAbortable(this.#timing.leaseMs, signal);
        }
      },
      state: () => self.state,
      release: () =>
        this.#calls
          .make(
            { ...callOptions, kind: "lock.release", signal: releasesAfterAbort ? AbortSignal.any([]) : signal },
            () => {
              if (this.current === self) this.current = undefined;
              self.state = "paused";
            },
          )
          .catch(() => undefined),
    };
  }
}
