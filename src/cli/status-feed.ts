/** Reads one cluster's status again and again, with the time that its rollouts have left. */
import type { ClusterPlan } from "../engine/forecast/plan.ts";
import { isTransient, RolloutError } from "../lib/errors.ts";
import { type ClusterStatus, openStatusSource, type StatusSource } from "../service/index.ts";
import type { ConfigSource } from "./config-source.ts";
import type { CommandContext } from "./context.ts";
import { formatError, formatProblem } from "./errors.ts";
import { TimeEstimator } from "./time-estimator.ts";

export class StatusFeed {
  readonly #source: ConfigSource;
  readonly #context: CommandContext;
  readonly #timeLeft: TimeEstimator;
  #reader: StatusSource | undefined;
  #last: ClusterStatus | undefined;

  constructor(source: ConfigSource, context: CommandContext) {
    this.#source = source;
    this.#context = context;
    const forecast = async (): Promise<ClusterPlan> => (await import("./commands/plan.ts")).forecast(source, context);
    this.#timeLeft = new TimeEstimator(source.hasConfig && !source.viaAgent ? forecast : undefined, Date.now);
  }

  /** A watch does not wait for the forecast, and shows the last status through an outage. */
  async read(isWatching: boolean): Promise<ClusterStatus> {
    const { env, cwd, signal } = this.#context;
    const { access, viaAgent, name } = this.#source;
    try {
      this.#reader ??= await openStatusSource({ access, env, cwd, viaAgent }, signal);
      const now = await this.#reader.read();
      const forecasting = this.#timeLeft.refresh(now);
      if (!isWatching) await forecasting;
      return (this.#last = { ...this.#timeLeft.addTo(now), ...(this.#source.isInFleet && { cluster: name }) });
    } catch (error) {
      signal.throwIfAborted();
      if (!this.#last || !isTransient(error)) throw error;
      return { ...this.#last, gaps: [`All of this is out of date: ${formatProblem(error, "status")}`] };
    }
  }

  /** One cluster that cannot be read must not hide the rest of its fleet. */
  async readOrExplain(isWatching: boolean): Promise<ClusterStatus | UnreadableCluster> {
    try {
      return await this.read(isWatching);
    } catch (error) {
      if (!(error instanceof RolloutError)) throw error;
      return { cluster: this.#source.name, error: formatError(error, "status") };
    }
  }

  async close(): Promise<void> {
    await this.#reader?.close();
  }
}

export interface UnreadableCluster {
  readonly cluster: string;
  readonly error: string;
}
