import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Servers } from "../servers.ts";
import type { Api, Endpoint } from "./api.ts";
import { AuditLog } from "./audit.ts";
import type { Cache } from "./cache.ts";
import { type ControlPlane, startControlPlane } from "./control-plane.ts";
import { type User, writeKubeconfig } from "./credentials.ts";
import { type Egress, startEgress } from "./egress.ts";
import type { Node, Pod } from "./kinds.ts";
import { Kubeadm } from "./kubeadm.ts";
import { Kubelets } from "./kubelets.ts";
import { BUILT_IN, emptyCluster } from "./reset.ts";
import { Tasks } from "./tasks.ts";
import { type ClusterTiming, DEFAULT_TIMING } from "./timing.ts";
import { startAttacher } from "./volumes.ts";
import { Webhooks } from "./webhooks.ts";

export { Api, ApiError } from "./api.ts";
export { idOf, isDaemon, isReady, isServing, type Manifest, type Node, type Pod } from "./kinds.ts";
export { nodeNameOf } from "./node-status.ts";

export interface ClusterOptions {
  /** Keep it short: it holds a Unix socket, whose path is limited to about 100 characters. */
  readonly dir: string;
  readonly servers: Servers;
  readonly audit?: boolean;
}

export interface Cluster {
  /** Acts as the user `sandbox`, who may do anything. */
  readonly api: Api;
  readonly version: string;
  /** The file for the product and kubectl: the user `operator`, bound to cluster-admin. */
  readonly kubeconfig: string;
  readonly nodes: Cache<Node>;
  readonly pods: Cache<Pod>;
  readonly timing: ClusterTiming;
  readonly kubeadm: Kubeadm;
  readonly kubelets: Kubelets;
  readonly webhooks: Webhooks;
  /** The log exists if the cluster was started with `audit`. A reset forgets the requests so far. */
  readonly audit: AuditLog | undefined;
  /** The users `guest-1` to `guest-3` have no rights until a test binds a role to them. */
  kubeconfigOf(user: User): string;
  endpointOf(user: User): Endpoint;
  /** Kills the API server, the controllers and the scheduler, and starts them again. Resolves once the first answers. */
  restartApiServer(): Promise<void>;
  /** Empties the cluster, stops all kubelets and restores the default timing. The caller clears the servers. */
  reset(): Promise<void>;
  stop(): Promise<void>;
}

/** Starts a real control plane on loopback, with a simulated kubelet for each server that boots. */
export async function startCluster(options: ClusterOptions): Promise<Cluster> {
  const dir = join(options.dir, "kubernetes");
  mkdirSync(dir, { recursive: true });
  const audit = options.audit ? new AuditLog(dir) : undefined;
  const egress = await startEgress(dir);
  let plane: ControlPlane | undefined;
  const stop = async (): Promise<void> => {
    egress.stop();
    await plane?.stop();
  };
  try {
    plane = await startControlPlane(dir, [
      `--egress-selector-config-file=${egress.configFile}`,
      ...(audit?.flags ?? []),
    ]);
    return await populate({ ...plane, stop }, { dir, servers: options.servers, audit, egress });
  } catch (error) {
    await stop();
    throw error;
  }
}

async function populate(
  plane: ControlPlane,
  { dir, servers, audit, egress }: { egress: Egress; dir: string; servers: Servers; audit: AuditLog | undefined },
): Promise<Cluster> {
  const { api, version } = plane;
  const timing = { ...DEFAULT_TIMING };
  const tasks = new Tasks();
  await api.apply({
    kind: "ClusterRoleBinding",
    metadata: { name: "sandbox-operator", labels: BUILT_IN },
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "cluster-admin" },
    subjects: [{ kind: "User", name: "operator" }],
  });
  const [nodes, pods] = await Promise.all([api.watch("Node"), api.watch("Pod"), startAttacher(api, tasks, timing)]);
  const kubelets = new Kubelets(servers, { api, version, tasks, timing, nodes, pods });
  const webhooks = new Webhooks(api, egress);
  const kubeconfigOf = (user: User): string => writeKubeconfig(dir, user, plane.endpointOf(user));
  return {
    api,
    version,
    kubeconfig: kubeconfigOf("operator"),
    nodes,
    pods,
    timing,
    kubeadm: new Kubeadm(servers, { api, tasks, version, endpoint: plane.endpointOf("sandbox") }),
    kubelets,
    webhooks,
    audit,
    kubeconfigOf,
    endpointOf: (user) => plane.endpointOf(user),
    restartApiServer: () => plane.restartApiServer(),
    async reset() {
      await kubelets.clear();
      await emptyCluster(api);
      webhooks.clear();
      await Promise.all([plane.forgetEvents(), nodes.catchUp(), pods.catchUp()]);
      Object.assign(timing, DEFAULT_TIMING);
      audit?.mark();
    },
    async stop() {
      await kubelets.clear();
      webhooks.clear();
      await plane.stop();
      await tasks.clear();
    },
  };
}
