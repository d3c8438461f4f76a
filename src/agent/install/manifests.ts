/** Builds the Kubernetes objects that run the agent, for `RolloutAgent` and `node-rollout agent --manifests` alike. */
import { createHash } from "node:crypto";
// The SDK is an optional peer, so this folder imports only its types.
import type { types } from "@pulumi/kubernetes";
import { stringify } from "yaml";
import { STATE_NAMESPACE } from "../../lib/state-namespace.ts";
import { CLOUDS_FILE, type Installation, SPEC_FILE } from "./installation.ts";
import { AGENT_NAME, podSpec, METRICS_PORT, AGENT_LABELS, DRAINS_FOR_ANNOTATION } from "./pod.ts";
import { clusterRules, JOB_RULES, jobNamespaces, type PolicyRule, stateRules, uninstallRules } from "./rbac.ts";

export interface Manifest {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: types.input.meta.v1.ObjectMeta;
}

export interface RoleAndBinding {
  readonly role: Manifest & { readonly rules: PolicyRule[] };
  readonly binding: Manifest & {
    readonly roleRef: types.input.rbac.v1.RoleRef;
    readonly subjects: types.input.rbac.v1.Subject[];
  };
}

export interface AgentObjects {
  /** The Namespace is applied only if `createsNamespace` says so. */
  readonly namespace: Manifest;
  readonly serviceAccount: Manifest;
  readonly clusterRbac: RoleAndBinding;
  readonly stateRbac: RoleAndBinding;
  /** There is one entry for each namespace in which a hook runs a Job. */
  readonly jobRbac: readonly (RoleAndBinding & { readonly namespace: string })[];
  readonly secret: Manifest & { readonly stringData: Record<string, string> };
  readonly deployment: Manifest & { readonly spec: types.input.apps.v1.DeploymentSpec };
  readonly budget: Manifest & { readonly spec: types.input.policy.v1.PodDisruptionBudgetSpec };
  readonly service: Manifest & { readonly spec: types.input.core.v1.ServiceSpec };
}

interface ObjectName {
  readonly name?: string;
  readonly namespace?: string;
}

const RBAC = "rbac.authorization.k8s.io";
const JOBS_ROLE = `${AGENT_NAME}-jobs`;

export const createsNamespace = ({
  namespace,
  createNamespace,
}: Pick<Installation, "namespace" | "createNamespace">): boolean =>
  createNamespace && namespace !== "default" && !namespace.startsWith("kube-");

const header = (apiVersion: string, kind: string, objectName: ObjectName): Manifest => ({
  apiVersion,
  kind,
  metadata: { name: AGENT_NAME, ...objectName, labels: AGENT_LABELS },
});

export function agentObjects(installation: Installation): AgentObjects {
  const { namespace, config, spec, clouds, files } = installation;
  const roleAndBinding = (rules: PolicyRule[], objectName: ObjectName): RoleAndBinding => {
    const kind = objectName.namespace === undefined ? "ClusterRole" : "Role";
    const roleRef = { apiGroup: RBAC, kind, name: objectName.name ?? AGENT_NAME };
    const subjects = [{ kind: "ServiceAccount", name: AGENT_NAME, namespace }];
    return {
      role: { ...header(`${RBAC}/v1`, kind, objectName), rules },
      binding: { ...header(`${RBAC}/v1`, `${kind}Binding`, objectName), roleRef, subjects },
    };
  };
  // The keys are sorted because Pulumi does not keep their order, and any change in the text restarts the pods.
  const specText = stringify(spec, { sortMapEntries: true, aliasDuplicateObjects: false });
  const stringData = { [SPEC_FILE]: specText, ...(clouds !== undefined && { [CLOUDS_FILE]: clouds }), ...files };
  const checksum = createHash("sha256")
    .update(stringify(stringData, { sortMapEntries: true }))
    .digest("hex");
  const selector = { matchLabels: AGENT_LABELS };
  const drainsFor = config.clusterApi && { [DRAINS_FOR_ANNOTATION]: config.clusterApi.cluster };
  const template = {
    metadata: { labels: AGENT_LABELS, annotations: { "node-rollout/config": checksum, ...drainsFor } },
    spec: podSpec(installation),
  };
  const strategy = { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } };
  return {
    namespace: header("v1", "Namespace", { name: namespace }),
    serviceAccount: header("v1", "ServiceAccount", { namespace }),
    clusterRbac: roleAndBinding([...clusterRules(config), ...uninstallRules(config, namespace)], {}),
    stateRbac: roleAndBinding(stateRules(config), { namespace: STATE_NAMESPACE }),
    jobRbac: jobNamespaces(config).map((jobNamespace) => ({
      namespace: jobNamespace,
      ...roleAndBinding(JOB_RULES, { name: JOBS_ROLE, namespace: jobNamespace }),
    })),
    secret: { ...header("v1", "Secret", { namespace }), stringData },
    deployment: {
      ...header("apps/v1", "Deployment", { namespace }),
      spec: { replicas: 2, selector, strategy, template },
    },
    budget: {
      ...header("policy/v1", "PodDisruptionBudget", { namespace }),
      spec: { maxUnavailable: 1, unhealthyPodEvictionPolicy: "AlwaysAllow", selector },
    },
    service: {
      ...header("v1", "Service", { namespace }),
      spec: { selector: AGENT_LABELS, ports: [{ name: "metrics", port: METRICS_PORT, targetPort: "metrics" }] },
    },
  };
}

/** Lists the objects in the order in which they are applied. */
export function agentManifests(installation: Installation): Manifest[] {
  const objects = agentObjects(installation);
  return [
    ...(createsNamespace(installation) ? [objects.namespace] : []),
    objects.serviceAccount,
    ...[objects.clusterRbac, objects.stateRbac, ...objects.jobRbac].flatMap(({ role, binding }) => [role, binding]),
    objects.secret,
    objects.deployment,
    objects.budget,
    objects.service,
  ];
}
