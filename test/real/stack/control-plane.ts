/** A control plane that kubeadm has prepared, so that a server can join it with the real `kubeadm join`. */
import { execFile } from "node:child_process";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { stringify } from "yaml";
import { Api } from "../../sandbox/cluster/api.ts";
import { writeCredentials } from "../../sandbox/cluster/credentials.ts";
import { type Daemon, startDaemon } from "../../sandbox/daemon.ts";
import { until } from "../../sandbox/until.ts";
import { GATEWAY, POD_RANGE, SERVICE_RANGE } from "./addresses.ts";

const ENDPOINT = `${GATEWAY}:6443`;

export interface ControlPlane {
  readonly api: Api;
  /** The path of kubeadm's admin.conf. */
  readonly kubeconfig: string;
  /** What `kubeadm token create --print-join-command` prints. */
  readonly joinCommand: string;
}

export const KUBELET_CONFIG = {
  apiVersion: "kubelet.config.k8s.io/v1beta1",
  kind: "KubeletConfiguration",
  cgroupDriver: "cgroupfs",
  protectKernelDefaults: true,
  oomScoreAdj: 0,
  // The servers share the machine's disk and memory, so neither says anything about one of them.
  localStorageCapacityIsolation: false,
  evictionHard: { "memory.available": "100Mi" },
  imageGCHighThresholdPercent: 100,
  failSwapOn: false,
  // A kubelet renews its Lease four times in this period.
  nodeLeaseDurationSeconds: 8,
};

const kubeadmConfig = (pki: string, kubernetesVersion: string): object[] => [
  {
    apiVersion: "kubeadm.k8s.io/v1beta4",
    kind: "InitConfiguration",
    localAPIEndpoint: { advertiseAddress: GATEWAY },
    nodeRegistration: { name: "control-plane", criSocket: "unix:///run/containerd/containerd.sock" },
  },
  {
    apiVersion: "kubeadm.k8s.io/v1beta4",
    kind: "ClusterConfiguration",
    kubernetesVersion,
    certificatesDir: pki,
    encryptionAlgorithm: "ECDSA-P256",
    networking: { serviceSubnet: SERVICE_RANGE, podSubnet: POD_RANGE },
  },
  // kubeadm would name a file in the control plane's own folder.
  { ...KUBELET_CONFIG, authentication: { x509: { clientCAFile: "/etc/kubernetes/pki/ca.crt" } } },
];

const apiServerFlags = (pki: (file: string) => string): string[] => [
  "--etcd-servers=http://127.0.0.1:2379",
  `--bind-address=${GATEWAY}`,
  `--advertise-address=${GATEWAY}`,
  `--service-cluster-ip-range=${SERVICE_RANGE}`,
  `--tls-cert-file=${pki("apiserver.crt")}`,
  `--tls-private-key-file=${pki("apiserver.key")}`,
  `--client-ca-file=${pki("ca.crt")}`,
  `--kubelet-client-certificate=${pki("apiserver-kubelet-client.crt")}`,
  `--kubelet-client-key=${pki("apiserver-kubelet-client.key")}`,
  "--kubelet-preferred-address-types=InternalIP",
  "--authorization-mode=Node,RBAC",
  "--enable-admission-plugins=NodeRestriction",
  "--enable-bootstrap-token-auth",
];

const controllerFlags = (pki: (file: string) => string): string[] => [
  "--controllers=*,bootstrapsigner,tokencleaner",
  `--root-ca-file=${pki("ca.crt")}`,
  `--cluster-signing-cert-file=${pki("ca.crt")}`,
  `--cluster-signing-key-file=${pki("ca.key")}`,
  `--flex-volume-plugin-dir=${pki("flex-volumes")}`,
  // The default is 50 s, which each power cut and each rebuild would wait out.
  "--node-monitor-grace-period=20s",
];

export async function startControlPlane(dir: string): Promise<ControlPlane> {
  await mkdir(dir, { recursive: true });
  const env = { PATH: process.env.PATH, HOME: dir };
  const kubeadm = async (...args: string[]): Promise<string> =>
    (await promisify(execFile)("kubeadm", args, { env })).stdout.trim();
  const config = join(dir, "kubeadm.yaml");
  const documents = kubeadmConfig(join(dir, "pki"), await kubeadm("version", "--output=short"));
  await writeFile(config, documents.map((document) => stringify(document)).join("---\n"));
  const phase = (...args: string[]): Promise<string> => kubeadm("init", "phase", ...args, `--config=${config}`);
  await phase("certs", "all");
  await phase("kubeconfig", "all", `--kubeconfig-dir=${dir}`);

  const daemons: Daemon[] = [];
  const run = (program: string, flags: readonly string[]): void =>
    void daemons.push(startDaemon(program, flags, { env, logFile: join(dir, `${program}.log`) }));
  const pki = (file: string): string => join(dir, "pki", file);
  const credentials = writeCredentials(dir);
  run("etcd", [`--data-dir=${join(dir, "etcd")}`]);
  run("kube-apiserver", [...apiServerFlags(pki), ...credentials.flags]);
  const ca = await readFile(pki("ca.crt"), "utf8");
  const api = new Api({ url: `https://${ENDPOINT}`, ca, token: credentials.tokenOf("sandbox") });
  const isHealthy = (): Promise<boolean> => Promise.race([...daemons.map(({ crashed }) => crashed), api.isHealthy()]);
  await until("the API server", isHealthy, 180_000);

  const asSuperAdmin = `--kubeconfig=${join(dir, "super-admin.conf")}`;
  const clientFlags = [asSuperAdmin, "--leader-elect=false", "--secure-port=0"];
  run("kube-controller-manager", [...clientFlags, ...controllerFlags(pki)]);
  run("kube-scheduler", clientFlags);
  await bindGroup(api, "kubeadm:cluster-admins", "cluster-admin");
  // Each server runs kube-proxy with its kubelet's credentials.
  await bindGroup(api, "system:nodes", "system:node-proxier");
  const kubeconfig = join(dir, "admin.conf");
  await phase("upload-config", "all", `--kubeconfig=${kubeconfig}`);
  await phase("bootstrap-token", `--kubeconfig=${kubeconfig}`);
  return { api, kubeconfig, joinCommand: await kubeadm("token", "create", "--print-join-command", asSuperAdmin) };
}

async function bindGroup(api: Api, group: string, role: string): Promise<void> {
  await api.apply({
    kind: "ClusterRoleBinding",
    metadata: { name: group.replace("system:", "real-stack:") },
    subjects: [{ kind: "Group", name: group }],
    roleRef: { kind: "ClusterRole", name: role },
  });
}
