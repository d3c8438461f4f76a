import type { Pod } from "../cluster/kinds.ts";
import { DISPOSABLE_PATHS } from "./annotations.ts";

const DIRECTORY_TYPES = ["", "Directory", "DirectoryOrCreate"];

/** What these hold belongs to the node: its devices, sockets, logs, settings and programs. A new node has its own. */
const SYSTEM_DIRECTORIES = [
  "/boot",
  "/dev",
  "/etc",
  "/lib",
  "/opt/cni",
  "/proc",
  "/run",
  "/sys",
  "/tmp",
  "/usr",
  "/var/lib/containerd",
  "/var/lib/docker",
  "/var/lib/kubelet",
  "/var/log",
  "/var/run",
];

const holdsData = (path: string): boolean =>
  path !== "/" && !path.endsWith(".sock") && !SYSTEM_DIRECTORIES.some((system) => `${path}/`.startsWith(`${system}/`));

/** The host directories in which a pod may keep data of its own. */
export function dataDirectoriesOf({ metadata, spec }: Pod): string[] {
  const disposable = metadata.annotations?.[DISPOSABLE_PATHS]?.split(",") ?? [];
  const mounts = [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])].flatMap(
    ({ volumeMounts = [] }) => volumeMounts,
  );
  return (spec?.volumes ?? [])
    .filter(({ name }) => mounts.some((mount) => mount.name === name && !mount.readOnly))
    .flatMap(({ hostPath }) => hostPath ?? [])
    .filter(({ path, type = "" }) => DIRECTORY_TYPES.includes(type) && holdsData(path) && !disposable.includes(path))
    .map(({ path }) => path);
}
