/** The half of the provider that yields state: `create`, `update`, `read` and `delete`. */
import { randomUUID } from "node:crypto";
import {
  assertDeleted,
  type LoginApi,
  ON_DELETE_VARIABLE,
  type PoolApi,
  type PoolRequest,
  type ProcessEnvironment,
  requireDone,
  scopeOf,
} from "../../src/service/index.ts";
import { allOrFieldErrors } from "../../src/lib/field-errors.ts";
import { ConfigError } from "../../src/lib/errors.ts";
import type { Outcome } from "../../src/engine/goal.ts";
import type { Journal } from "../../src/engine/journal.ts";
import { type PoolSpec, tryParsePool } from "../../src/config/schema/pool.ts";
import type { RolloutInputs } from "../node-pool/contract.ts";
import { formatProblem } from "../problems.ts";
import { formatPoolError, PoolStepFailure, PartialFailure } from "./errors.ts";
import { parsePoolInputs } from "./pool-inputs.ts";
import type { ProgressReporter, ReporterFactory } from "./reporter.ts";
import {
  assertReadable,
  NO_RESULTS,
  ownerOf,
  type PoolResults,
  resultsOf,
  type PoolResourceState,
  toState,
} from "./state.ts";

interface RunResult {
  readonly phase: "settled" | "unfinished" | "held";
  readonly held?: PoolResults["held"];
  readonly journal: Journal | undefined;
  readonly nodes: readonly string[];
  /** The text to show, if the run failed. */
  readonly failure?: string;
}

export class PoolLifecycle {
  readonly #pools: PoolApi & LoginApi;
  readonly #environment: ProcessEnvironment;
  readonly #reporterFor: ReporterFactory;
  /** The URNs of the pools that this command has deleted or retained. */
  readonly deleted = new Set<string>();

  constructor(pools: PoolApi & LoginApi, environment: ProcessEnvironment, reporterFor: ReporterFactory) {
    this.#pools = pools;
    this.#environment = environment;
    this.#reporterFor = reporterFor;
  }

  /**
   * Each create gets a new id. `pulumi up --replace` creates and then deletes, and the delete must find that the pool
   * has another owner, or it would remove the servers.
   */
  async create(inputs: RolloutInputs): Promise<{ id: string; outs: PoolResourceState }> {
    const id = randomUUID();
    return { id, outs: await this.#apply(id, inputs, NO_RESULTS) };
  }

  async update(id: string, olds: PoolResourceState, news: RolloutInputs): Promise<{ outs: PoolResourceState }> {
    return { outs: await this.#apply(id, news, olds, tryParsePool(olds.name, olds.pool).spec) };
  }

  /** Pulumi drops the resource from the state if the reply has no id. */
  read(id: string, state: PoolResourceState): Promise<{ id?: string; props?: PoolResourceState }> {
    return this.#step(state, async (reporter) => {
      assertReadable(state);
      const request = this.#request(state);
      const [live, login] = await allOrFieldErrors([this.#pools.inspectPool(request), this.#pools.logIn(request)]);
      if (!live) {
        const remedy = `remove the pool from the program, and run "pulumi up" with ${ON_DELETE_VARIABLE} set to retain`;
        const cluster = state.clusterId ?? request.access.cluster;
        assertDeleted(login, { missing: `cluster ${cluster}`, seenIn: state.seenIn, remedy });
        const message = `Cluster ${cluster} is gone, and pool ${state.name} with it.`;
        reporter.notice("warning", message, "ClusterNotFound");
        return {};
      }
      const { journal, agentWarnings = [] } = live;
      for (const text of agentWarnings) reporter.notice("warning", text);
      if (journal?.owner.id !== id) return { id, props: toState(state, "drifted", state) };
      const results = { ...resultsOf(journal, live.nodes), seenIn: scopeOf(login) };
      for (const drift of live.drift) {
        const message = `${drift} The next "pulumi up" repairs this.`;
        reporter.notice("warning", message, "DriftDetected");
      }
      for (const text of [live.imageDrift, live.nodesDown]) if (text) reporter.notice("warning", text, "DriftDetected");
      if (state.phase === "held" && !live.upToDate)
        return { id, props: toState(state, "held", { ...results, held: state.held }) };
      const settledPhase = live.drift.length > 0 ? "drifted" : "settled";
      return { id, props: toState(state, live.upToDate ? settledPhase : "unfinished", results) };
    });
  }

  delete(id: string, state: PoolResourceState): Promise<void> {
    return this.#step(state, async (reporter) => {
      assertReadable(state);
      const { groups, seenIn } = state;
      const request = { ...this.#request(state), owner: ownerOf(id, state), groups, seenIn };
      const outcome = await this.#pools.deletePool(request, reporter);
      requireDone(outcome);
      this.deleted.add(state.__origin.urn);
      reporter.succeeded();
    });
  }

  async #apply(
    id: string,
    inputs: RolloutInputs,
    before: PoolResults,
    previous?: PoolSpec,
  ): Promise<PoolResourceState> {
    const [login, { phase, held, journal, nodes, failure }] = await this.#step(
      inputs,
      async (reporter) =>
        [await this.#pools.logIn(this.#request(inputs)), await this.#run(id, inputs, reporter, previous)] as const,
    );
    const found = journal ? resultsOf(journal, nodes) : before;
    const state = toState(inputs, phase, { ...found, held, seenIn: scopeOf(login) });
    if (failure !== undefined) throw new PartialFailure(failure, id, state);
    return state;
  }

  /**
   * Throws only if nothing was changed. Any later failure is returned so that the pool reaches Pulumi's state, because
   * a destroy would otherwise miss the servers of a new pool.
   */
  async #run(
    id: string,
    inputs: RolloutInputs,
    reporter: ProgressReporter,
    previous: PoolSpec | undefined,
  ): Promise<RunResult> {
    const request = { ...this.#request(inputs), owner: ownerOf(id, inputs), dependents: inputs.__followers, previous };
    let outcome: Outcome;
    try {
      outcome = await this.#pools.applyPool(request, reporter);
    } catch (error) {
      if (!reporter.hasStarted) throw error;
      return { phase: "unfinished", journal: undefined, nodes: [], failure: formatPoolError(error, inputs).join("\n") };
    }
    if (outcome.kind === "refused") throw new ConfigError(outcome.fieldErrors);
    const { journal, nodes } = outcome;
    if (outcome.kind === "held") {
      const { reason, message, until } = outcome;
      reporter.notice("info", message, reason);
      reporter.succeeded("held");
      return { phase: "held", held: { reason, message, until }, journal, nodes };
    }
    if (outcome.kind !== "done") return { phase: "unfinished", journal, nodes, failure: formatProblem(outcome) };
    reporter.succeeded(outcome.underWay && "left to the agent");
    return { phase: outcome.underWay ? "unfinished" : "settled", journal, nodes };
  }

  #request(inputs: RolloutInputs): PoolRequest {
    const parsed = parsePoolInputs(inputs);
    if (!parsed) throw new Error(`Pulumi asked to act on pool ${inputs.name} while some of its inputs are unknown.`);
    return { ...parsed, ...this.#environment };
  }

  async #step<T>(inputs: RolloutInputs, work: (reporter: ProgressReporter) => Promise<T>): Promise<T> {
    const reporter = this.#reporterFor(inputs.__origin.urn, inputs.name);
    try {
      return await work(reporter);
    } catch (error) {
      throw new PoolStepFailure(error, inputs);
    } finally {
      await reporter.close();
    }
  }
}
