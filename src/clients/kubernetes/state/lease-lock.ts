/**
 * A Lease allows one runner for each cluster. Other machines' clocks are not trusted, so a holder counts as alive only
 * if its Lease changes.
 */
import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { V1MicroTime } from "@kubernetes/client-node/dist/types.js";
import { RolloutError } from "../../../lib/errors.ts";
import type { LockPort, LockState } from "../../../engine/ports.ts";
import type { KubeClient } from "../http/client.ts";
import { ignoring, isConflict, isNotFound, isConflictOrNotFound } from "../http/errors.ts";
import { pathOf } from "../http/paths.ts";
import { STATE_NAMESPACE } from "../../../lib/state-namespace.ts";
import type { SendRequest } from "../http/generated-apis.ts";
import type { RawLease } from "../api-types.ts";
import type { ObjectRef } from "../objects.ts";

export interface LockTiming {
  /** A Lease must stay unchanged for this long before another runner may take it over. */
  readonly leaseMs: number;
  /** The holder may act for this long after it sent a renewal. The rest of `leaseMs` lets requests in flight finish. */
  readonly renewDeadlineMs: number;
  readonly renewMs: number;
  /** This is the pause between reads of another runner's Lease, and between tries of a failing renewal. */
  readonly pollMs: number;
  readonly requestMs: number;
}

export const LOCK_TIMING: LockTiming = {
  leaseMs: 15_000,
  renewDeadlineMs: 10_000,
  renewMs: 4000,
  pollMs: 1000,
  requestMs: 4000,
};

const NAME = "node-rollout";
export const LEASE_PATH = pathOf("leases", { namespace: STATE_NAMESPACE, name: NAME });
/** This annotation holds a random id, because two runners may have the same identity. */
const RUNNER_ANNOTATION = "node-rollout/runner";

type Listener = Parameters<LockPort["acquire"]>[0];

export const holderOf = (lease: RawLease | undefined): string => lease?.spec?.holderIdentity ?? "";
export const leaseFingerprintOf = (lease: RawLease): string => JSON.stringify(lease.spec);

/** Another runner holds the lock, and has been seen to renew it. */
export class LockHeldError extends RolloutError {}

export class LeaseLock implements LockPort {
  /** Each renewal also writes these annotations to the Lease. */
  extraAnnotations: () => Record<string, string> = () => ({});
  readonly #api: KubeClient;
  readonly #identity: string;
  readonly #timing: LockTiming;
  readonly #ref: ObjectRef;
  readonly #runner = randomUUID();
  /** This is the Lease as our last claim wrote it or read it. */
  #lease: RawLease | undefined;
  #renewedAt: { readonly monotonic: number; readonly wall: number } | undefined;
  #lost = false;
  /** A claim has been sent, so the Lease may be ours even if no reply said so. */
  #claimed = false;
  #renewer: { readonly stop: AbortController; readonly done: Promise<void> } | undefined;

  constructor(api: KubeClient, identity: string, timing = LOCK_TIMING, name = NAME) {
    this.#ref = { namespace: STATE_NAMESPACE, name };
    this.#api = api;
    this.#identity = identity || NAME;
    this.#timing = timing;
  }

  async acquire(listener: Listener): Promise<void> {
    await this.#stopRenewing();
    this.#lost = false;
    await this.#waitAndClaim(listener);
    const stop = new AbortController();
    this.#renewer = { stop, done: this.#renewLoop(listener, AbortSignal.any([stop.signal, this.#api.signal])) };
  }

  state(): LockState {
    if (this.#lost) return "lost";
    return this.#msUntilRenewDeadline() > 0 ? "held" : "paused";
  }

  async release(): Promise<void> {
    try {
      await this.#stopRenewing();
      this.#renewedAt = undefined;
      if (!this.#claimed) return;
      this.#claimed = false;
      const lease = await this.#read(this.#sendDirect);
      if (!lease || !this.#isOurs(lease)) return;
      const body = { preconditions: { resourceVersion: lease.metadata.resourceVersion } };
      await this.#api.call(
        ({ coordination }) => coordination.deleteNamespacedLease({ ...this.#ref, body }),
        this.#sendDirect,
      );
    } catch {
      // A failed release does no harm, because the Lease expires by itself.
    }
  }

  async #waitAndClaim(listener: Listener): Promise<void> {
    const { leaseMs, pollMs } = this.#timing;
    const send: SendRequest = (call) => this.#api.send(call);
    let watched: { fingerprint: string; since: number } | undefined;
    for (;;) {
      const askedAt = performance.now();
      const lease = await this.#read(send);
      if (lease && !this.#isFree(lease)) {
        if (watched && watched.fingerprint !== leaseFingerprintOf(lease)) throw lockHeldErrorOf(lease);
        if (!watched)
          listener.onWait(`Waiting up to ${leaseMs / 1000}s to see if ${holderOf(lease)} is still running.`);
        watched ??= { fingerprint: leaseFingerprintOf(lease), since: performance.now() };
        const leftMs = watched.since + leaseMs - askedAt;
        if (leftMs > 0) {
          await this.#api.sleep(Math.min(leftMs, pollMs));
          continue;
        }
      }
      if (await this.#claim(lease, send)) return;
    }
  }

  async #renewLoop(listener: Listener, signal: AbortSignal): Promise<void> {
    const { renewMs, pollMs } = this.#timing;
    let notifiedState: LockState = "held";
    let expiry: NodeJS.Timeout | undefined;
    const notify = (): void => {
      clearTimeout(expiry);
      const state = this.state();
      if (state === "held") expiry = setTimeout(notify, this.#msUntilRenewDeadline() + 1).unref();
      if (state === notifiedState) return;
      notifiedState = state;
      listener.onChange();
    };
    notify();
    for (let waitMs = renewMs; !this.#lost;) {
      // This timer is unreferenced, unlike that of `sleep`, so that renewals alone never keep the process alive.
      if (!(await delay(waitMs, true, { signal, ref: false }).catch(() => false))) break;
      // Timers stand still while the machine is suspended, so the expiry timer may not have fired yet.
      notify();
      waitMs = (await this.#renew().catch(() => false)) ? renewMs : pollMs;
      notify();
    }
    clearTimeout(expiry);
  }

  async #renew(): Promise<boolean> {
    if (await this.#claim(this.#lease, this.#sendDirect)) return true;
    this.#lost = !this.#isFree(this.#lease);
    return !this.#lost && this.#claim(this.#lease, this.#sendDirect);
  }

  /**
   * Writes this runner as the holder, on condition that the Lease is still at version `over`. Returns false if it has
   * changed.
   */
  async #claim(over: RawLease | undefined, send: SendRequest): Promise<boolean> {
    const sentAt = { monotonic: performance.now(), wall: Date.now() };
    const body = {
      metadata: {
        name: this.#ref.name,
        resourceVersion: over?.metadata.resourceVersion,
        annotations: { ...this.extraAnnotations(), [RUNNER_ANNOTATION]: this.#runner },
      },
      spec: {
        holderIdentity: this.#identity,
        leaseDurationSeconds: Math.ceil(this.#timing.leaseMs / 1000),
        renewTime: new V1MicroTime(),
        ...(!this.#isOurs(over) && { acquireTime: new V1MicroTime() }),
      },
    };
    this.#claimed = true;
    const request = { ...this.#ref, body };
    const written = await (over
      ? this.#api
          .call(({ coordination }) => coordination.patchNamespacedLease(request), send)
          .catch(ignoring(isConflictOrNotFound))
      : this.#api
          .call(({ coordination }) => coordination.createNamespacedLease(request), send)
          .catch(ignoring(isConflict)));
    // The conflict may be with this very write, sent again after its reply was lost.
    this.#lease = written ?? (await this.#read(send));
    const renewTime = body.spec.renewTime.toISOString();
    if (!written && !(this.#isOurs(this.#lease) && this.#lease?.spec?.renewTime === renewTime)) return false;
    this.#renewedAt = sentAt;
    return true;
  }

  #read(send: SendRequest): Promise<RawLease | undefined> {
    return this.#api
      .call(({ coordination }) => coordination.readNamespacedLease(this.#ref), send)
      .catch(ignoring(isNotFound));
  }

  /**
   * Renewals and the release bypass the client's queue, so that a burst of evictions cannot delay them. They also
   * ignore its signal, so that an aborted run can still release the lock.
   */
  readonly #sendDirect: SendRequest = (call) =>
    this.#api.transport.send(call, AbortSignal.timeout(this.#timing.requestMs));

  #isOurs(lease: RawLease | undefined): boolean {
    return holderOf(lease) === this.#identity && lease?.metadata.annotations?.[RUNNER_ANNOTATION] === this.#runner;
  }

  #isFree(lease: RawLease | undefined): boolean {
    return holderOf(lease) === "" || this.#isOurs(lease);
  }

  #msUntilRenewDeadline(): number {
    if (!this.#renewedAt) return 0;
    // The monotonic clock stands still while a laptop sleeps, and the wall clock can be set back.
    const { monotonic, wall } = this.#renewedAt;
    return this.#timing.renewDeadlineMs - Math.max(performance.now() - monotonic, Date.now() - wall);
  }

  async #stopRenewing(): Promise<void> {
    this.#renewer?.stop.abort();
    await this.#renewer?.done;
    this.#renewer = undefined;
  }
}

function lockHeldErrorOf(lease: RawLease): LockHeldError {
  const since = lease.spec?.acquireTime?.replace(/\.\d+/, "");
  return new LockHeldError(
    "LockHeld",
    `Another rollout is running on this cluster: ${holderOf(lease)} holds Lease ${STATE_NAMESPACE}/${lease.metadata.name}` +
      `${since ? ` since ${since}` : ""}. Let it finish or stop it, then try again.`,
  );
}
