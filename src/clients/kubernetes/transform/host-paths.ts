/** Distinguishes a `hostPath` that holds a workload's data from one that only gives access to the node's own files. */
import { posix } from "node:path";
import type { Owner } from "../../../engine/model/cluster.ts";
import type { RawHostPath, RawPodSpec } from "../api-types.ts";

const SPECIAL_FILES = new Set(["Socket", "CharDevice", "BlockDevice"]);

/** Monitoring tools mount these directories whole. A directory below one of them may still hold data. */
const INSPECTED_ROOTS = [
  ..."/ /etc /tmp /var /var/cache /var/lib /var/log /var/tmp".split(" "),
  ..."/var/lib/containerd /var/lib/containers /var/lib/docker".split(" "),
];

const below = (parent: string, names: string): string[] => names.split(" ").map((name) => `${parent}/${name}`);

/** The operating system and the container runtime own these directories, and every node creates them for itself. */
const SYSTEM_DIRECTORIES = [
  ...below("", "bin boot dev lib lib64 opt/cni proc run sbin sys var/lib/cni var/run"),
  ...below("/usr", "bin lib lib64 libexec sbin src local/bin local/share share/ca-certificates share/zoneinfo"),
  ...below("/etc", "ca-certificates cni containerd docker hosts kubernetes localtime machine-id os-release pki"),
  ...below("/etc", "resolv.conf ssl timezone"),
  ...below("/var/log", "containers journal pods"),
  ...below("/var/lib", "containers/storage docker/containers docker/image docker/overlay2"),
];

/** Each distribution puts the kubelet's directory somewhere else, such as /var/lib/k0s/kubelet. */
const KUBELET_DIRECTORY =
  /\/kubelet($|\/(device-plugins|pki|plugins|plugins_registry|pod-resources|pods|seccomp)(\/|$))/;
const SOCKET_OR_CERTIFICATE = /([./-]sock(ets?)?(\/|$)|\.(crt|pem)$|\/io\.containerd\.)/;

/**
 * These paths usually hold no data, unless the workload is stateful: Kafka calls its data "logs", and Vault and GitLab
 * keep their only keys in such directories.
 */
const SETTINGS_OR_DIAGNOSTICS =
  /^\/(etc|var\/cache|var\/log)\/|\/kubelet\/|\/(ca-certificates|certs|crash|exporter|logs?|pki|ssl|tls)$/;

/** Ordinary pods borrow these from any node: its time zone, its certificates, and Docker's socket for a build. */
const BORROWED_PATH =
  /^\/(etc\/(localtime|timezone|ssl|pki)|usr\/share\/(zoneinfo|ca-certificates))(\/|$)|\/docker\.sock$/;

export const usesHost = ({ volumes = [] }: Partial<RawPodSpec>): boolean =>
  volumes.some(({ hostPath }) => hostPath !== undefined && !BORROWED_PATH.test(hostPath.path));

/** `isStateful` is true if a StatefulSet mounts the path, or if the path belongs to a PersistentVolume. */
export function isDataHostPath({ path, type = "" }: RawHostPath, isStateful: boolean): boolean {
  const directory = posix.resolve("/", path);
  return !(
    SPECIAL_FILES.has(type) ||
    INSPECTED_ROOTS.includes(directory) ||
    SYSTEM_DIRECTORIES.some((tree) => `${directory}/`.startsWith(`${tree}/`)) ||
    KUBELET_DIRECTORY.test(directory) ||
    SOCKET_OR_CERTIFICATE.test(directory) ||
    (!isStateful && SETTINGS_OR_DIAGNOSTICS.test(directory))
  );
}

/**
 * This node agent mounts a disk of Longhorn's, whose replicas the instance manager's budget protects:
 * https://github.com/longhorn/longhorn-manager/blob/master/controller/backing_image_manager_controller.go
 */
const BACKING_IMAGE_MANAGER = "BackingImageManager.longhorn.io ";

/**
 * The data of a pod with a raw block claim is in that claim. A host directory of the same name only holds the device's
 * node and locks: https://github.com/rook/rook/blob/master/pkg/operator/ceph/cluster/osd/volumes.go
 */
function isNamedAfterBlockClaim(spec: Partial<RawPodSpec>, { path }: RawHostPath): boolean {
  const { volumes = [], containers = [], initContainers = [] } = spec;
  const devices = [...initContainers, ...containers].flatMap(({ volumeDevices = [] }) => volumeDevices);
  return volumes.some(
    ({ name, persistentVolumeClaim }) =>
      persistentVolumeClaim?.claimName === posix.basename(path) && devices.some((device) => device.name === name),
  );
}

/** Returns the host directories that may hold data, and that some container of the pod can write to. */
export function hostDirectoriesOf(spec: Partial<RawPodSpec>, owner: Owner | undefined): string[] {
  const { volumes = [], containers = [], initContainers = [] } = spec;
  const paths = volumes.flatMap(({ name, hostPath }) =>
    hostPath
      ? [...initContainers, ...containers]
          .flatMap(({ volumeMounts = [] }) => volumeMounts.filter((mount) => mount.name === name && !mount.readOnly))
          .map(({ subPath = "" }) => ({ ...hostPath, path: posix.resolve("/", hostPath.path, subPath) }))
      : [],
  );
  // An operator's pod that mounts the whole host, such as Longhorn's instance manager, is a node agent like a
  // DaemonSet's pod.
  if (owner?.kind === "Custom" && paths.some(({ path }) => path === "/")) return [];
  if (owner?.id.startsWith(BACKING_IMAGE_MANAGER)) return [];
  const data = paths.filter(
    (source) => isDataHostPath(source, owner?.kind === "StatefulSet") && !isNamedAfterBlockClaim(spec, source),
  );
  return [...new Set(data.map(({ path }) => path))];
}
