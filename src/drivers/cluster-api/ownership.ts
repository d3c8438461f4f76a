/** Tells whether another program writes a MachineDeployment, and would undo a change to its size. */
import { CORE_GROUP, kindOf, type RawMachineDeployment } from "../../clients/cluster-api/objects.ts";

const TOPOLOGY_DOMAIN = `topology.${CORE_GROUP}/`;

/** Each of these programs puts a label or an annotation with such a key on what it writes. */
const OWNERS: readonly (readonly [key: RegExp, owner: string])[] = [
  // https://cluster-api.sigs.k8s.io/reference/api/labels-and-annotations
  [/^topology\.cluster\.x-k8s\.io\/owned$/, "the cluster's ClusterClass topology"],
  // https://fluxcd.io/flux/components/kustomize/kustomizations/
  [/^(kustomize|helm)\.toolkit\.fluxcd\.io\/name$/, "Flux"],
  // https://argo-cd.readthedocs.io/en/stable/user-guide/resource_tracking/
  [/^argocd\.argoproj\.io\/(tracking-id|instance)$/, "Argo CD"],
  // https://github.com/helm/helm/blob/main/pkg/action/validate.go
  [/^meta\.helm\.sh\/release-name$/, "a Helm release"],
];

/** Before 3.0, Argo CD marks what it writes with the second alone. */
const OWNER_LABELS = ["app.kubernetes.io/managed-by", "app.kubernetes.io/instance"];

/** A copy with these would be pruned by their program, or be taken for part of the topology. */
export const isOwnersKey = (key: string): boolean =>
  key.startsWith(TOPOLOGY_DOMAIN) ||
  /^([^/]+\.)?(fluxcd\.io|argoproj\.io|helm\.sh|pulumi\.com|kapp\.k14s\.io)\//.test(key) ||
  OWNER_LABELS.includes(key);

export function ownerOf({ metadata }: RawMachineDeployment): string | undefined {
  const { labels = {}, annotations = {}, ownerReferences = [] } = metadata;
  const keys = Object.keys({ ...labels, ...annotations });
  // Cluster API makes the Cluster an owner of every MachineDeployment.
  const other = ownerReferences.find((owner) => owner.kind !== "Cluster" || kindOf(owner).group !== CORE_GROUP);
  return (
    OWNERS.find(([pattern]) => keys.some((key) => pattern.test(key)))?.[1] ??
    (other && `${other.kind} ${other.name}`) ??
    OWNER_LABELS.flatMap((key) => (labels[key] ? `${labels[key]}, by its label ${key}` : [])).at(0)
  );
}

export const describeOwned = (name: string, owner: string): string =>
  `belongs to ${owner}, which would set its size back. Give clusterApi.copyOf: ${name} in place of adopt, and ` +
  'remove the MachineDeployment there once the pool runs. See "MachineDeployments that something else owns" in ' +
  "docs/guides/cluster-api.md.";
