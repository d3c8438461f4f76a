/** Applies a pool with `promoteFrom` only once its image is promoted, and rolls it back if the promotion is withdrawn. */
import { waitingProgress } from "../../engine/decide/progress.ts";
import type { Outcome, ProgressObserver } from "../../engine/goal.ts";
import { describeHold } from "../../engine/model/holds.ts";
import { type ImageIdentity, isRollingTo } from "../../engine/model/image-history.ts";
import { isRolledBackUpstream, needsPromotion, type Promotion } from "../../engine/model/promotion.ts";
import { sleep } from "../../lib/clock.ts";
import { problemOf, RolloutError } from "../../lib/errors.ts";
import { formatDuration } from "../../lib/text.ts";
import type { Adapters } from "../connection/adapters.ts";
import { catchAsRefusal, translateAbort } from "../errors.ts";
import type { ApplyRequest, PoolApi, PoolInspection } from "../requests.ts";
import { type PromotionReading, readPromotion } from "./read-upstream.ts";

const POLL_MS = 15_000;

/** Stores the command `abort` for the pool's rollout, whoever runs it. */
export type AbortRollout = (request: ApplyRequest, by: string, signal: AbortSignal) => Promise<unknown>;

interface PromotedRun {
  readonly request: ApplyRequest;
  readonly observer: ProgressObserver;
  readonly signal: AbortSignal;
  readonly image: ImageIdentity;
  readonly read: (signal: AbortSignal) => Promise<PromotionReading>;
}

const anyNodeUidOf = ({ members }: PoolInspection): string | undefined => members.find(({ node }) => node)?.node?.uid;

const hasBegun = (live: PoolInspection | undefined, image: ImageIdentity): boolean =>
  live?.journal !== undefined && isRollingTo(live.journal, image);

const isAwaitingPromotion = (outcome: Outcome): boolean =>
  outcome.kind === "held" && outcome.reason === "AwaitingPromotion";

/** The agent has no way to the other clusters, so it is sent nothing until the image is promoted. */
function outcomeWithoutAgent(pool: string, live: PoolInspection, promotion: Promotion): Outcome | undefined {
  if (promotion.kind !== "waiting") return promotion.kind === "refused" ? promotion : undefined;
  const message = `${describeHold(pool, promotion.waitingFor)} A later run goes on.`;
  const until = promotion.until === undefined ? undefined : new Date(promotion.until).toISOString();
  return { kind: "held", reason: "AwaitingPromotion", message, until, journal: live.journal, nodes: live.nodes };
}

export class PromotedPools {
  readonly #adapters: Adapters;
  readonly #pools: Pick<PoolApi, "inspectPool" | "applyPool">;
  readonly #abortRollout: AbortRollout;
  readonly #stopping = new AbortController();
  /** The ids of the owners whose pools this process has left unfinished. Nothing more will come of waiting for them. */
  readonly #unfinished = new Set<string>();

  constructor(adapters: Adapters, pools: Pick<PoolApi, "inspectPool" | "applyPool">, abortRollout: AbortRollout) {
    this.#adapters = adapters;
    this.#pools = pools;
    this.#abortRollout = abortRollout;
  }

  readonly applyPool: PoolApi["applyPool"] = async (request, observer, callSignal) => {
    const signal = AbortSignal.any([this.#stopping.signal, ...(callSignal ? [callSignal] : [])]);
    let outcome: Outcome | undefined;
    this.#unfinished.delete(request.owner.id);
    try {
      outcome = await (request.spec.promoteFrom.length === 0 || request.replace
        ? this.#pools.applyPool(request, observer, callSignal)
        : catchAsRefusal(translateAbort(this.#apply(request, observer, signal), signal)));
      return outcome;
    } finally {
      if (outcome?.kind !== "done") this.#unfinished.add(request.owner.id);
    }
  };

  shutdown(): void {
    this.#stopping.abort();
  }

  async #apply(given: ApplyRequest, observer: ProgressObserver, signal: AbortSignal): Promise<Outcome> {
    const { maxRunTime = Infinity, whenHeld } = given.spec.rollout;
    const deadline = this.#adapters.clock.now() + maxRunTime;
    const mayWait = whenHeld === "wait" && !given.followsFailure;
    for (;;) {
      const live = await this.#pools.inspectPool(given);
      if (live?.fieldErrors.length) return { kind: "refused", fieldErrors: live.fieldErrors };
      const image = live?.image;
      if (!image || !needsPromotion(live.journal, image)) return this.#pools.applyPool(given, observer, signal);
      // The name must not come to mean another image between the promotion and the run.
      const request = { ...given, imageId: image.imageId };
      const asked = { ...request, image, journal: live.journal, ownNodeUid: anyNodeUidOf(live) };
      const read: PromotedRun["read"] = (until) => readPromotion(this.#adapters, { ...asked, signal: until });
      const run = { request, image, observer, signal, read };
      const outcome = await this.#applyOnce(run, live);
      if (!mayWait || !isAwaitingPromotion(outcome) || !(await this.#waitForVerdict(run, deadline))) return outcome;
    }
  }

  async #applyOnce(run: PromotedRun, live: PoolInspection): Promise<Outcome> {
    const { request, image, signal } = run;
    const { promotion } = await run.read(signal);
    await this.#abortIfWithdrawn(run, promotion);
    const isForAgent = request.spec.agent !== undefined && !hasBegun(live, image);
    const early = isForAgent ? outcomeWithoutAgent(request.spec.name, live, promotion) : undefined;
    return early ?? this.#applyAndWatch(run, promotion);
  }

  async #applyAndWatch(run: PromotedRun, promotion: Promotion): Promise<Outcome> {
    const ended = new AbortController();
    const watching = this.#watch({ ...run, signal: AbortSignal.any([run.signal, ended.signal]) });
    try {
      return await this.#pools.applyPool({ ...run.request, promotion }, run.observer, run.signal);
    } finally {
      ended.abort();
      await watching;
    }
  }

  /** Never rejects, because a rollout that is under way must not fail for want of another cluster. */
  async #watch(run: PromotedRun): Promise<void> {
    const { signal, observer } = run;
    const hasEnded = (): boolean => signal.aborted;
    while (!hasEnded()) {
      await sleep(this.#adapters.clock, POLL_MS, signal);
      try {
        if (!hasEnded()) await this.#abortIfWithdrawn(run, (await run.read(signal)).promotion);
      } catch (error) {
        const { reason, message } = problemOf(error);
        if (!hasEnded()) observer.notice("warning", `The pools of promoteFrom cannot be followed. ${message}`, reason);
      }
    }
  }

  /** The pool is read again, because its unfinished rollout may be to another image. */
  async #abortIfWithdrawn({ request, image, signal }: PromotedRun, promotion: Promotion): Promise<void> {
    if (isRolledBackUpstream(promotion) && hasBegun(await this.#pools.inspectPool(request), image))
      await this.#abortRollout(request, "the rollback of this image in a pool of promoteFrom", signal);
  }

  /** Waits without the cluster's lock. Resolves to false if the wait is for a pool that this process has given up. */
  async #waitForVerdict({ request, observer, signal, read }: PromotedRun, deadline: number): Promise<boolean> {
    const { clock } = this.#adapters;
    for (let shown = ""; ;) {
      const { promotion, awaited } = await read(signal);
      if (promotion.kind !== "waiting") return true;
      if (awaited.some(({ owner }) => this.#unfinished.has(owner.id))) return false;
      if (clock.now() >= deadline) {
        const limit = formatDuration(request.spec.rollout.maxRunTime ?? 0);
        const message = `This run has used its rollout.maxRunTime of ${limit}, waiting for ${promotion.waitingFor}.`;
        throw new RolloutError("Interrupted", message, { next: "rerun" });
      }
      if (shown !== promotion.waitingFor) observer.progress(waitingProgress("AwaitingPromotion", promotion.waitingFor));
      shown = promotion.waitingFor;
      await sleep(clock, Math.min(POLL_MS, Math.min(deadline, promotion.until ?? Infinity) - clock.now()), signal);
      signal.throwIfAborted();
    }
  }
}
