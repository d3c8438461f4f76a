import type { PoolStatus, ClusterStatus } from "../service/status/cluster-status.ts";
import type { ClusterPlan } from "../engine/forecast/plan.ts";
import { formatError } from "./errors.ts";

/** A forecast lists every pod, so it is made seldom, and counted down in between. */
const REFRESH_MS = 60_000;

interface Estimate {
  /** The rollouts that it was made for. */
  readonly about: string;
  readonly at: number;
  readonly plan?: ClusterPlan;
  readonly trouble?: string;
}

const rolloutsKeyOf = ({ pools }: ClusterStatus): string =>
  pools.flatMap(({ operation, state }) => (operation === undefined ? [] : `${operation} ${state}`)).join();

/** A config that has been edited since the run began forecasts another rollout. */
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
    const [about, at] = [rolloutsKeyOf(status), this.#now()];
    const isFresh = this.#estimate?.about === about && at - this.#estimate.at < REFRESH_MS;
    if (!this.#forecast || about === "" || isFresh || this.#isBusy) return;
    this.#isBusy = true;
    this.#estimate = await this.#forecast().then(
      (plan) => ({ about, at, plan }),
      (error: unknown) => ({ about, at, trouble: formatError(error, "status") }),
    );
    this.#isBusy = false;
  }

  addTo(status: ClusterStatus): ClusterStatus {
    if (this.#estimate?.about !== rolloutsKeyOf(status)) return status;
    const { at, plan, trouble } = this.#estimate;
    const pools = status.pools.map((pool) => {
      const seconds = secondsFor(pool, plan);
      const passed = pool.state === "running" ? (this.#now() - at) / 1000 : 0;
      return { ...pool, secondsLeft: seconds === undefined ? undefined : Math.max(0, Math.round(seconds - passed)) };
    });
    return {
      ...status,
      pools,
      gaps: [...status.gaps, ...(trouble === undefined ? [] : [`The time left: ${trouble}`])],
    };
  }
}
