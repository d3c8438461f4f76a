import { RolloutError } from "../../lib/errors.ts";
import type { PoolDriver } from "../ports.ts";
import { asMember, type Cloud } from "./cloud.ts";
import type { Servers } from "./servers.ts";
import type { PortCalls } from "./port-calls.ts";
import type { SimulationEnv } from "./store.ts";

interface DriverPortEnv extends SimulationEnv {
  readonly calls: PortCalls;
  readonly cloud: Cloud;
  readonly servers: Servers;
}

export function driverPort(env: DriverPortEnv, signal: AbortSignal): PoolDriver {
  const { cloud, servers } = env;
  const call = <Result>(method: keyof PoolDriver, subject: string, effect: () => Result): Promise<Result> =>
    env.calls.make({ kind: `driver.${method}`, subject, signal, latencyMs: env.timing.cloudCallMs }, effect);
  return {
    observe: (nodes) => call("observe", "", () => cloud.observe(nodes)),
    create: (request) => call("create", request.name, () => cloud.create(request)),
    grow: ({ name }, size) => call("grow", name, () => cloud.grow(name, size)),
    remove: (group, members) => call("remove", group.name, () => cloud.remove(group, members)),
    empty: ({ name }) => call("empty", name, () => cloud.empty(name)),
    delete: ({ name }) => call("delete", name, () => cloud.delete(name)),
    retry: (group, failed) => call("retry", group.name, () => cloud.retry(group, failed)),
    setRange: ({ name }, range) => call("setRange", name, () => cloud.setRange(name, range)),
    rebuildServer: (id, imageId) =>
      call("rebuildServer", id, () => {
        if (!servers.all.has(id))
          throw new RolloutError("RebuildNotPossible", `Server ${id} cannot be rebuilt, as it no longer exists.`);
        servers.restart(id, { imageId });
      }),
    rebootServer: (id) => call("rebootServer", id, () => (servers.all.has(id) ? servers.restart(id, {}) : undefined)),
    stopServer: (id) => call("stopServer", id, () => (servers.all.has(id) ? servers.stop(id) : undefined)),
    startServer: (id) => call("startServer", id, () => (servers.all.has(id) ? servers.start(id) : undefined)),
    readServer: (id) =>
      call("readServer", id, () => {
        const server = servers.all.get(id);
        return server && asMember(server);
      }),
    consoleLog: (id) =>
      call("consoleLog", id, () => {
        const server = servers.all.get(id);
        return server ? `Simulated server ${server.name} is ${server.status}.` : "";
      }),
  };
}
