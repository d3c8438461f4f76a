import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type Daemon, freePort, startDaemon } from "../daemon.ts";
import { until } from "../until.ts";
import { Api, type Endpoint } from "./api.ts";
import { type User, writeCredentials, writeKubeconfig } from "./credentials.ts";

export interface ControlPlane {
  readonly api: Api;
  readonly version: string;
  endpointOf(user: User): Endpoint;
  /** Drops all Events in one step; through the API they would go one by one. */
  forgetEvents(): Promise<void>;
  restartApiServer(): Promise<void>;
  stop(): Promise<void>;
}

const START_TIMEOUT_MS = 180_000;

const CONTROLLERS = [
  "bootstrap-signer",
  "clusterrole-aggregation",
  "cronjob",
  "daemonset",
  "deployment",
  "disruption",
  "endpointslice",
  "garbage-collector",
  "horizontal-pod-autoscaler",
  "job",
  "namespace",
  "node-lifecycle",
  "persistentvolume-attach-detach",
  "persistentvolume-binder",
  "persistentvolume-protection",
  "persistentvolumeclaim-protection",
  "pod-garbage-collector",
  "replicaset",
  "resourcequota",
  "serviceaccount",
  "statefulset",
  "taint-eviction",
];

const CLIENT_FLAGS = ["--leader-elect=false", "--secure-port=0", "--kube-api-qps=2000", "--kube-api-burst=4000"];

const etcdFlags = (dir: string, url: string, peerUrl: string): string[] => [
  `--data-dir=${join(dir, "etcd")}`,
  `--listen-client-urls=${url}`,
  `--advertise-client-urls=${url}`,
  `--listen-peer-urls=${peerUrl}`,
  `--initial-advertise-peer-urls=${peerUrl}`,
  `--initial-cluster=default=${peerUrl}`,
  "--heartbeat-interval=40",
  "--election-timeout=200",
  "--unsafe-no-fsync",
];

const apiServerFlags = (dir: string, port: number, etcdUrl: string): string[] => [
  `--etcd-servers=${etcdUrl}`,
  `--cert-dir=${dir}`,
  `--secure-port=${port}`,
  "--bind-address=127.0.0.1",
  "--advertise-address=127.0.0.1",
  "--endpoint-reconciler-type=none",
  "--service-cluster-ip-range=10.96.0.0/16",
  "--authorization-mode=RBAC",
  "--enable-bootstrap-token-auth",
  "--disable-admission-plugins=ServiceAccount",
  "--allow-privileged",
  "--profiling=false",
];

const controllerFlags = (dir: string): string[] => [
  `--controllers=${CONTROLLERS.map((name) => `${name}-controller`).join(",")}`,
  `--flex-volume-plugin-dir=${join(dir, "flex-volumes")}`,
  // The simulated kubelets send no heartbeats, so the sandbox itself reports a Node as unreachable.
  "--node-monitor-grace-period=8760h",
  "--node-monitor-period=1s",
  "--pvclaimbinder-sync-period=1s",
];

/** Starts the real etcd, API server, controller manager and scheduler, found on PATH. */
export async function startControlPlane(dir: string, extraApiServerFlags: readonly string[]): Promise<ControlPlane> {
  const daemons = new Map<string, Daemon>();
  let client: Api | undefined;
  const run = (program: string, flags: readonly string[]): void => {
    // A bare environment keeps out the user's proxies and ETCD_* settings.
    const env = { PATH: process.env.PATH, GOGC: "400" };
    daemons.set(program, startDaemon(program, flags, { logFile: join(dir, `${program}.log`), env }));
  };
  const waitFor = <T>(what: string, probe: () => Promise<T | undefined | false>): Promise<T> =>
    until(what, () => Promise.race([...daemons.values().map(({ crashed }) => crashed), probe()]), START_TIMEOUT_MS);
  const stop = async (): Promise<void> => {
    client?.close();
    await Promise.all(daemons.values().map((daemon) => daemon.stop()));
  };

  try {
    const [port, etcdPort, peerPort] = await Promise.all([freePort(), freePort(), freePort()]);
    const etcdUrl = `http://127.0.0.1:${etcdPort}`;
    const credentials = writeCredentials(dir);
    run("etcd", etcdFlags(dir, etcdUrl, `http://127.0.0.1:${peerPort}`));
    const serverFlags = [...apiServerFlags(dir, port, etcdUrl), ...credentials.flags, ...extraApiServerFlags];
    run("kube-apiserver", serverFlags);

    const ca = await waitFor("the API server's certificate", () => Promise.resolve(readAuthority(dir)));
    const url = `https://127.0.0.1:${port}`;
    const endpointOf = (user: User): Endpoint => ({ url, ca, token: credentials.tokenOf(user) });
    const api = (client = new Api(endpointOf("sandbox")));
    const exists = (path: string) => (): Promise<unknown> => api.request("GET", path).catch(() => undefined);
    // The controller manager exits if the API server is not healthy within 10 s, which a busy machine can miss.
    const waitForApiServer = (): Promise<boolean> => waitFor("the API server", () => api.isHealthy());
    await waitForApiServer();

    const flagsOf = (user: User): string[] => [
      `--kubeconfig=${writeKubeconfig(dir, user, endpointOf(user))}`,
      ...CLIENT_FLAGS,
    ];
    const runControllers = (): void => {
      run("kube-controller-manager", [...flagsOf("controller-manager"), ...controllerFlags(dir)]);
      run("kube-scheduler", flagsOf("scheduler"));
    };
    runControllers();
    await waitFor("the controllers", exists("/api/v1/namespaces/default/serviceaccounts/default"));

    const { gitVersion } = await api.request<{ gitVersion: string }>("GET", "/version");
    const restartApiServer = async (): Promise<void> => {
      // The controllers restart too, as they do on losing their Leases. Left running, they back off for minutes.
      const programs = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
      await Promise.all(programs.map(async (program) => daemons.get(program)?.stop()));
      run("kube-apiserver", serverFlags);
      await waitForApiServer();
      runControllers();
    };
    return { api, version: gitVersion, endpointOf, forgetEvents: () => forgetEvents(etcdUrl), restartApiServer, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** The API server makes its own authority, and writes it after its certificate and before its key. */
function readAuthority(dir: string): string | undefined {
  if (!existsSync(join(dir, "apiserver.key"))) return undefined;
  const chain = readFileSync(join(dir, "apiserver.crt"), "utf8");
  return chain.slice(chain.lastIndexOf("-----BEGIN"));
}

async function forgetEvents(etcdUrl: string): Promise<void> {
  const range = { key: btoa("/registry/events/"), range_end: btoa("/registry/events0") };
  const response = await fetch(`${etcdUrl}/v3/kv/deleterange`, { method: "POST", body: JSON.stringify(range) });
  const answer = await response.text();
  if (!response.ok) throw new Error(`etcd did not drop the Events: ${answer}`);
}
