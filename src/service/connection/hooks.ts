import { createHookRunner } from "../../hooks/index.ts";
import { createBackendPort } from "../../clients/kubernetes/load-balancer-backends.ts";
import { createJobPort } from "../../clients/kubernetes/jobs/job-port.ts";
import { Octavia } from "../../clients/openstack/octavia.ts";
import type { HookServices } from "../../hooks/ports.ts";
import type { Adapters, LazyConnections } from "./adapters.ts";

const servicesOf = (connections: LazyConnections): HookServices => ({
  async balancers() {
    const openStack = await connections.openStack();
    const serverExists = async (id: string): Promise<boolean> => (await openStack.readServer(id)) !== undefined;
    return Object.assign(new Octavia(openStack.session), { serverExists });
  },
  backends: async () => createBackendPort((await connections.kubernetes()).api),
  jobs: async () => createJobPort((await connections.kubernetes()).api),
});

export const connectHooks: Adapters["hooks"] = ({ env, cwd }, signal, connections) =>
  createHookRunner({ env, cwd, signal, services: servicesOf(connections) });
