/** Lets another terminal see a running rollout and send it commands. */
import type { ControlCommand } from "../../../engine/ports.ts";
import type { KubeClient } from "../http/client.ts";
import { holderOf, LEASE_PATH, LOCK_TIMING, type LockTiming, leaseFingerprintOf } from "../state/lease-lock.ts";
import type { RawLease } from "../api-types.ts";
import { type PublishedStatus, publishedStatusOf } from "./published-status.ts";
import { writeCommand, readCommands, removeCommand } from "./commands.ts";

export interface LiveRunner {
  readonly identity: string;
  readonly publishedStatus: PublishedStatus | undefined;
}

export interface ControlClient {
  /** Resolves to undefined if no runner is alive. A killed runner counts as alive until its Lease expires. */
  runner(): Promise<LiveRunner | undefined>;
  commands(): Promise<Map<string, ControlCommand>>;
  sendCommand(pool: string, command: ControlCommand): Promise<void>;
  clearCommand(pool: string): Promise<void>;
}

export const createControlClient = (api: KubeClient, timing = LOCK_TIMING): ControlClient => ({
  runner: runnerFinder(api, timing),
  commands: () => readCommands(api),
  sendCommand: (pool, command) => writeCommand(api, pool, command),
  clearCommand: (pool) => removeCommand(api, pool),
});

function runnerFinder(api: KubeClient, { leaseMs, renewMs, pollMs }: LockTiming): ControlClient["runner"] {
  let deadFingerprint: string | undefined;
  const isRecent = ({ spec }: RawLease): boolean => Math.abs(Date.now() - Date.parse(spec?.renewTime ?? "")) < leaseMs;
  return async () => {
    const deadline = performance.now() + renewMs + 2 * pollMs;
    let firstFingerprint: string | undefined;
    // A Lease that looks old may only come from a clock that is off, so wait for one renewal.
    for (;;) {
      const lease = await api.get<RawLease>(LEASE_PATH);
      if (!lease || holderOf(lease) === "" || leaseFingerprintOf(lease) === deadFingerprint) return undefined;
      firstFingerprint ??= leaseFingerprintOf(lease);
      if (isRecent(lease) || leaseFingerprintOf(lease) !== firstFingerprint)
        return { identity: holderOf(lease), publishedStatus: publishedStatusOf(lease) };
      if (performance.now() >= deadline) {
        deadFingerprint = firstFingerprint;
        return undefined;
      }
      await api.sleep(pollMs);
    }
  };
}
