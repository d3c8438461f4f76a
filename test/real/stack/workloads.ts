/** Workloads whose containers really run, each a shell script on BusyBox. */
import type { Manifest } from "../../sandbox/cluster/kinds.ts";
import { LOCAL_CLASS } from "../../sandbox/cluster/local-provisioner.ts";
import { daemonSet, deployment, type DeploymentOptions, job, statefulSet } from "../../sandbox/workloads.ts";
import { BUSYBOX_IMAGE } from "./registry.ts";
import { CA_BUNDLE } from "./server-images.ts";

export const NAMESPACE = "shop";

/** As in production, a pod goes on serving for a moment, until every kube-proxy has stopped sending it requests. */
const PRE_STOP_SECONDS = 5;

// The first process of a container ignores SIGTERM unless it has a handler.
const containerOf = (script: string, more: object = {}): { name: string } =>
  ({
    name: "main",
    image: BUSYBOX_IMAGE,
    command: ["sh", "-ec", `trap exit TERM\n${script}`],
    resources: { requests: { cpu: "10m" } },
    ...more,
  }) as { name: string };

const serverOf = (script: string, volumeMounts: readonly object[]): { name: string } =>
  containerOf(`${script}\nhttpd -f -p 8080 -h /data & wait`, {
    volumeMounts,
    readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1, timeoutSeconds: 5 },
    lifecycle: { preStop: { sleep: { seconds: PRE_STOP_SECONDS } } },
  });

const serviceOf = (name: string, nodePort: number): Manifest => ({
  kind: "Service",
  metadata: { name, namespace: NAMESPACE },
  spec: { type: "NodePort", selector: { app: name }, ports: [{ port: 80, targetPort: 8080, nodePort }] },
});

export interface WebServiceOptions extends Pick<DeploymentOptions, "replicas" | "budget"> {
  readonly nodePort: number;
  /** How long a pod takes to begin serving. */
  readonly startSeconds?: number;
}

/** A Deployment behind a NodePort. Each pod answers with its name, and crashes on a node whose CA bundle is empty. */
export function webService(name: string, { nodePort, startSeconds = 0, ...options }: WebServiceOptions): Manifest[] {
  const script = `test -s /ca.crt\nsleep ${startSeconds}\nmkdir -p /data\nhostname >/data/index.html`;
  const spec = {
    containers: [serverOf(script, [{ name: "ca", mountPath: "/ca.crt", readOnly: true }])],
    volumes: [{ name: "ca", hostPath: { path: CA_BUNDLE, type: "File" } }],
  };
  return [...deployment(name, { ...options, namespace: NAMESPACE, spec }), serviceOf(name, nodePort)];
}

/**
 * A replicated store on the nodes' own disks, which serves the file `index.html`. A replica with an empty volume copies
 * the file from another before it turns Ready. Only the very first replica has none to copy from, and calls `seedUrl`.
 */
export function replicatedStore(name: string, options: { nodePort: number; seedUrl: string }): Manifest[] {
  const peers = `http://$${name.toUpperCase()}_SERVICE_HOST/`;
  const script = `until [ -f /data/index.html ]; do
  { timeout 5 wget -qO /data/copy ${peers} || timeout 5 wget -qO /data/copy ${options.seedUrl}; } && mv /data/copy /data/index.html || sleep 1
done`;
  const spec = { containers: [serverOf(script, [{ name: "data", mountPath: "/data" }])] };
  const store = { namespace: NAMESPACE, replicas: 2, budget: { maxUnavailable: 1 }, storageClass: LOCAL_CLASS, spec };
  return [serviceOf(name, options.nodePort), ...statefulSet(name, store)];
}

/** A Job that works until `url` answers with a success. Its pod calls with its own name as the path. */
export function jobUntil(name: string, url: string): Manifest[] {
  const script = `until timeout 5 wget -qO- "${url}/$HOSTNAME"; do sleep 1; done`;
  return job(name, { namespace: NAMESPACE, spec: { containers: [containerOf(script)] } });
}

/** A DaemonSet that only sleeps. */
export const idleDaemonSet = (name: string): Manifest[] =>
  daemonSet(name, { namespace: NAMESPACE, spec: { containers: [containerOf("sleep infinity & wait")] } });
