/** Turns a pool's spec into connected ports, and runs it. Knows nothing of Pulumi. */
import { hostname } from "node:os";
import { drivers } from "../drivers/index.ts";
import { openKubernetes } from "./connection/kubernetes.ts";
import type { Adapters } from "./connection/adapters.ts";
import { AgentPools } from "../agent/client/pools.ts";
import { systemClock } from "../lib/system-clock.ts";
import { PoolService } from "./pool-service.ts";
import { connectEtcd } from "./connection/etcd.ts";
import type { GuardApi } from "./drain/requests.ts";
import { connectHooks } from "./connection/hooks.ts";
import type { LoginApi, PoolRequest, PoolApi } from "./requests.ts";
import { startWatchdog } from "./runs/watchdog.ts";

export { systemClock };
export type * from "./requests.ts";

const identity = `${hostname()} (pid ${process.pid})`;

export const adapters: Adapters = {
  clock: systemClock,
  drivers,
  openClient: (factory, connectionConfig, signal) => factory(connectionConfig, signal),
  kubernetes: ({ access: { kubeconfig, context }, env }, signal) =>
    openKubernetes({ kubeconfig, context, env, signal, identity }),
  hooks: connectHooks,
  etcd: connectEtcd,
  // A preview never needs the engine.
  async loop(ports, options) {
    const { Runner } = await import("../engine/runner.ts");
    return new Runner(ports, {
      ...options,
      simulate: async (...given) => (await import("../engine/forecast/forecast.ts")).simulateRun(...given),
    });
  },
};

/**
 * Pools that share one loop per cluster, until `shutdown`. Requests that overlap also share their reads, and with
 * `lingerMs` so do those that follow one another that closely. A pool with `agent` goes to its cluster's agent.
 * `watchdog` is for a process that may be killed when its user only meant to interrupt it.
 */
export function connectPools({ lingerMs = 0, watchdog = false } = {}): PoolApi &
  LoginApi & { readonly guards: GuardApi } {
  const withWatchdog: Adapters = {
    ...adapters,
    watchdog: (connectionConfig) => startWatchdog(connectionConfig, identity),
  };
  const direct = new PoolService(watchdog ? withWatchdog : adapters, lingerMs);
  const delegated = new AgentPools(adapters, direct);
  const poolsFor = ({ spec }: PoolRequest): PoolApi => (spec.agent ? delegated : direct);
  return {
    guards: direct.guards,
    logIn: direct.logIn,
    inspectPool: (request) => poolsFor(request).inspectPool(request),
    applyPool: (request, observer, signal) => poolsFor(request).applyPool(request, observer, signal),
    deletePool: (request, observer, signal) => poolsFor(request).deletePool(request, observer, signal),
    async shutdown() {
      await Promise.all([direct.shutdown(), delegated.shutdown()]);
    },
  };
}
