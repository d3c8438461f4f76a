/** Runs actions concurrently, but one at a time for each key, group and budget, and backs off after errors. */
import PQueue from "p-queue";
import { type Action, groupKey, groupOf } from "../decide/actions.ts";
import { isTransient, problemOf, RolloutError } from "../../lib/errors.ts";
import type { ActiveRollout } from "./active-rollout.ts";
import type { CloudPoller } from "./cloud-poller.ts";
import { ActionExecutor, type ActionDependencies } from "./action-executor.ts";
import { sleep } from "../../lib/clock.ts";
import { backoffMs } from "../../lib/backoff.ts";

/** The API server does not throttle an administrator's credential, so the dispatcher limits itself. */
const MAX_CLUSTER_REQUESTS = 32;
const MAX_HOOKS = 16;
const MAX_TRIES = 10;
const FIRST_BACKOFF_MS = 250;
const MAX_BACKOFF_MS = 30_000;
const RUN_ONCE_ACTIONS = new Set<Action["kind"]>([
  "hooks",
  "saveDiagnostics",
  "retry",
  "uncordon",
  "deleteNode",
  "findNodes",
  "dryRunEviction",
  "confirm",
  "update",
  "stop",
  "start",
  "park",
  "release",
  "setRange",
  "replaceClaims",
  "bindPod",
]);

export interface ActionDispatcherOptions extends ActionDependencies {
  readonly cloud: CloudPoller;
  readonly onActionDone: () => void;
  readonly onFatal: (error: unknown) => void;
}

export class ActionDispatcher {
  readonly #options: ActionDispatcherOptions;
  readonly #executor: ActionExecutor;
  readonly #requests = new PQueue({ concurrency: MAX_CLUSTER_REQUESTS });
  readonly #hooks = new PQueue({ concurrency: MAX_HOOKS });
  /**
   * Concurrent evictions under one budget conflict on its status, and the API server makes each loser back off:
   * https://github.com/kubernetes/kubernetes/blob/master/pkg/registry/core/pod/storage/eviction.go
   */
  readonly #budgetQueues = new Map<string, PQueue>();
  readonly #failures = new Map<string, number>();

  constructor(options: ActionDispatcherOptions) {
    this.#options = options;
    this.#executor = new ActionExecutor(options);
  }

  start(action: Action, rollout: ActiveRollout, operationId: string): void {
    const { expectations, queuedEvictions, ports } = this.#options;
    const group = groupOf(action);
    const keys = [action.key, ...(group === undefined ? [] : [groupKey(group)])];
    if (keys.some((key) => rollout.actionsInFlight.has(key))) return;
    for (const key of keys) rollout.actionsInFlight.add(key);
    rollout.timings.recordAction(action, ports.clock.now());
    if (action.kind === "evict" || action.kind === "deletePod") {
      expectations.expectEviction(action.pod, rollout.goal.spec, ports.clock.now());
      queuedEvictions.add(action.pod);
    }
    if (action.kind === "releasePod") expectations.expectRelease(action.pod, rollout.goal.spec, ports.clock.now());
    const running: Promise<void> = this.#run(action, rollout, operationId).then(() => {
      rollout.runningActions.delete(running);
      for (const key of keys) rollout.actionsInFlight.delete(key);
      this.#options.onActionDone();
    });
    rollout.runningActions.add(running);
  }

  async #run(action: Action, rollout: ActiveRollout, operationId: string): Promise<void> {
    // Until the cloud is read again, a decision would not see what became of the request.
    const refreshCloud = (): Promise<void> =>
      groupOf(action) === undefined && !("server" in action) ? Promise.resolve() : this.#options.cloud.refresh();
    try {
      const text = await this.#enqueue(action, () => this.#executor.execute(action, rollout));
      await refreshCloud();
      this.#failures.delete(action.key);
      if (RUN_ONCE_ACTIONS.has(action.kind)) rollout.results.set(action.key, { ok: true, text });
    } catch (error) {
      const isFinal = !(await this.#backOff(action, rollout, error));
      await refreshCloud();
      if (action.kind === "evict" || action.kind === "deletePod") {
        this.#options.queuedEvictions.take(action.pod);
        this.#options.expectations.cancelEviction(action.pod);
      }
      if (action.kind === "releasePod") this.#options.expectations.cancelRelease(action.pod);
      if (isFinal) rollout.results.set(action.key, { ok: false, ...problemOf(error), operationId });
    }
  }

  /** Waits before the next try, or returns false if the action is to be given up. */
  async #backOff({ key, description }: Action, rollout: ActiveRollout, error: unknown): Promise<boolean> {
    const { ports, onFatal } = this.#options;
    const signal = AbortSignal.any([this.#options.signal, rollout.cancellation.signal]);
    if (signal.aborted) return false;
    if (!(error instanceof RolloutError)) onFatal(error);
    const failures = (this.#failures.get(key) ?? 0) + 1;
    this.#failures.set(key, failures);
    if (!isTransient(error) || failures >= MAX_TRIES) {
      this.#failures.delete(key);
      return false;
    }
    if (failures > 2) rollout.warn(error.reason, `Trying again (${description}): ${error.message}`);
    await sleep(ports.clock, backoffMs({ firstMs: FIRST_BACKOFF_MS, maxMs: MAX_BACKOFF_MS }, failures - 1), signal);
    return true;
  }

  async #enqueue<Value>(action: Action, task: () => Promise<Value>): Promise<Value> {
    if (action.kind === "hooks") return this.#hooks.add(task);
    if (groupOf(action) !== undefined || action.kind === "update") return task();
    const budget = action.kind === "evict" ? action.budget?.id : undefined;
    if (budget === undefined) return this.#requests.add(task);
    const budgetQueue = this.#budgetQueues.get(budget) ?? new PQueue({ concurrency: 1 });
    this.#budgetQueues.set(budget, budgetQueue);
    try {
      return await budgetQueue.add(() => this.#requests.add(task));
    } finally {
      if (budgetQueue.size + budgetQueue.pending === 0) this.#budgetQueues.delete(budget);
    }
  }
}
