/** Paths for lists, watches and the few other requests that do not go through the generated API classes. */
const API_PREFIXES = {
  configmaps: "/api/v1",
  events: "/api/v1",
  nodes: "/api/v1",
  persistentvolumeclaims: "/api/v1",
  persistentvolumes: "/api/v1",
  pods: "/api/v1",
  services: "/api/v1",
  daemonsets: "/apis/apps/v1",
  deployments: "/apis/apps/v1",
  replicasets: "/apis/apps/v1",
  statefulsets: "/apis/apps/v1",
  jobs: "/apis/batch/v1",
  leases: "/apis/coordination.k8s.io/v1",
  poddisruptionbudgets: "/apis/policy/v1",
  csinodes: "/apis/storage.k8s.io/v1",
  volumeattachments: "/apis/storage.k8s.io/v1",
  mutatingwebhookconfigurations: "/apis/admissionregistration.k8s.io/v1",
  validatingwebhookconfigurations: "/apis/admissionregistration.k8s.io/v1",
} as const;

export type ResourceName = keyof typeof API_PREFIXES;

export function pathOf(
  resource: ResourceName,
  { namespace, name }: { namespace?: string; name?: string } = {},
): string {
  const scope = namespace === undefined ? "" : `/namespaces/${encodeURIComponent(namespace)}`;
  return `${API_PREFIXES[resource]}${scope}/${resource}${name === undefined ? "" : `/${encodeURIComponent(name)}`}`;
}
