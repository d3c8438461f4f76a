/** Lists the RBAC rules that an agent with a given spec needs, and no others. */
import type { types } from "@pulumi/kubernetes";
import { TOKEN_LEDGERS } from "../../lib/state-namespace.ts";
import { hasNovaJoin } from "../../config/agent-settings.ts";
import type { PoolSpec } from "../../config/schema/pool.ts";
import type { AgentConfig } from "../spec.ts";

export type PolicyRule = types.input.rbac.v1.PolicyRule;

const rule = (group: string, resources: string, verbs: string, resourceNames?: string[]): PolicyRule => ({
  apiGroups: [group],
  resources: resources.split(" "),
  ...(resourceNames && { resourceNames }),
  verbs: verbs.split(" "),
});

const hooksOf = ({ pools, heat, clusterApi }: AgentConfig): PoolSpec["hooks"]["preDrain"] =>
  [...pools.values(), heat?.drain, clusterApi?.drain].flatMap((each) => (each ? Object.values(each.hooks).flat() : []));

const createsTokens = (pools: AgentConfig["pools"]): boolean => pools.values().some(({ own }) => hasNovaJoin(own));

export const clusterRules = (config: AgentConfig): PolicyRule[] => [
  rule("", "nodes", "get list watch patch delete"),
  rule("", "pods", "get list watch patch delete"),
  rule("", "pods/eviction pods/binding", "create"),
  rule("", "persistentvolumes services", "list watch"),
  rule("", "events", "list create"),
  rule("apps", "deployments statefulsets daemonsets", "list watch"),
  rule("policy", "poddisruptionbudgets", "list watch"),
  rule("storage.k8s.io", "volumeattachments csinodes", "list watch"),
  rule("admissionregistration.k8s.io", "mutatingwebhookconfigurations validatingwebhookconfigurations", "list watch"),
  // Any request may set discardLocalData, which replaces claims.
  rule("", "persistentvolumeclaims", "get create delete"),
  // The agent needs these to park an autoscaler or a healer, and to undo a surge annotation.
  rule("apps", "deployments daemonsets", "get patch"),
  rule("apps", "replicasets", "list patch"),
  rule("autoscaling", "horizontalpodautoscalers", "get patch"),
  ...(hooksOf(config).some(({ builtIn }) => builtIn) ? [rule("", "services", "get")] : []),
  // This ConfigMap is in kube-public, where kubeadm lets only anonymous users read it.
  ...(createsTokens(config.pools) ? [rule("", "configmaps", "get", ["cluster-info"])] : []),
];

/** These rules apply in kube-system. The create verbs name no objects, because RBAC cannot limit a create by name. */
export function stateRules({ pools, heat, clusterApi }: AgentConfig): PolicyRule[] {
  const own = ["node-rollout", "node-rollout.agent"];
  // The journal of a drain for Heat or Cluster API is named after its server, so the names cannot be listed in advance.
  const configMaps =
    (heat ?? clusterApi)
      ? undefined
      : [...own, ...[...pools.keys()].flatMap((pool) => [`node-rollout-${pool}`, `node-rollout.reports.${pool}`])];
  return [
    rule("", "configmaps", "get list watch create"),
    rule("", "configmaps", "patch delete", configMaps),
    rule("coordination.k8s.io", "leases", "create"),
    rule("coordination.k8s.io", "leases", "get patch delete", own),
    ...(createsTokens(pools)
      ? [rule("", "secrets", "create delete"), rule("", "configmaps", "patch delete", TOKEN_LEDGERS)]
      : []),
  ];
}

/** A replica that stops reads its Namespace, to learn whether the agent is being uninstalled. */
export const uninstallRules = ({ clusterApi }: AgentConfig, namespace: string): PolicyRule[] =>
  clusterApi ? [rule("", "namespaces", "get", [namespace])] : [];

export const JOB_RULES = [rule("batch", "jobs", "get list create delete"), rule("", "pods/log", "get")];

export const jobNamespaces = (config: AgentConfig): string[] =>
  [...new Set(hooksOf(config).flatMap(({ job }) => job?.namespace ?? []))].sort();
