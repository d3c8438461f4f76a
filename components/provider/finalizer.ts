/** The dynamic provider of a pool's finalizer. It changes nothing: its delete fails while servers would be forgotten. */
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import {
  type Adapters,
  assertDeleted,
  type CloudScope,
  type ClusterReader,
  groupsWithServers,
  ON_DELETE_VARIABLE,
  type ProcessEnvironment,
  scopeOf,
  withClusterReader,
} from "../../src/service/index.ts";
import { parseAccess } from "../../src/config/cluster-access.ts";
import { formatList } from "../../src/lib/text.ts";
import { ConfigError, RolloutError } from "../../src/lib/errors.ts";
import type { FinalizerInputs } from "../node-pool/contract.ts";
import { PoolStepFailure } from "./errors.ts";
import { withoutUndefined } from "./state.ts";

/** Pulumi stores this, so later releases must be able to read it. */
interface FinalizerState extends FinalizerInputs {
  /** This is absent if the config or the credentials were invalid, in which case the rollout could not start either. */
  readonly seenIn?: CloudScope | undefined;
  /** These drivers may have servers of the pool, since a killed update may have used another than the present one. */
  readonly usedDrivers?: readonly string[] | undefined;
}

/** A state that names no drivers was written when there were only these. */
const FIRST_DRIVERS = ["magnum", "nova"];

const comparableInputs = ({ access, __origin }: FinalizerInputs): unknown => withoutUndefined({ access, __origin });

export class FinalizerProvider {
  readonly #adapters: Adapters;
  readonly #environment: ProcessEnvironment;
  readonly #isAccountedFor: (inputs: FinalizerInputs) => boolean;

  /**
   * `isAccountedFor` tells whether this command has deleted the pool's rollout, which Pulumi does first if the state
   * has it, or has found the pool with another resource.
   */
  constructor(
    adapters: Adapters,
    environment: ProcessEnvironment,
    isAccountedFor: (inputs: FinalizerInputs) => boolean,
  ) {
    this.#adapters = adapters;
    this.#environment = environment;
    this.#isAccountedFor = isAccountedFor;
  }

  diff(_id: string, olds: FinalizerState, news: FinalizerInputs): { changes: boolean } {
    const hasNewDriver = olds.driver !== undefined && olds.driver !== news.driver;
    return {
      changes: !olds.seenIn || hasNewDriver || !isDeepStrictEqual(comparableInputs(olds), comparableInputs(news)),
    };
  }

  async create(inputs: FinalizerInputs): Promise<{ id: string; outs: FinalizerState }> {
    return { id: randomUUID(), outs: await this.#record(inputs, []) };
  }

  async update(_id: string, olds: FinalizerState, news: FinalizerInputs): Promise<{ outs: FinalizerState }> {
    return { outs: await this.#record(news, olds.usedDrivers ?? FIRST_DRIVERS) };
  }

  async delete(_id: string, state: FinalizerState): Promise<void> {
    const { name, driver, seenIn } = state;
    const isRetained = this.#environment.env[ON_DELETE_VARIABLE]?.trim() === "retain";
    if (!seenIn || isRetained || this.#isAccountedFor(state)) return;
    const remedy = `set ${ON_DELETE_VARIABLE} to retain`;
    try {
      await this.#withReader(state, async (reader, cluster) => {
        const groups = await groupsWithServers(reader, state.usedDrivers ?? FIRST_DRIVERS, cluster, name);
        const message =
          `has servers in ${formatList(groups)} that are not in the state, as after a first update that was killed. ` +
          `Run "pulumi up" with the pool declared, and then delete it. To leave the servers running, ${remedy}.`;
        if (groups.length > 0) throw new ConfigError([{ path: "", reason: "DeletionBlocked", message }]);
        assertDeleted(await reader.login(driver), { missing: `server of pool ${name}`, seenIn, remedy });
      });
    } catch (error) {
      throw new PoolStepFailure(error, state);
    }
  }

  async #record(inputs: FinalizerInputs, usedBefore: readonly string[]): Promise<FinalizerState> {
    const { driver } = inputs;
    try {
      return withoutUndefined({
        ...inputs,
        seenIn: scopeOf(await this.#withReader(inputs, (reader) => reader.login(driver))),
        usedDrivers: driver === undefined ? undefined : [...new Set([...usedBefore, driver])],
      });
    } catch (error) {
      if (!(error instanceof RolloutError) || error.transient) throw new PoolStepFailure(error, inputs);
      // The rollout's check comes next, and reports this error together with any others.
      return withoutUndefined({ ...inputs, usedDrivers: usedBefore });
    }
  }

  #withReader<T>(inputs: FinalizerInputs, work: (reader: ClusterReader, cluster: string) => Promise<T>): Promise<T> {
    const { access, fieldErrors } = parseAccess(inputs.access);
    if (fieldErrors.length > 0) throw new ConfigError(fieldErrors);
    const connectionConfig = { access, ...this.#environment };
    return withClusterReader(this.#adapters, connectionConfig, new AbortController().signal, (reader) =>
      work(reader, access.cluster),
    );
  }
}
