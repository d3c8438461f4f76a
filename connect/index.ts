/** Turns a pool's spec into connected ports, and runs it. Knows nothing of Pulumi. */
import { hostname } from "node:os";
import { connectKubernetes } from "../kubernetes/index.ts";
import { connectOpenStack } from "../openstack/index.ts";
import type { Adapters } from "./adapters.ts";
import { AgentPools } from "./agent/client/pools.ts";
import { systemClock } from "./clock.ts";
import { Connector } from "./connector.ts";
import { connectEtcd } from "./etcd.ts";
import type { Guards } from "./guard/request.ts";
import { connectHooks } from "./hooks.ts";
import type { Logins, PoolRequest, Pools } from "./request.ts";
import { startWatchdog } from "./watchdog.ts";

export { systemClock };
export type * from "./request.ts";

const identity = `${hostname()} (pid ${process.pid})`;

export const adapters: Adapters = {
  clock: systemClock,
  openStack: ({ access: { cloud, region }, env, cwd }, signal) => connectOpenStack({ cloud, region, env, cwd, signal }),
  kubernetes: ({ access: { kubeconfig, context }, env }, signal) =>
    connectKubernetes({ kubeconfig, context, env, signal, identity }),
  hooks: connectHooks,
  etcd: connectEtcd,
  // A preview never needs the engine.
  async loop(ports, options) {
    const { Runner } = await import("../rollout/runner.ts");
    return new Runner(ports, {
      ...options,
      rehearse: async (...given) => (await import("../rollout/forecast/forecast.ts")).rehearseRun(...given),
    });
  },
};

/**
 * Pools that share one loop per cluster, until `shutdown`. Requests that overlap also share their reads, and with
 * `lingerMs` so do those that follow one another that closely. A pool with `agent` goes to its cluster's agent.
 * `watchdog` is for a process that may be killed when its user only meant to interrupt it.
 */
export function connectPools({ lingerMs = 0, watchdog = false } = {}): Pools & Logins & { readonly guards: Guards } {
  const watched: Adapters = { ...adapters, watchdog: (place) => startWatchdog(place, identity) };
  const direct = new Connector(watchdog ? watched : adapters, lingerMs);
  const delegated = new AgentPools(adapters, direct);
  const poolsFor = ({ spec }: PoolRequest): Pools => (spec.agent ? delegated : direct);
  return {
    guards: direct.guards,
    logIn: direct.logIn,
    inspectPool: (request) => poolsFor(request).inspectPool(request),
    applyPool: (request, observer) => poolsFor(request).applyPool(request, observer),
    deletePool: (request, observer) => poolsFor(request).deletePool(request, observer),
    async shutdown() {
      await Promise.all([direct.shutdown(), delegated.shutdown()]);
    },
  };
}
