/**
 * Predicts the checks by which Cluster API refuses to make a Machine of the wrong Kubernetes version:
 * https://cluster-api.sigs.k8s.io/tasks/experimental-features/machineset-preflight-checks
 */
import { CONTROL_PLANE_LABEL } from "../../clients/cluster-api/objects.ts";
import type { ClusterObjects, Deployment } from "./reader.ts";
import { isKubeadm } from "./registration.ts";

const SKIP_ANNOTATION = "machineset.cluster.x-k8s.io/skip-preflight-checks";

const minorOf = (version: string): string => version.split(".", 2).join(".");

/** Says why a MachineDeployment like this one would get no Machine of this version. */
export function versionConflict(
  version: string | undefined,
  { raw, bootstrap }: Deployment,
  { cluster, machines }: ClusterObjects,
): string | undefined {
  const skipped = [raw, bootstrap].map((each) => each?.metadata.annotations?.[SKIP_ANNOTATION]).find(Boolean) ?? "";
  const applies = (check: string): boolean => !skipped.split(",").some((each) => ["All", check].includes(each.trim()));
  const versions = machines.flatMap(({ raw: { metadata, spec } }) =>
    metadata.labels?.[CONTROL_PLANE_LABEL] === undefined ? [] : (spec.version ?? []),
  );
  const [controlPlane] = versions;
  if (version === undefined || controlPlane === undefined) return undefined;
  const needsSameVersion = cluster.spec.topology !== undefined && applies("ControlPlaneVersionSkew");
  const needsSameMinor = isKubeadm(bootstrap) && applies("KubeadmVersionSkew");
  const conflicts =
    (needsSameVersion && !versions.includes(version)) ||
    (needsSameMinor && !versions.map(minorOf).includes(minorOf(version)));
  return conflicts ? `Cluster API makes no Machine of ${version} for a control plane of ${controlPlane}` : undefined;
}
