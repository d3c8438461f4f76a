/** Shows a forecast as a warning. As an attribute it would have to be the same when Terraform plans again to apply. */
import { setTimeout as delay } from "node:timers/promises";
import type { PoolSpec } from "../config/schema/pool.ts";
import { messageOf } from "../lib/errors.ts";
import { notesText, poolText } from "../reports/plan/text.ts";
import { type ClusterPlan, ON_DELETE_VARIABLE, type PlanRequest, type PoolRequest } from "../service/index.ts";
import { warning } from "./diagnostics.ts";
import type { Diagnostic } from "./protocol.ts";

/** Terraform plans independent resources side by side, and those of one cluster share the read that precedes this. */
const GATHER_MS = 250;

export const incompletePlan = (pool: string, message: string): Diagnostic =>
  warning(`Pool ${pool} has no forecast`, { reason: "PlanIncomplete", message });

export class Forecaster {
  readonly #planPools: (request: PlanRequest) => Promise<ClusterPlan>;
  readonly #gathering = new Map<string, { specs: PoolSpec[]; plan: Promise<ClusterPlan> }>();

  constructor(planPools: (request: PlanRequest) => Promise<ClusterPlan>) {
    this.#planPools = planPools;
  }

  /** Pools that are planned at the same time are forecast together, as they would share room, budgets and quota. */
  change({ access, clusterId, spec, env, cwd }: PoolRequest, signal: AbortSignal): Promise<Diagnostic[]> {
    const key = JSON.stringify([access, clusterId]);
    const specs = this.#gathering.get(key)?.specs ?? [];
    const start = async (): Promise<ClusterPlan> => {
      await delay(GATHER_MS);
      this.#gathering.delete(key);
      return this.#planPools({ access, clusterId, specs, env, cwd, signal });
    };
    return this.#show(spec, () => {
      const plan = this.#gathering.get(key)?.plan ?? start();
      specs.push(spec);
      this.#gathering.set(key, { specs, plan });
      return plan;
    });
  }

  removal({ access, clusterId, spec, env, cwd }: PoolRequest, signal: AbortSignal): Promise<Diagnostic[]> {
    const withOnDelete = { ...env, [ON_DELETE_VARIABLE]: env[ON_DELETE_VARIABLE] || spec.onDelete };
    const request = { access, clusterId, specs: [], deployed: [spec.name], env: withOnDelete, cwd, signal };
    return this.#show(spec, () => this.#planPools(request));
  }

  /** A forecast never fails a plan, because another resource of the same apply may lift a blocker. */
  async #show({ name, agent }: PoolSpec, forecast: () => Promise<ClusterPlan>): Promise<Diagnostic[]> {
    if (agent) return [incompletePlan(name, "The agent checks budgets, room and quota before it changes anything.")];
    try {
      const plan = await forecast();
      const pool = plan.pools.find((other) => other.name === name);
      if (pool?.action === "none" && pool.warnings.length === 0) return [];
      const summary = pool?.verdict === "blocked" ? `Pool ${name} is blocked` : `Forecast for pool ${name}`;
      const message = [...(pool ? [poolText(pool)] : []), ...notesText(plan)].join("\n");
      return message ? [warning(summary, { message })] : [];
    } catch (error) {
      return [incompletePlan(name, messageOf(error))];
    }
  }
}
