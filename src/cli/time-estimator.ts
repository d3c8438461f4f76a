import type { ClusterStatus, PoolStatus } from "../service/index.ts";
import type { ClusterPlan } from "../engine/forecast/plan.ts";
import { formatError } from "./errors.ts";

/** A forecast lists every pod, so it is repeated only this often, and its estimate is counted down in between. */
const REFRESH_MS = 60_000;

interface Estimate {
  /** Identifies the rollouts that the estimate was made for. */
  readonly rolloutsKey: string;
  readonly at: number;
  readonly plan?: ClusterPlan;
  readonly failure?: string;
}

const rolloutsKeyOf = ({ pools }: ClusterStatus): string =>
  pools.flatMap(({ operation, state }) => (operation === undefined ? [] : `${operation} ${state}`)).join();

/**
 * The estimate is used only if the forecast continues this rollout. After an edit to the config, it may describe
 * another.
 */
function secondsFor(pool: PoolStatus, plan: ClusterPlan | undefined): number | undefined {
  const forecast = plan?.pools.find(({ name }) => name === pool.name);
  if (!forecast || pool.state === "settled") return undefined;
  const isSame = forecast.action === "rollBack" ? pool.rollingBack : forecast.action === "resume";
  return isSame ? (forecast.estimatedSeconds ?? undefined) : undefined;
}

/** Adds the forecast's estimates to a status. */
export class TimeEstimator {
  readonly #forecast: (() => Promise<ClusterPlan>) | undefined;
  readonly #now: () => number;
  #estimate: Estimate | undefined;
  #isBusy = false;

  constructor(forecast: (() => Promise<ClusterPlan>) | undefined, now: () => number) {
    this.#forecast = forecast;
    this.#now = now;
  }

  /** Forecasts again if that is due. Never rejects. */
  async refresh(status: ClusterStatus): Promise<void> {
    const [rolloutsKey, at] = [rolloutsKeyOf(status), this.#now()];
    const isFresh = this.#estimate?.rolloutsKey === rolloutsKey && at - this.#estimate.at < REFRESH_MS;
    if (!this.#forecast || rolloutsKey === "" || isFresh || this.#isBusy) return;
    this.#isBusy = true;
    this.#estimate = await this.#forecast().then(
      (plan) => ({ rolloutsKey, at, plan }),
      (error: unknown) => ({ rolloutsKey, at, failure: formatError(error, "status") }),
    );
    this.#isBusy = false;
  }

  addTo(status: ClusterStatus): ClusterStatus {
    if (this.#estimate?.rolloutsKey !== rolloutsKeyOf(status)) return status;
    const { at, plan, failure } = this.#estimate;
    const pools = status.pools.map((pool) => {
      const seconds = secondsFor(pool, plan);
      const passed = pool.state === "running" ? (this.#now() - at) / 1000 : 0;
      return { ...pool, secondsLeft: seconds === undefined ? undefined : Math.max(0, Math.round(seconds - passed)) };
    });
    return {
      ...status,
      pools,
      gaps: [...status.gaps, ...(failure === undefined ? [] : [`The time left: ${failure}`])],
    };
  }
}
