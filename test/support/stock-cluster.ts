/**
 * Workloads with the shapes that ten widely used stacks have when they are installed with their defaults. The replica
 * counts, strategies, budgets, tolerations, anti-affinity, host paths and Services are theirs; the manifests are ours.
 */
import { daemonSet, deployment, job, loadBalancer, statefulSet } from "../sandbox/workloads.ts";

const LINUX = { nodeSelector: { "kubernetes.io/os": "linux" } };
const CRITICAL = { ...LINUX, priorityClassName: "system-cluster-critical" };
const CONTROL_PLANE = "node-role.kubernetes.io/control-plane";

const rolling = (rollingUpdate) => ({ type: "RollingUpdate", rollingUpdate });
const readOnly = (...paths) => paths.map((path) => ({ path, readOnly: true }));

function preferablyApart(app) {
  const podAffinityTerm = { labelSelector: { matchLabels: { app } }, topologyKey: "kubernetes.io/hostname" };
  const preferredDuringSchedulingIgnoredDuringExecution = [{ weight: 100, podAffinityTerm }];
  return { affinity: { podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution } } };
}

/** Like CoreDNS. */
const dns = () =>
  deployment("dns", {
    namespace: "kube-system",
    strategy: rolling({ maxUnavailable: 1 }),
    onePerNode: true,
    spec: { ...CRITICAL, tolerations: [{ key: "CriticalAddonsOnly", operator: "Exists" }] },
  });

/** Like ingress-nginx. */
const ingress = (namespace = "ingress") => [
  deployment("proxy", {
    namespace,
    strategy: rolling({ maxUnavailable: 1 }),
    spec: { ...LINUX, terminationGracePeriodSeconds: 300 },
  }),
  loadBalancer("public", { namespace, app: "proxy", externalTrafficPolicy: "Local" }),
  ["make-certificate", "patch-webhook"].map((name) =>
    job(name, { namespace, runMs: 0, spec: { restartPolicy: "OnFailure" } }),
  ),
];

/** Like cert-manager. */
const certificates = (namespace = "certificates") =>
  ["issuer", "injector", "webhook"].map((name) => deployment(name, { namespace, spec: LINUX }));

/** Like Argo CD. */
const gitOps = (namespace = "gitops") => [
  ["api", "login", "repositories"].map((name) =>
    deployment(name, { namespace, scratch: true, spec: preferablyApart(name) }),
  ),
  deployment("cache", { namespace, spec: preferablyApart("cache") }),
  deployment("generator", { namespace, scratch: true }),
  deployment("notifier", { namespace, strategy: { type: "Recreate" } }),
  statefulSet("reconciler", { namespace, scratch: true, spec: preferablyApart("reconciler") }),
];

/** Like kube-prometheus, with the two StatefulSets that its operator makes. */
const monitoring = (namespace = "monitoring") => [
  ["operator", "prober", "object-metrics"].map((name) => deployment(name, { namespace, spec: LINUX })),
  deployment("dashboards", { namespace, scratch: true }),
  deployment("adapter", {
    namespace,
    replicas: 2,
    strategy: rolling({ maxSurge: 1, maxUnavailable: 1 }),
    budget: { minAvailable: 1 },
    scratch: true,
  }),
  [
    ["database", 2, { minAvailable: 1 }],
    ["alerts", 3, { maxUnavailable: 1 }],
  ].map(([name, replicas, budget]) =>
    statefulSet(name, { namespace, replicas, budget, scratch: true, podManagementPolicy: "Parallel" }),
  ),
  daemonSet("node-metrics", { namespace, hostPaths: readOnly("/", "/sys"), spec: { ...CRITICAL, hostNetwork: true } }),
];

/** Like metrics-server. */
const resourceMetrics = () =>
  deployment("resource-metrics", {
    namespace: "kube-system",
    strategy: rolling({ maxUnavailable: 0 }),
    scratch: true,
    spec: CRITICAL,
  });

/** Like Online Boutique. */
const shop = (namespace = "shop") => [
  ["front", "ads", "cart", "catalog", "checkout", "currency", "load", "mail", "payment", "shipping", "suggestions"].map(
    (name) => deployment(name, { namespace }),
  ),
  deployment("cart-store", { namespace, scratch: true }),
  loadBalancer("front", { namespace }),
];

/** Like Longhorn, with one of the CSI sidecars that its deployer makes. It has no volumes yet. */
const replicatedStorage = (namespace = "storage") => [
  daemonSet("manager", {
    namespace,
    hostPaths: [...readOnly("/boot/", "/etc/", "/proc/"), { path: "/dev/" }, { path: "/var/lib/replicas/" }],
    spec: { tolerations: [] },
  }),
  deployment("deployer", { namespace }),
  deployment("console", { namespace, replicas: 2, scratch: true, spec: preferablyApart("console") }),
  deployment("attacher", {
    namespace,
    replicas: 3,
    strategy: rolling({ maxUnavailable: 1 }),
    hostPaths: [{ path: "/var/lib/kubelet/plugins/replicas.sandbox.test", type: "DirectoryOrCreate" }],
    spec: preferablyApart("attacher"),
  }),
];

/** Like Cinder CSI. */
const blockStorage = (namespace = "kube-system") => [
  deployment("block-controller", { namespace, strategy: rolling({ maxSurge: 1, maxUnavailable: 0 }) }),
  daemonSet("block-node", {
    namespace,
    hostPaths: ["/var/lib/kubelet", "/var/lib/kubelet/plugins_registry/", "/dev"].map((path) => ({
      path,
      type: "Directory",
    })),
    spec: { hostNetwork: true },
  }),
];

/** Like the OpenStack cloud controller. */
function cloudController() {
  const nodeSelectorTerms = [CONTROL_PLANE, "node-role.kubernetes.io/master"].map((key) => ({
    matchExpressions: [{ key, operator: "Exists" }],
  }));
  const tolerated = [CONTROL_PLANE, "node-role.kubernetes.io/master", "node.cloudprovider.kubernetes.io/uninitialized"];
  return daemonSet("cloud-controller", {
    namespace: "kube-system",
    hostPaths: readOnly("/etc/kubernetes/pki", "/etc/ssl/certs"),
    spec: {
      hostNetwork: true,
      affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
      tolerations: tolerated.map((key) => ({ key, operator: "Exists", effect: "NoSchedule" })),
    },
  });
}

export const stockWorkloads = () =>
  [
    dns,
    ingress,
    certificates,
    gitOps,
    monitoring,
    resourceMetrics,
    shop,
    replicatedStorage,
    blockStorage,
    cloudController,
  ].map((stack) => stack());

/** The admission webhooks of those stacks. Each fails closed, and has a single pod behind it. */
export const STOCK_WEBHOOKS = {
  ingress: { resources: ["ingresses"], servedBy: { namespace: "ingress", app: "proxy" } },
  certificates: { resources: ["certificates"], servedBy: { namespace: "certificates", app: "webhook" } },
};
