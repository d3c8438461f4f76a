import { collectDefaultMetrics, Counter, Gauge, Registry } from "prom-client";
import type { Progress } from "../../engine/goal.ts";
import type { ClusterApiState } from "../cluster-api/watcher.ts";
import type { HeatState } from "../heat/request.ts";
import type { AgentResult } from "../../clients/mailbox/messages.ts";

const OUTCOMES = ["done", "refused", "rolledBack", "stopped"] as const;
const HEAT_STATES = ["stacks", "paused", "draining", "away"] as const;
const MACHINE_STATES = ["hooked", "held", "draining", "blocked"] as const;

export interface PoolMetrics {
  readonly pool: string;
  readonly isUnderWay: boolean;
  readonly hasFailed: boolean;
  readonly progress: Progress | undefined;
}

export class Metrics {
  readonly registry = new Registry();
  readonly #active = this.#gauge("agent_active", "1 on the replica that holds the agent's Lease.", []);
  readonly #failing = this.#gauge("agent_trouble", "1 while this part of the agent's work is failing.", ["part"]);
  readonly #underWay = this.#gauge("pool_under_way", "1 while the agent has an unfinished request.", ["pool"]);
  readonly #failed = this.#gauge("pool_failed", "1 if the pool's last rollout failed.", ["pool"]);
  readonly #phase = this.#gauge("pool_phase", "1 for the phase of a running rollout.", ["pool", "phase"]);
  readonly #rollingBack = this.#gauge("pool_rolling_back", "1 during a rollback.", ["pool"]);
  readonly #nodes = this.#gauge("pool_nodes", "Nodes of a running rollout.", ["pool", "state"]);
  readonly #podsLeft = this.#gauge("pool_pods_left", "Pods that have yet to leave old nodes.", ["pool"]);
  readonly #heat = this.#gauge("heat_resources", "What the Heat watcher has in hand.", ["state"]);
  readonly #heatTimeout = this.#gauge("heat_timeout_seconds", "Until a paused stack times out.", []);
  readonly #machines = this.#gauge("cluster_api_machines", "Machines that have the pre-drain hook.", ["state"]);
  readonly #rollouts = this.#counter("rollouts_total", "Requests that this replica has ended.", ["pool", "outcome"]);
  readonly #hooks = this.#counter("heat_hooks_cleared_total", "Hooks that this replica has cleared.", []);
  #hooksSeen = 0;

  constructor(release: string, pools: readonly string[]) {
    collectDefaultMetrics({ register: this.registry });
    this.#gauge("agent_info", "The agent's release.", ["release"]).set({ release }, 1);
    // Prometheus shows no increase for a series that first appears at 1, so each one starts at 0.
    for (const pool of pools) for (const outcome of OUTCOMES) this.#rollouts.inc({ pool, outcome }, 0);
    this.setActive(false);
  }

  /** A standby says nothing of pools, stacks or Machines. */
  setActive(isActive: boolean): void {
    this.#active.set(Number(isActive));
    this.recordPools([]);
    for (const gauge of [this.#failing, this.#heat, this.#machines]) gauge.reset();
    this.#heatTimeout.set(Infinity);
  }

  setFailing(part: "kubernetes" | "openstack" | "requests" | "heat" | "clusterApi", isFailing: boolean): void {
    this.#failing.set({ part }, Number(isFailing));
  }

  recordPools(pools: readonly PoolMetrics[]): void {
    const all = [this.#underWay, this.#failed, this.#phase, this.#rollingBack, this.#nodes, this.#podsLeft];
    for (const gauge of all) gauge.reset();
    for (const { pool, isUnderWay, hasFailed, progress } of pools) {
      this.#underWay.set({ pool }, Number(isUnderWay));
      this.#failed.set({ pool }, Number(hasFailed));
      if (!progress) continue;
      const { phase, rollingBack, newNodes, oldNodes, podsLeft } = progress;
      this.#phase.set({ pool, phase }, 1);
      this.#rollingBack.set({ pool }, Number(rollingBack));
      this.#podsLeft.set({ pool }, podsLeft);
      const { drained, removed } = oldNodes;
      const counts = { new: newNodes.total, proven: newNodes.proven, old: oldNodes.total, drained, removed };
      for (const [state, count] of Object.entries(counts)) this.#nodes.set({ pool, state }, count);
    }
  }

  recordResult(pool: string, { kind }: AgentResult): void {
    this.#rollouts.inc({ pool, outcome: kind });
  }

  recordHeatState(state: HeatState): void {
    for (const label of HEAT_STATES) this.#heat.set({ state: label }, state[label]);
    this.#heatTimeout.set(state.secondsToTimeout ?? Infinity);
    // A watcher that was restarted counts from zero.
    this.#hooks.inc(state.hooksCleared - (state.hooksCleared >= this.#hooksSeen ? this.#hooksSeen : 0));
    this.#hooksSeen = state.hooksCleared;
    this.setFailing("heat", state.error !== undefined);
  }

  recordMachines(state: ClusterApiState): void {
    for (const label of MACHINE_STATES) this.#machines.set({ state: label }, state[label]);
    this.setFailing("clusterApi", state.error !== undefined);
  }

  #gauge<Label extends string>(name: string, help: string, labelNames: readonly Label[]): Gauge<Label> {
    return new Gauge({ name: `node_rollout_${name}`, help, labelNames, registers: [this.registry] });
  }

  #counter<Label extends string>(name: string, help: string, labelNames: readonly Label[]): Counter<Label> {
    return new Counter({ name: `node_rollout_${name}`, help, labelNames, registers: [this.registry] });
  }
}
