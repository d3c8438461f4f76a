/** The half of the provider that yields state: `create`, `update`, `read` and `delete`. */
import { randomUUID } from "node:crypto";
import { assertGone, scopeOf } from "../../src/service/connection/cloud-scope.ts";
import { requireDone, together } from "../../src/service/errors.ts";
import { ON_DELETE_VARIABLE } from "../../src/service/delete/on-delete.ts";
import type { Logins, PoolRequest, Pools, Surroundings } from "../../src/service/requests.ts";
import { ConfigError } from "../../src/lib/errors.ts";
import type { Outcome } from "../../src/engine/goal.ts";
import { type PoolSpec, tryParsePool } from "../../src/config/schema/pool.ts";
import type { RolloutInputs } from "../node-pool/contract.ts";
import { explain, Failure, PartialFailure } from "./errors.ts";
import { readInputs } from "./pool-inputs.ts";
import type { Reporter, ReporterFor } from "./reporter.ts";
import { assertReadable, NO_RESULTS, ownerOf, type Results, resultsOf, type State, toState } from "./state.ts";

export class Lifecycle {
  readonly #pools: Pools & Logins;
  readonly #surroundings: Surroundings;
  readonly #reporterFor: ReporterFor;
  /** The URNs of the pools that this command has deleted or let go. */
  readonly deleted = new Set<string>();

  constructor(pools: Pools & Logins, surroundings: Surroundings, reporterFor: ReporterFor) {
    this.#pools = pools;
    this.#surroundings = surroundings;
    this.#reporterFor = reporterFor;
  }

  /** The id is new each time: `up --replace` creates and then deletes, and the delete must not find itself the owner. */
  async create(inputs: RolloutInputs): Promise<{ id: string; outs: State }> {
    const id = randomUUID();
    return { id, outs: await this.#apply(id, inputs, NO_RESULTS) };
  }

  async update(id: string, olds: State, news: RolloutInputs): Promise<{ outs: State }> {
    return { outs: await this.#apply(id, news, olds, tryParsePool(olds.name, olds.pool).spec) };
  }

  /** A reply with no id drops the resource from the state. */
  read(id: string, state: State): Promise<{ id?: string; props?: State }> {
    return this.#step(state, async (reporter) => {
      assertReadable(state);
      const request = this.#request(state);
      const [live, login] = await together([this.#pools.inspectPool(request), this.#pools.logIn(request)]);
      if (!live) {
        const wayOut = `remove the pool from the program, and run "pulumi up" with ${ON_DELETE_VARIABLE} set to retain`;
        assertGone(login, { missing: `cluster ${state.clusterId ?? ""}`, seenIn: state.seenIn, wayOut });
        reporter.notice("warning", `Cluster ${state.clusterId ?? ""} is gone, and pool ${state.name} with it.`);
        return {};
      }
      const { journal, news = [] } = live;
      for (const text of news) reporter.notice("warning", text);
      if (journal?.owner.id !== id) return { id, props: toState(state, "drifted", state) };
      const results = { ...resultsOf(journal, live.nodes), seenIn: scopeOf(login) };
      for (const drift of live.drift) reporter.notice("warning", `${drift} The next "pulumi up" repairs this.`);
      const settledPhase = live.drift.length > 0 ? "drifted" : "settled";
      return { id, props: toState(state, live.upToDate ? settledPhase : "unfinished", results) };
    });
  }

  delete(id: string, state: State): Promise<void> {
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

  async #apply(id: string, inputs: RolloutInputs, before: Results, previous?: PoolSpec): Promise<State> {
    const [login, outcome] = await this.#step(
      inputs,
      async (reporter) =>
        [await this.#pools.logIn(this.#request(inputs)), await this.#run(id, inputs, reporter, previous)] as const,
    );
    const found = outcome.journal ? resultsOf(outcome.journal, outcome.nodes) : before;
    const results = { ...found, seenIn: scopeOf(login) };
    if (outcome.kind === "done") return toState(inputs, outcome.underWay ? "unfinished" : "settled", results);
    throw new PartialFailure(outcome.message, id, toState(inputs, "unfinished", results));
  }

  /** Throws only if nothing was changed. Else the failure must reach the state, or `destroy` would miss a new pool. */
  async #run(
    id: string,
    inputs: RolloutInputs,
    reporter: Reporter,
    previous: PoolSpec | undefined,
  ): Promise<Exclude<Outcome, { kind: "refused" }>> {
    const request = { ...this.#request(inputs), owner: ownerOf(id, inputs), followers: inputs.__followers, previous };
    const outcome = await this.#pools.applyPool(request, reporter).catch((error: unknown): Outcome => {
      if (!reporter.hasStarted) throw error;
      return { kind: "stopped", message: explain(error, inputs).join("\n"), journal: undefined, nodes: [] };
    });
    if (outcome.kind === "refused") throw new ConfigError(outcome.faults);
    if (outcome.kind === "done") reporter.succeeded(outcome.underWay && "left to the agent");
    return outcome;
  }

  #request(inputs: RolloutInputs): PoolRequest {
    const wish = readInputs(inputs);
    if (!wish) throw new Error(`Pulumi asked to act on pool ${inputs.name} while some of its inputs are unknown.`);
    return { ...wish, ...this.#surroundings };
  }

  async #step<T>(inputs: RolloutInputs, work: (reporter: Reporter) => Promise<T>): Promise<T> {
    const reporter = this.#reporterFor(inputs.__origin.urn, inputs.name);
    try {
      return await work(reporter);
    } catch (error) {
      throw new Failure(error, inputs);
    } finally {
      await reporter.close();
    }
  }
}
