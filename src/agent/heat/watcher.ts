import PQueue from "p-queue";
import { isInProgress, type Stack } from "../../clients/openstack/heat-schemas.ts";
import { messageOf } from "../../lib/errors.ts";
import { timeoutWarningFor } from "./timeout-warning.ts";
import { PausedServerHandler, type PauseBlocker, type ClusterSnapshot } from "./paused-servers.ts";
import { StackEventLog, type StackOperation } from "./event-log.ts";
import type { HeatState } from "./request.ts";
import { NodeRecoveryTracker } from "./recovery-tracker.ts";
import type { RootStacks } from "./root-stacks.ts";
import type { HeatWatcherDependencies } from "./dependencies.ts";

const READ_CONCURRENCY = 4;

/** Each look starts from what Heat and the ledger say, so a watcher that takes over needs nothing else. */
export class HeatWatcher {
  readonly #deps: HeatWatcherDependencies;
  readonly #roots: RootStacks;
  readonly #pausedServers: PausedServerHandler;
  readonly #recovery: NodeRecoveryTracker;
  #logs = new Map<string, StackEventLog>();
  /** How many looks in a row have raised each alarm. */
  #warningCounts = new Map<string, number>();
  #errors: string[] = [];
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
    return { ...this.#counts, draining: this.#deps.drains.running, hooksCleared, error: this.#errors[0] };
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
    const reconcile = { roots, disruptions, replaced, nodes, journals };
    const held: [StackOperation, string[]][] = [];
    for (const waiting of found) held.push(await this.#handlePauses(waiting, reconcile, waitingFor));
    this.#warn(held);
    for (const root of roots) await this.#catchAndRecord(this.#roots.ensureHooks(root));
    // Last, since only the first trouble is reported, and this one may last.
    this.#errors.push(...missing.map((name) => `This project has no stack ${name}. The others are still watched.`));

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

  /** Ends the turns that are over, and returns what the others wait for. */
  async #reconcileDisruptions(
    disruptions: ClusterSnapshot["disruptions"],
    pauses: StackOperation["pauses"],
  ): Promise<{ waitingFor: string[]; replaced: Set<string> }> {
    const paused = new Set(pauses.map(({ physicalId }) => physicalId));
    const waitingFor: string[] = [];
    const replaced = new Set<string>();
    for (const disruption of [...disruptions.values()].filter(({ serverId }) => !paused.has(serverId))) {
      const hasPauses = pauses.some(({ stack }) => stack.id === disruption.stack.id);
      const wait = await this.#recovery
        .reconcile(disruption, hasPauses)
        .catch((error: unknown) => ({ for: this.#recordError(error), isReplaced: false }));
      if (wait === undefined) disruptions.delete(disruption.node);
      else if (wait.isReplaced) replaced.add(disruption.node);
      else waitingFor.push(wait.for);
    }
    return { waitingFor, replaced };
  }

  /** Returns what stays paused, and what holds it, the most telling first. */
  async #handlePauses(
    operation: StackOperation,
    reconcile: ClusterSnapshot,
    waitingFor: readonly string[],
  ): Promise<[StackOperation, string[]]> {
    const pausedServers = this.#pausedServers;
    const passed = await new PQueue({ concurrency: READ_CONCURRENCY }).addAll(
      operation.pauses.map((pause) => () => this.#catchAndRecord(pausedServers.clearHookIfUnchanged(pause, reconcile))),
    );
    const blockers = new Map<StackOperation["pauses"][number], NonNullable<PauseBlocker>>();
    for (const pause of operation.pauses.filter((_, index) => !passed[index])) {
      const blocker = await pausedServers
        .advance(pause, operation.deadline, reconcile)
        .catch((error: unknown): PauseBlocker => ({ kind: "other", text: this.#recordError(error) }));
      if (blocker) blockers.set(pause, blocker);
    }
    const of = (kind: NonNullable<PauseBlocker>["kind"]): string[] =>
      [...blockers.values()].filter((blocker) => blocker.kind === kind).map(({ text }) => text);
    const blockedReasons = blockers.size > 0 ? [...of("drain"), ...waitingFor, ...of("other"), ...of("line")] : [];
    return [{ ...operation, pauses: [...blockers.keys()] }, blockedReasons];
  }

  /** On the second look, so that what passes by itself is not reported. */
  #warn(held: readonly [StackOperation, string[]][]): void {
    const { clock, observer, settings } = this.#deps;
    const time = { now: clock.now(), warnBefore: settings.warnBefore };
    const warnings = held.flatMap(
      ([operation, blockedReasons]) => timeoutWarningFor(operation, blockedReasons, time) ?? [],
    );
    this.#warningCounts = new Map(warnings.map(({ key }) => [key, (this.#warningCounts.get(key) ?? 0) + 1]));
    for (const { key, text } of warnings) if (this.#warningCounts.get(key) === 2) observer.notice("warning", text);
  }

  /** A fault with one stack or node must not hold up the others. */
  #catchAndRecord<T>(work: Promise<T>): Promise<T | undefined> {
    return work.catch((error: unknown) => void this.#recordError(error));
  }

  #recordError(error: unknown): string {
    this.#errors.push(messageOf(error));
    return `a fault to pass: ${messageOf(error)}`;
  }
}
