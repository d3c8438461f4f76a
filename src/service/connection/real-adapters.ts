/** The adapters that reach a real cluster and cloud. */
import { hostname } from "node:os";
import { drivers } from "../../drivers/index.ts";
import { systemClock } from "../../lib/system-clock.ts";
import type { Adapters } from "./adapters.ts";
import { connectEtcd } from "./etcd.ts";
import { connectHooks } from "./hooks.ts";
import { openKubernetes } from "./kubernetes.ts";

/** The lock names its holder in this way. */
export const identity = `${hostname()} (pid ${process.pid})`;

export const adapters: Adapters = {
  clock: systemClock,
  drivers,
  openClient: (factory, connectionConfig, signal) => factory(connectionConfig, signal),
  kubernetes: ({ access: { kubeconfig, context }, env }, signal) =>
    openKubernetes({ kubeconfig, context, env, signal, identity }),
  hooks: connectHooks,
  etcd: connectEtcd,
  // The engine is loaded on first use, because a preview never needs it.
  async loop(ports, options) {
    const { Runner } = await import("../../engine/runner.ts");
    return new Runner(ports, {
      ...options,
      simulate: async (...given) => (await import("../../engine/forecast/forecast.ts")).simulateRun(...given),
    });
  },
};
