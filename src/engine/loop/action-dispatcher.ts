/** Runs actions side by side, one at a time for each key, group and budget, and backs off from faults. */
import PQueue from "p-queue";
import { type Action, groupKey, groupOf } from "../decide/actions.ts";
import { isTransient, messageOf, RolloutError } from "../../lib/errors.ts";
import type { Assignment } from "./active-rollout.ts";
import type { CloudWatch } from "./cloud-poller.ts";
import { Effects, type Workshop } from "./action-executor.ts";
import { pause } from "./sleep.ts";

/** An administrator's credential is exempt from the API server's own limits. */
const MAX_CLUSTER_REQUESTS = 32;
const MAX_HOOKS = 16;
const MAX_TRIES = 10;
const FIRST_BACKOFF_MS = 250;
const MAX_BACKOFF_MS = 30_000;
const DONE_ONCE = new Set<Action["kind"]>([
  "hooks",
  "evidence",
  "retry",
  "deleteNode",
  "findNodes",
  "confirm",
  "update",
  "stop",
  "park",
  "release",
  "setRange",
  "replaceClaims",
]);

export interface DispatcherOptions extends Workshop {
  readonly cloud: CloudWatch;
  readonly signal: AbortSignal;
  readonly onSettled: () => void;
  readonly onFatal: (error: unknown) => void;
}

export class Dispatcher {
  readonly #options: DispatcherOptions;
  readonly #effects: Effects;
  readonly #requests = new PQueue({ concurrency: MAX_CLUSTER_REQUESTS });
  readonly #hooks = new PQueue({ concurrency: MAX_HOOKS });
  /** Evictions under one budget collide on its status, and each loser sleeps in the API server. */
  readonly #lanes = new Map<string, PQueue>();
  readonly #failures = new Map<string, number>();

  constructor(options: DispatcherOptions) {
    this.#options = options;
    this.#effects = new Effects(options);
  }

  start(action: Action, assignment: Assignment, operationId: string): void {
    const { traffic, ports } = this.#options;
    const group = groupOf(action);
    const keys = [action.key, ...(group === undefined ? [] : [groupKey(group)])];
    if (keys.some((key) => assignment.busy.has(key))) return;
    for (const key of keys) assignment.busy.add(key);
    assignment.stopwatch.acted(action, ports.clock.now());
    if (action.kind === "evict" || action.kind === "deletePod")
      traffic.sending(action.pod, assignment.goal.spec, ports.clock.now());
    if (action.kind === "releasePod") traffic.releasing(action.pod, assignment.goal.spec, ports.clock.now());
    void this.#run(action, assignment, operationId).then(() => {
      for (const key of keys) assignment.busy.delete(key);
      this.#options.onSettled();
    });
  }

  async #run(action: Action, assignment: Assignment, operationId: string): Promise<void> {
    // Until the cloud is read again, a decision would not see what became of the request.
    const seeResult = (): Promise<void> =>
      groupOf(action) === undefined && !("server" in action) ? Promise.resolve() : this.#options.cloud.refresh();
    try {
      const text = await this.#inTurn(action, () => this.#effects.perform(action, assignment));
      await seeResult();
      this.#failures.delete(action.key);
      if (DONE_ONCE.has(action.kind)) assignment.results.set(action.key, { ok: true, text });
    } catch (error) {
      const isFinal = !(await this.#backOff(action, assignment, error));
      await seeResult();
      if (action.kind === "evict" || action.kind === "deletePod") this.#options.traffic.unsent(action.pod);
      if (action.kind === "releasePod") this.#options.traffic.unreleased(action.pod);
      if (isFinal) assignment.results.set(action.key, { ok: false, message: messageOf(error), operationId });
    }
  }

  /** False if the action is to be given up. */
  async #backOff({ key, reason }: Action, assignment: Assignment, error: unknown): Promise<boolean> {
    const { ports, signal, onFatal } = this.#options;
    if (signal.aborted) return false;
    if (!(error instanceof RolloutError)) onFatal(error);
    const failures = (this.#failures.get(key) ?? 0) + 1;
    this.#failures.set(key, failures);
    if (!isTransient(error) || failures >= MAX_TRIES) {
      this.#failures.delete(key);
      return false;
    }
    if (failures > 2) assignment.say({ level: "warning", text: `Trying again (${reason}): ${error.message}` });
    await pause(ports.clock, Math.min(MAX_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** (failures - 1)), signal);
    return true;
  }

  async #inTurn<Value>(action: Action, task: () => Promise<Value>): Promise<Value> {
    if (action.kind === "hooks") return this.#hooks.add(task);
    if (groupOf(action) !== undefined || action.kind === "update") return task();
    const budget = action.kind === "evict" ? action.budget?.id : undefined;
    if (budget === undefined) return this.#requests.add(task);
    const lane = this.#lanes.get(budget) ?? new PQueue({ concurrency: 1 });
    this.#lanes.set(budget, lane);
    try {
      return await lane.add(() => this.#requests.add(task));
    } finally {
      if (lane.size + lane.pending === 0) this.#lanes.delete(budget);
    }
  }
}
