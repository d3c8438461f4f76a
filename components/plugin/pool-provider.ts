/** The plugin's NodePool. It runs the dynamic provider's code, and makes up for what a component would tell that code. */
import { randomUUID } from "node:crypto";
import type { Properties } from "../../src/config/plugin-properties.ts";
import type { Clock } from "../../src/engine/ports.ts";
import { ConfigError, RolloutError } from "../../src/lib/errors.ts";
import type { LoginApi, PoolApi, ProcessEnvironment } from "../../src/service/index.ts";
import type { RolloutInputs } from "../node-pool/contract.ts";
import { PoolChecker } from "../provider/checker.ts";
import { formatPoolError, PoolStepFailure, StepFailure } from "../provider/errors.ts";
import { PoolLifecycle } from "../provider/lifecycle.ts";
import type { UpdatePreflight } from "../provider/preflight.ts";
import type { CheckFindings, Previews } from "../provider/preview.ts";
import type { ReporterFactory } from "../provider/reporter.ts";
import { NO_RESULTS, type PoolResourceState, toState } from "../provider/state.ts";
import { importedArguments, type ProposalFinder } from "./import.ts";
import { PeerBatches } from "./peers.ts";
import {
  identityErrors,
  inputPropertiesOf,
  outputPropertiesOf,
  previewPropertiesOf,
  rolloutInputsOf,
  stateOf,
} from "./properties.ts";

export interface PluginServices {
  readonly pools: PoolApi & LoginApi;
  readonly environment: ProcessEnvironment;
  readonly previews: Previews;
  readonly preflight: UpdatePreflight;
  readonly reporterFor: ReporterFactory;
  readonly findProposals: ProposalFinder;
  readonly clock: Clock;
}

/** A resource as Pulumi's state has it. */
export interface StoredResource {
  readonly urn: string;
  readonly id: string;
  readonly inputs: Properties;
  readonly outputs: Properties;
}

export interface ReadResult {
  readonly id: string;
  readonly outputs: Properties;
  /** A refresh has none, so that Pulumi keeps the stored inputs with their secrets marked as they are. */
  readonly inputs?: Properties;
}

const isEmpty = (properties: Properties): boolean => Object.keys(properties).length === 0;
const storedState = ({ urn, outputs, inputs }: StoredResource): PoolResourceState => stateOf(urn, outputs, inputs);

export class PoolProvider {
  readonly #services: PluginServices;
  readonly #checker: PoolChecker;
  readonly #lifecycle: PoolLifecycle;
  readonly #batches: PeerBatches;
  /** What each pool's check found, by URN. Its plan has to wait until its peers are known. */
  readonly #findings = new Map<string, CheckFindings>();

  /**
   * With --continue-on-error, Pulumi deletes resources after a failure too. One of those may be a pool that the failed
   * resource was to take over, or whose pods it was to take.
   */
  #hasFailed = false;

  constructor(services: PluginServices) {
    const { pools, environment, preflight, reporterFor, clock } = services;
    const deferred: Previews = {
      register: ({ __origin }, findings) => Promise.resolve(void this.#findings.set(__origin.urn, findings)),
      show: () => Promise.resolve(),
    };
    this.#services = services;
    this.#checker = new PoolChecker(pools, environment, deferred, preflight);
    this.#lifecycle = new PoolLifecycle(pools, environment, reporterFor);
    this.#batches = new PeerBatches(clock);
  }

  /** Pulumi does not tell a check whether it is part of a preview. So each is, and an update repeats it in `#admit`. */
  check(urn: string, olds: Properties, news: Properties): Promise<{ inputs: Properties; failures: string[] }> {
    return this.#batches.during(async () => {
      const given = rolloutInputsOf(urn, news);
      const errors = identityErrors(news);
      if (errors.length > 0) return { inputs: news, failures: formatPoolError(new ConfigError(errors), given) };
      const before = isEmpty(olds) ? {} : rolloutInputsOf(urn, olds);
      const { inputs, failures } = await this.#checker.check(before, { ...given, __preview: [] });
      if (failures.length === 0) this.#batches.add(inputs);
      // An update knows every input, so there this means that the cluster was out of reach.
      this.#hasFailed ||= !this.#findings.get(urn)?.live;
      return { inputs: inputPropertiesOf(inputs), failures: failures.map(({ reason }) => reason) };
    });
  }

  /** Resolves to whether the pool needs an update. */
  diff(stored: StoredResource, news: Properties): Promise<boolean> {
    return this.#batches.during(async () => {
      const inputs = rolloutInputsOf(stored.urn, news);
      const { changes } = await this.#checker.diff(stored.id, storedState(stored), inputs);
      const findings = this.#findings.get(stored.urn);
      // Pulumi makes no further call for a pool that stays as it is, and there may be news of its image or its nodes.
      const alone = [{ name: inputs.name, dependsOn: [] }];
      if (!changes && findings) await this.#services.previews.register(inputs, { ...findings, peers: alone });
      return changes;
    });
  }

  /** Shows the plan of a create or an update, and resolves to the outputs as far as they are known. */
  async preview(urn: string, news: Properties): Promise<Properties> {
    const { previews } = this.#services;
    const inputs = rolloutInputsOf(urn, news);
    const peers = await this.#batches.upToAndWith(inputs);
    await previews.register(inputs, { olds: {}, live: undefined, ...this.#findings.get(urn), peers });
    await previews.show(urn);
    return previewPropertiesOf(inputs);
  }

  async create(urn: string, news: Properties): Promise<{ id: string; outputs: Properties }> {
    const admitted = this.#admit(rolloutInputsOf(urn, news), {});
    const { id, outs } = await this.#notingFailure(admitted.then((inputs) => this.#lifecycle.create(inputs)));
    return { id, outputs: outputPropertiesOf(outs) };
  }

  async update(stored: StoredResource, news: Properties): Promise<Properties> {
    const state = storedState(stored);
    const admitted = this.#admit(rolloutInputsOf(stored.urn, news), state);
    const updating = admitted.then((inputs) => this.#lifecycle.update(stored.id, state, inputs));
    return outputPropertiesOf((await this.#notingFailure(updating)).outs);
  }

  /** Refreshes a pool, or imports one of which the state has only the id. Resolves to undefined if it is gone. */
  async read(stored: StoredResource): Promise<ReadResult | undefined> {
    if (isEmpty(stored.outputs) && isEmpty(stored.inputs)) return this.#import(stored);
    const { id, props } = await this.#lifecycle.read(stored.id, storedState(stored));
    return id === undefined || !props ? undefined : { id, outputs: outputPropertiesOf(props) };
  }

  async delete(stored: StoredResource): Promise<void> {
    const state = storedState(stored);
    if (this.#hasFailed) {
      const message = "It is not deleted, because another pool of this update has failed.";
      throw new PoolStepFailure(new RolloutError("DeletionBlocked", message, { next: "rerun" }), state);
    }
    await this.#lifecycle.delete(stored.id, state);
  }

  #notingFailure<T>(step: Promise<T>): Promise<T> {
    step.catch(() => (this.#hasFailed = true));
    return step;
  }

  /**
   * Checks a pool as an update does: a cloud that is out of reach is an error, and so is a blocker of any pool that
   * starts with this one. The image stays the one that the first check resolved, which is what the policies have seen.
   */
  async #admit(news: RolloutInputs, olds: Partial<RolloutInputs>): Promise<RolloutInputs> {
    const __peers = await this.#batches.startingWith(news);
    const pinned = { ...olds, pool: news.pool, targetImageId: news.targetImageId };
    const { inputs, failures } = await this.#checker.check(pinned, { ...news, __peers });
    if (failures.length > 0)
      throw new StepFailure(failures.map(({ reason }) => reason).join("\n"), `Pool ${news.name}`);
    if (this.#findings.get(news.__origin.urn)?.live) return inputs;
    const message = "Its cloud or cluster was out of reach when it was checked, so no policy has seen its image's id.";
    throw new PoolStepFailure(new RolloutError("PlanIncomplete", message, { next: "rerun" }), news);
  }

  /** The id is an owner's, so it is new. A pool with no journal counts as drifted, which makes the next update run. */
  async #import({ urn, id }: StoredResource): Promise<ReadResult> {
    const given = await importedArguments(id, this.#services.findProposals).catch((error: unknown) => {
      throw new PoolStepFailure(error, rolloutInputsOf(urn, {}));
    });
    const inputs = rolloutInputsOf(urn, given);
    const outputs = outputPropertiesOf(toState(inputs, "drifted", NO_RESULTS));
    return { id: randomUUID(), inputs: inputPropertiesOf(inputs), outputs };
  }
}
