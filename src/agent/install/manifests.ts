/** The objects that run the agent, for `RolloutAgent` and `node-rollout agent --manifests` alike. Pure. */
import { createHash } from "node:crypto";
import { stringify } from "yaml";
import { STATE_NAMESPACE } from "../../clients/kubernetes/http/paths.ts";
import { CLOUDS_FILE, type Installation, SPEC_FILE } from "./installation.ts";
import { AGENT_NAME, podSpec, METRICS_PORT, AGENT_LABELS } from "./pod.ts";
import { clusterRules, JOB_RULES, jobNamespaces, type PolicyRule, stateRules } from "./rbac.ts";

export interface Manifest {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: { readonly name: string; readonly namespace?: string; readonly labels: object };
  readonly [field: string]: unknown;
}

const RBAC = "rbac.authorization.k8s.io";

/** Every installation has one of each, in the order in which they are applied. Only the Namespace may be left out. */
export const KINDS = {
  Namespace: "v1",
  ServiceAccount: "v1",
  ClusterRole: `${RBAC}/v1`,
  ClusterRoleBinding: `${RBAC}/v1`,
  Role: `${RBAC}/v1`,
  RoleBinding: `${RBAC}/v1`,
  Secret: "v1",
  Deployment: "apps/v1",
  PodDisruptionBudget: "policy/v1",
  Service: "v1",
} as const;

/** The name of the roles for hooks that are Jobs. */
export const JOBS_ROLE = `${AGENT_NAME}-jobs`;

export const createsNamespace = ({
  namespace,
  createNamespace,
}: Pick<Installation, "namespace" | "createNamespace">): boolean =>
  createNamespace && namespace !== "default" && !namespace.startsWith("kube-");

const object = (
  kind: keyof typeof KINDS,
  objectMeta: { name?: string; namespace?: string },
  body: object = {},
): Manifest => ({
  apiVersion: KINDS[kind],
  kind,
  metadata: { name: AGENT_NAME, ...objectMeta, labels: AGENT_LABELS },
  ...body,
});

export function agentManifests(installation: Installation): Manifest[] {
  const { namespace, config, spec, clouds, files } = installation;
  const roleAndBinding = (
    rules: readonly PolicyRule[],
    objectMeta: { name?: string; namespace?: string },
  ): Manifest[] => {
    const kind = objectMeta.namespace === undefined ? "ClusterRole" : "Role";
    const roleRef = { apiGroup: RBAC, kind, name: objectMeta.name ?? AGENT_NAME };
    const subjects = [{ kind: "ServiceAccount", name: AGENT_NAME, namespace }];
    return [object(kind, objectMeta, { rules }), object(`${kind}Binding`, objectMeta, { roleRef, subjects })];
  };
  // Pulumi does not keep the order of keys, and a change in the text restarts the pods.
  const specText = stringify(spec, { sortMapEntries: true, aliasDuplicateObjects: false });
  const stringData = { [SPEC_FILE]: specText, ...(clouds !== undefined && { [CLOUDS_FILE]: clouds }), ...files };
  const checksum = createHash("sha256")
    .update(stringify(stringData, { sortMapEntries: true }))
    .digest("hex");
  const selector = { matchLabels: AGENT_LABELS };
  const template = {
    metadata: { labels: AGENT_LABELS, annotations: { "node-rollout/config": checksum } },
    spec: podSpec(installation),
  };
  const strategy = { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } };
  return [
    ...(createsNamespace(installation) ? [object("Namespace", { name: namespace })] : []),
    object("ServiceAccount", { namespace }),
    ...roleAndBinding(clusterRules(config), {}),
    ...roleAndBinding(stateRules(config), { namespace: STATE_NAMESPACE }),
    ...jobNamespaces(config).flatMap((where) => roleAndBinding(JOB_RULES, { name: JOBS_ROLE, namespace: where })),
    object("Secret", { namespace }, { stringData }),
    object("Deployment", { namespace }, { spec: { replicas: 2, selector, strategy, template } }),
    object(
      "PodDisruptionBudget",
      { namespace },
      { spec: { maxUnavailable: 1, unhealthyPodEvictionPolicy: "AlwaysAllow", selector } },
    ),
    object(
      "Service",
      { namespace },
      { spec: { selector: AGENT_LABELS, ports: [{ name: "metrics", port: METRICS_PORT, targetPort: "metrics" }] } },
    ),
  ];
}
