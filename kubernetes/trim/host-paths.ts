/** Tells a `hostPath` that holds a workload's data from one that only reaches into its node. */
import { posix } from "node:path";
import type { Owner } from "../../rollout/model/cluster.ts";
import type { RawHostPath, RawPodSpec } from "../wire.ts";

const SPECIAL_FILES = new Set(["Socket", "CharDevice", "BlockDevice"]);

/** Mounted whole by tools that look at the node. A directory below one of them may well hold data. */
const WHOLE_TREES = new Set(["/", "/tmp", "/var", "/var/lib", "/var/tmp"]);

/** What the operating system, the container runtime and the kubelet keep. Every node makes these for itself. */
const NODE_TREES = [
  ..."/bin /boot /dev /etc /lib /lib64 /proc /run /sbin /sys /opt/cni /var/cache /var/log /var/run".split(" "),
  ..."/usr/bin /usr/lib /usr/lib64 /usr/libexec /usr/sbin /usr/src /usr/local/bin /usr/local/share".split(" "),
  ..."/usr/share/ca-certificates /usr/share/zoneinfo /var/lib/cni /var/lib/containerd /var/lib/containers".split(" "),
  "/var/lib/docker",
];

/** Each distribution has its own place for it, such as /var/lib/k0s/kubelet. */
const KUBELET_TREE = /\/kubelet(\/|$)/;
const SOCKET_OR_CERTIFICATE = /([./-]sock(ets?)?|\/(ca-certificates|certs|pki|ssl|tls)|\.(crt|pem))$/;
/** A program's own diagnostics. A store such as Kafka also calls its data "logs", so a StatefulSet's are data. */
const DIAGNOSTICS = /\/(logs?|crash)$/;

export function holdsData({ path, type = "" }: RawHostPath, isStateful: boolean): boolean {
  const directory = posix.resolve("/", path);
  return !(
    SPECIAL_FILES.has(type) ||
    WHOLE_TREES.has(directory) ||
    NODE_TREES.some((tree) => `${directory}/`.startsWith(`${tree}/`)) ||
    KUBELET_TREE.test(directory) ||
    SOCKET_OR_CERTIFICATE.test(directory) ||
    (!isStateful && DIAGNOSTICS.test(directory))
  );
}

/** Those that some container may write to. */
export function hostDirectoriesOf(spec: Partial<RawPodSpec>, owner: Owner | undefined): string[] {
  const { volumes = [], containers = [], initContainers = [] } = spec;
  const paths = volumes.flatMap(({ name, hostPath }) =>
    hostPath
      ? [...initContainers, ...containers]
          .flatMap(({ volumeMounts = [] }) => volumeMounts.filter((mount) => mount.name === name && !mount.readOnly))
          .map(({ subPath = "" }) => ({ ...hostPath, path: posix.resolve("/", hostPath.path, subPath) }))
      : [],
  );
  // An operator's pod with the run of the whole host is a DaemonSet's in all but name, as Longhorn's instance manager is.
  if (owner?.kind === "Custom" && paths.some(({ path }) => path === "/")) return [];
  return [
    ...new Set(paths.filter((source) => holdsData(source, owner?.kind === "StatefulSet")).map(({ path }) => path)),
  ];
}
