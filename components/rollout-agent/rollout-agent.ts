import type * as kubernetes from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { parseInstallation } from "../../src/agent/install/installation.ts";
import {
  type AgentObjects,
  agentObjects,
  createsNamespace,
  type RoleAndBinding,
} from "../../src/agent/install/manifests.ts";
import { AGENT_NAME, METRICS_PORT } from "../../src/agent/install/pod.ts";
import { ConfigError } from "../../src/lib/errors.ts";
import { AGENT_TYPE } from "../../src/config/resource-types.ts";
import type { RolloutAgentArgs } from "./args.ts";
import { loadKubernetesSdk } from "./kubernetes-sdk.ts";
import { formatProblem } from "../problems.ts";
import { withInheritedRetention } from "../retain-on-delete.ts";
import { userError } from "../user-error.ts";

type RbacInput = RoleAndBinding | pulumi.Output<RoleAndBinding>;

// The SDK's constructors read each field by name, so an output of a whole object cannot be passed to them.
const roleArgs = ({
  role: { metadata, rules },
}: RbacInput): Pick<kubernetes.rbac.v1.RoleArgs, "metadata" | "rules"> => ({ metadata, rules });
const bindingArgs = ({
  binding: { metadata, roleRef, subjects },
}: RbacInput): Pick<kubernetes.rbac.v1.RoleBindingArgs, "metadata" | "roleRef" | "subjects"> => ({
  metadata,
  roleRef,
  subjects,
});

function objectsFor(name: string, args: unknown): AgentObjects {
  try {
    return agentObjects(parseInstallation(args));
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    const lines = error.fieldErrors.map(
      (fieldError) => `RolloutAgent "${name}", argument ${fieldError.path}: ${formatProblem(fieldError)}`,
    );
    throw userError(lines.join("\n"));
  }
}

/**
 * Installs the agent, which runs the rollouts of pools that have `agent`, and drains for Heat or Cluster API.
 * A cluster has one. It needs the package `@pulumi/kubernetes`, and a Kubernetes provider that reaches the cluster.
 *
 * @example
 * ```ts
 * new RolloutAgent("agent", { image, clouds, spec: { cluster: "prod", cloud: "prod", pools: { workers: {} } } });
 * ```
 */
export class RolloutAgent extends pulumi.ComponentResource {
  /** Where the metrics are, from inside the cluster. */
  readonly metricsUrl: pulumi.Output<string>;

  constructor(name: string, args: RolloutAgentArgs, opts: pulumi.ComponentResourceOptions = {}) {
    super(AGENT_TYPE, name, {}, withInheritedRetention(opts));
    const { namespace = "node-rollout", createNamespace = true } = args;
    const { apps, core, policy, rbac } = loadKubernetesSdk();
    // One secret argument would hide every object in a preview, so only the Secret's data is marked as secret, below.
    const objects = pulumi.unsecret(pulumi.output(args as object).apply((known) => objectsFor(name, known)));
    const { serviceAccount, clusterRbac, stateRbac, secret, deployment, budget, service } = objects;

    // Each resource depends on all that come before it, so they are created in this order and deleted in reverse.
    const created: pulumi.Resource[] = [];
    const options = (): pulumi.CustomResourceOptions => ({ parent: this, dependsOn: [...created] });
    if (createsNamespace({ namespace, createNamespace })) {
      created.push(new core.v1.Namespace(name, { metadata: objects.namespace.metadata }, options()));
    }
    created.push(new core.v1.ServiceAccount(name, { metadata: serviceAccount.metadata }, options()));
    created.push(new rbac.v1.ClusterRole(name, roleArgs(clusterRbac), options()));
    created.push(new rbac.v1.ClusterRoleBinding(name, bindingArgs(clusterRbac), options()));
    created.push(new rbac.v1.Role(name, roleArgs(stateRbac), options()));
    created.push(new rbac.v1.RoleBinding(name, bindingArgs(stateRbac), options()));
    const stringData = pulumi.secret(secret.stringData);
    created.push(new core.v1.Secret(name, { metadata: secret.metadata, stringData }, options()));
    created.push(new apps.v1.Deployment(name, { metadata: deployment.metadata, spec: deployment.spec }, options()));
    created.push(new policy.v1.PodDisruptionBudget(name, { metadata: budget.metadata, spec: budget.spec }, options()));
    created.push(new core.v1.Service(name, { metadata: service.metadata, spec: service.spec }, options()));

    // These resources are declared in an apply, because the spec decides how many there are and may be an output.
    const jobRoles = objects.jobRbac.apply((entries) =>
      entries.flatMap((entry) => [
        new rbac.v1.Role(`${name}-jobs-${entry.namespace}`, roleArgs(entry), options()),
        new rbac.v1.RoleBinding(`${name}-jobs-${entry.namespace}`, bindingArgs(entry), options()),
      ]),
    );

    const urns = jobRoles.apply((roles) => pulumi.all([...created, ...roles].map(({ urn }) => urn)));
    this.metricsUrl = urns.apply(() => `http://${AGENT_NAME}.${namespace}.svc:${METRICS_PORT}/metrics`);
    this.registerOutputs({ metricsUrl: this.metricsUrl });
  }
}
