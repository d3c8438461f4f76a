import { createHookRunner } from "../../hooks/index.ts";
import { createBackendPort } from "../../clients/kubernetes/load-balancer-backends.ts";
import { createJobPort } from "../../clients/kubernetes/jobs/job-port.ts";
import { RolloutError } from "../../lib/errors.ts";
import type { HookServices } from "../../hooks/ports.ts";
import type { Adapters, LazyConnections } from "./adapters.ts";

const servicesOf = (connections: LazyConnections): HookServices => ({
  async balancers(pool) {
    const balancers = await (await connections.driverOf(pool))?.loadBalancers?.();
    if (balancers) return balancers;
    throw new RolloutError(
      "UnsupportedByDriver",
      `The driver of pool ${pool} has no load balancers for a hook to change.`,
    );
  },
  backends: async () => createBackendPort((await connections.kubernetes()).api),
  jobs: async () => createJobPort((await connections.kubernetes()).api),
});

export const connectHooks: Adapters["hooks"] = ({ env, cwd }, signal, connections) =>
  createHookRunner({ env, cwd, signal, services: servicesOf(connections) });
