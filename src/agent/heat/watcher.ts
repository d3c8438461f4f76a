import PQueue from "p-queue";
import { isInProgress, type Stack } from "../../clients/openstack/heat-schemas.ts";
import { type Problem, problemOf } from "../../lib/errors.ts";
import { type HeatWait, timeoutWarningFor } from "./timeout-warning.ts";
import { PausedServerHandler, type ClusterSnapshot } from "./paused-servers.ts";
import { StackEventLog, type StackOperation } from "./event-log.ts";
import type { HeatState } from "./request.ts";
import { NodeRecoveryTracker } from "./recovery-tracker.ts";
import type { RootStacks } from "./root-stacks.ts";
import type { HeatWatcherDependencies } from "./dependencies.ts";

const READ_CONCURRENCY = 4;

/** A drain is the likeliest cause of a delay, and a node that only waits for its turn is never the cause. */
function rankOf({ reason }: HeatWait): number {
  if (reason === "Draining") return 0;
  return reason === "RolloutLimitReached" ? 2 : 1;
}

/** Each poll starts from what Heat and the ledger say, so a watcher that takes over needs nothing else. */
export class HeatWatcher {
  readonly #deps: HeatWatcherDependencies;
  readonly #roots: RootStacks;
  readonly #pausedServers: PausedServerHandler;
  readonly #recovery: NodeRecoveryTracker;
  #logs = new Map<string, StackEventLog>();
  /** This counts, by key, how many polls in a row have raised each warning. */
  #warningCounts = new Map<string, number>();
  #errors: Problem[] = [];
  #counts = { stacks: 0, paused: 0, away: 0, secondsToTimeout: undefined as number | undefined };

  constructor(deps: HeatWatcherDependencies, roots: RootStacks) {
    this.#deps = deps;
    this.#roots = roots;
    this.#pausedServers = new PausedServerHandler(deps);
    this.#recovery = new NodeRecoveryTracker(deps);
  }

  /** Never rejects. */
  async reconcile(): Promise<HeatState> {
    this.#errors = [];
    await this.#catchAndRecord(this.#reconcile());
    const { hooksCleared } = this.#pausedServers;
    const [problem] = this.#errors;
    const state = { ...this.#counts, draining: this.#deps.drains.running, hooksCleared, error: problem?.message };
    return problem ? { ...state, errorReason: problem.reason } : state;
  }

  async #reconcile(): Promise<void> {
    const { cluster, journal, ledger, drains, clock } = this.#deps;
    const { roots, missing } = await this.#roots.list();
    const disruptions = new Map((await ledger.read()).map((disruption) => [disruption.node, disruption]));
    const found = await this.#readPauses(roots);
    const pauses = found.flatMap((operation) => operation.pauses);
    const { waitingFor, replaced } = await this.#reconcileDisruptions(disruptions, pauses);
    this.#pausedServers.keepOnly(pauses);
    const nodes = pauses.length > 0 ? await cluster.listNodes() : [];
    const journals = pauses.some(({ hook }) => hook === "pre-delete")
      ? await journal.readAll()
      : new Map<string, string>();
    const snapshot = { roots, disruptions, replaced, nodes, journals };
    const held: [StackOperation, HeatWait[]][] = [];
    for (const operation of found) held.push(await this.#handlePauses(operation, snapshot, waitingFor));
    this.#warn(held);
    for (const root of roots) await this.#catchAndRecord(this.#roots.ensureHooks(root));
    // These errors come last, because only the first error is reported and a stack may stay missing.
    for (const name of missing) {
      const message = `This project has no stack ${name}. The others are still watched.`;
      this.#errors.push({ reason: "UnresolvedReference", message });
    }

    const deadlines = held.flatMap(([operation]) => (operation.pauses.length > 0 ? operation.deadline : []));
    this.#counts = {
      stacks: roots.length,
      paused: held.flatMap(([operation]) => operation.pauses).length,
      away: [...disruptions.values()].filter(({ serverId }) => !drains.get(serverId)).length,
      secondsToTimeout: deadlines.length > 0 ? Math.round((Math.min(...deadlines) - clock.now()) / 1000) : undefined,
    };
  }

  async #readPauses(roots: readonly Stack[]): Promise<StackOperation[]> {
    const { heat } = this.#deps;
    const busy = roots
      .filter(isInProgress)
      .map((root) => ({ root, log: this.#logs.get(root.id) ?? new StackEventLog(heat) }));
    this.#logs = new Map(busy.map(({ root, log }) => [root.id, log]));
    if (busy.length === 0) return [];
    const busyIds = await heat.inProgressIds();
    return Promise.all(busy.map(({ root, log }) => log.read(root, busyIds)));
  }

  /** Ends the disruptions that are over, and returns what the others wait for. */
  async #reconcileDisruptions(
    disruptions: ClusterSnapshot["disruptions"],
    pauses: StackOperation["pauses"],
  ): Promise<{ waitingFor: HeatWait[]; replaced: Set<string> }> {
    const paused = new Set(pauses.map(({ physicalId }) => physicalId));
    const waitingFor: HeatWait[] = [];
    const replaced = new Set<string>();
    for (const disruption of [...disruptions.values()].filter(({ serverId }) => !paused.has(serverId))) {
      const hasPauses = pauses.some(({ stack }) => stack.id === disruption.stack.id);
      const wait = await this.#recovery
        .reconcile(disruption, hasPauses)
        .catch((error: unknown) => ({ ...this.#recordError(error), isReplaced: false }));
      if (wait === undefined) disruptions.delete(disruption.node);
      else if (wait.isReplaced) replaced.add(disruption.node);
      else waitingFor.push({ reason: wait.reason, subject: disruption.node, text: wait.text });
    }
    return { waitingFor, replaced };
  }

  /** Returns what stays paused, and what holds it, the most telling first. */
  async #handlePauses(
    operation: StackOperation,
    snapshot: ClusterSnapshot,
    waitingFor: readonly HeatWait[],
  ): Promise<[StackOperation, HeatWait[]]> {
    const pausedServers = this.#pausedServers;
    const passed = await new PQueue({ concurrency: READ_CONCURRENCY }).addAll(
      operation.pauses.map((pause) => () => this.#catchAndRecord(pausedServers.clearHookIfUnchanged(pause, snapshot))),
    );
    const blockers = new Map<StackOperation["pauses"][number], HeatWait>();
    for (const pause of operation.pauses.filter((_, index) => !passed[index])) {
      const blocker = await pausedServers
        .advance(pause, operation.deadline, snapshot)
        .catch((error: unknown) => this.#recordError(error));
      if (blocker) blockers.set(pause, blocker);
    }
    const waits = blockers.size > 0 ? [...waitingFor, ...blockers.values()] : [];
    return [{ ...operation, pauses: [...blockers.keys()] }, waits.sort((a, b) => rankOf(a) - rankOf(b))];
  }

  /** A warning is given on its second poll, so that a wait which ends by itself is not reported. */
  #warn(held: readonly [StackOperation, HeatWait[]][]): void {
    const { clock, observer, settings } = this.#deps;
    const time = { now: clock.now(), warnBefore: settings.warnBefore };
    const warnings = held.flatMap(([operation, waits]) => timeoutWarningFor(operation, waits, time) ?? []);
    this.#warningCounts = new Map(warnings.map(({ key }) => [key, (this.#warningCounts.get(key) ?? 0) + 1]));
    for (const { key, text } of warnings)
      if (this.#warningCounts.get(key) === 2) observer.notice("warning", text, "StackTimeoutNear");
  }

  /** An error with one stack or node must not hold up the others. */
  #catchAndRecord<T>(work: Promise<T>): Promise<T | undefined> {
    return work.catch((error: unknown) => void this.#recordError(error));
  }

  #recordError(error: unknown): HeatWait {
    const { reason, message } = problemOf(error);
    this.#errors.push({ reason, message });
    return { reason, subject: "error", text: `an error to pass: ${message}` };
  }
}
