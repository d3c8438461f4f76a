// The programs that the sandbox runs: which versions will do, and where the pinned ones come from.
// `release` maps Node's names for a platform to the makers' download, or to undefined if they publish none.
// `debian` names a package, the program in it, and any folder under /usr/share that the program cannot do without.

const NODE = "22.22.3";
const KUBERNETES = "1.34.3";
const ETCD = { conda: "3.4.16", release: "3.5.21" };
export const PULUMI = { conda: "3.125.0", release: "3.277.0" };
const OPENTOFU = "1.11.5";
const ACTIONLINT = "1.7.12";
const GO = "1.26.3";
const PROMETHEUS = "2.53.0";
const ALERTMANAGER = "0.27.0";

const goArch = (arch) => (arch === "x64" ? "amd64" : arch);

/** Whether the first version in `text` is at least `lowest` and below `limit`, both given as [major, minor]. */
export function versionWithin(text, lowest, limit = [Infinity, 0]) {
  const match = /(\d+)\.(\d+)/.exec(text);
  if (!match) return false;
  const reaches = ([major, minor]) => (Number(match[1]) - major || Number(match[2]) - minor) >= 0;
  return reaches(lowest) && !reaches(limit);
}

function kubernetesRelease(command, os, arch) {
  const url = `https://dl.k8s.io/release/v${KUBERNETES}/bin/${os}/${goArch(arch)}/${command}`;
  return { url, checksums: `${url}.sha256`, folder: "." };
}

const node = {
  name: "node",
  commands: ["node", "npm", "npx"],
  wanted: "Node.js 22.19 or later, with npm",
  versionArgs: ["--version"],
  // Node 23 began without type stripping.
  accepts: (version) => versionWithin(version, [22, 19], [23, 0]) || versionWithin(version, [24, 0]),
  conda: `nodejs=${NODE}`,
  release({ os, arch }) {
    const base = `https://nodejs.org/dist/v${NODE}`;
    const name = `node-v${NODE}-${os}-${arch}`;
    return { url: `${base}/${name}.tar.gz`, checksums: `${base}/SHASUMS256.txt`, folder: `${name}/bin` };
  },
};

const etcd = {
  name: "etcd",
  commands: ["etcd"],
  wanted: "etcd 3.4 or later",
  versionArgs: ["--version"],
  accepts: (version) => versionWithin(version, [3, 4], [4, 0]),
  conda: `etcd=${ETCD.conda}`,
  release({ os, arch }) {
    const base = `https://github.com/etcd-io/etcd/releases/download/v${ETCD.release}`;
    const name = `etcd-v${ETCD.release}-${os}-${goArch(arch)}`;
    return {
      url: `${base}/${name}.${os === "darwin" ? "zip" : "tar.gz"}`,
      checksums: `${base}/SHA256SUMS`,
      folder: name,
    };
  },
};

const etcdctl = {
  ...etcd,
  name: "etcdctl",
  commands: ["etcdctl"],
  wanted: "etcdctl 3.4 or later",
  versionArgs: ["version"],
};

const kubernetesServer = (name) => ({
  name,
  commands: [name],
  wanted: `${name} 1.34`,
  versionArgs: ["--version"],
  accepts: (version) => versionWithin(version, [1, 34], [1, 35]),
  conda: `kubernetes-server=${KUBERNETES}`,
  release: ({ os, arch }) => (os === "linux" ? kubernetesRelease(name, os, arch) : undefined),
});

const controlPlane = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"].map(kubernetesServer);

const kubectl = {
  name: "kubectl",
  commands: ["kubectl"],
  wanted: "kubectl 1.33 to 1.35",
  versionArgs: ["version", "--client"],
  // The Google Cloud SDK's kubectl is a dispatcher, which may run any other version.
  accepts: (version) => versionWithin(version, [1, 33], [1, 36]) && !version.includes("dispatcher"),
  conda: `kubernetes-client=${KUBERNETES}`,
  release: ({ os, arch }) => kubernetesRelease("kubectl", os, arch),
};

const pulumi = {
  name: "pulumi",
  commands: ["pulumi"],
  wanted: "Pulumi 3.125 or later",
  versionArgs: ["version"],
  accepts: (version) => versionWithin(version, [3, 125], [4, 0]),
  conda: `pulumi-core=${PULUMI.conda}`,
  release({ os, arch }) {
    const base = `https://github.com/pulumi/pulumi/releases/download/v${PULUMI.release}`;
    return {
      url: `${base}/pulumi-v${PULUMI.release}-${os}-${arch}.tar.gz`,
      checksums: `${base}/pulumi-${PULUMI.release}-checksums.txt`,
      folder: "pulumi",
    };
  },
};

const tofu = {
  name: "tofu",
  commands: ["tofu"],
  wanted: "OpenTofu 1.9 or later",
  versionArgs: ["version"],
  accepts: (version) => versionWithin(version, [1, 9], [2, 0]),
  conda: `opentofu=${OPENTOFU}`,
  release({ os, arch }) {
    const base = `https://github.com/opentofu/opentofu/releases/download/v${OPENTOFU}/tofu_${OPENTOFU}`;
    return { url: `${base}_${os}_${goArch(arch)}.tar.gz`, checksums: `${base}_SHA256SUMS`, folder: "." };
  },
};

const actionlint = {
  name: "actionlint",
  commands: ["actionlint"],
  wanted: "actionlint 1.7 or later",
  versionArgs: ["-version"],
  accepts: (version) => versionWithin(version, [1, 7], [2, 0]),
  conda: `actionlint=${ACTIONLINT}`,
  release({ os, arch }) {
    const base = `https://github.com/rhysd/actionlint/releases/download/v${ACTIONLINT}/actionlint_${ACTIONLINT}`;
    return { url: `${base}_${os}_${goArch(arch)}.tar.gz`, checksums: `${base}_checksums.txt`, folder: "." };
  },
};

/** It builds Cluster API's manager, which no registry has as a program. */
const go = {
  name: "go",
  commands: ["go"],
  wanted: "Go 1.26 or later",
  versionArgs: ["version"],
  accepts: (version) => versionWithin(version, [1, 26]),
  conda: `go-nocgo=${GO}`,
  release({ os, arch }) {
    const url = `https://dl.google.com/go/go${GO}.${os}-${goArch(arch)}.tar.gz`;
    return { url, checksums: `${url}.sha256`, folder: "go/bin" };
  },
};

const haproxy = {
  name: "haproxy",
  commands: ["haproxy"],
  wanted: "HAProxy 2.4 or later",
  versionArgs: ["-v"],
  accepts: (version) => versionWithin(version, [2, 4]),
  debian: { package: "haproxy", file: "usr/sbin/haproxy" },
};

function prometheusRelease(project, version, { os, arch }) {
  const base = `https://github.com/prometheus/${project}/releases/download/v${version}`;
  const name = `${project}-${version}.${os}-${goArch(arch)}`;
  return { url: `${base}/${name}.tar.gz`, checksums: `${base}/sha256sums.txt`, folder: name };
}

const prometheus = {
  name: "prometheus",
  commands: ["prometheus"],
  wanted: "Prometheus 2.42 or later",
  versionArgs: ["--version"],
  accepts: (version) => versionWithin(version, [2, 42]),
  debian: { package: "prometheus", file: "usr/bin/prometheus" },
  release: (platform) => prometheusRelease("prometheus", PROMETHEUS, platform),
};

const alertmanager = {
  name: "alertmanager",
  commands: ["alertmanager"],
  wanted: "Alertmanager 0.23 or later",
  versionArgs: ["--version"],
  accepts: (version) => versionWithin(version, [0, 23]),
  debian: { package: "prometheus-alertmanager", file: "usr/bin/prometheus-alertmanager", data: "prometheus" },
  release: (platform) => prometheusRelease("alertmanager", ALERTMANAGER, platform),
};

const mariadb = {
  name: "mariadbd",
  commands: ["mariadbd"],
  wanted: "MariaDB 10.6 or later",
  versionArgs: ["--no-defaults", "--version"],
  accepts: (version) => versionWithin(version, [10, 6]),
  debian: { package: "mariadb-server-core", file: "usr/sbin/mariadbd" },
};

/** Only the real stack runs these, and only on Linux. */
export const realStackPrograms = [
  ...["kubelet", "kube-proxy"].map(kubernetesServer),
  { ...kubernetesServer("kubeadm"), versionArgs: ["version", "--output=short"] },
  mariadb,
];

const forTests = [go, tofu, actionlint, etcdctl, haproxy, prometheus, alertmanager];

export const programs = [node, etcd, ...controlPlane, kubectl, pulumi, ...forTests, ...realStackPrograms];
